// Makes a task tool run every task: no cached result, no daemon, and no stop at a failed task.
const { onLoad, rewriteArguments } = require("./purrallel_patching.cjs");

const { argv, env } = process;

function configureTurbo() {
  const subcommands = /^(bin|boundaries|daemon|gen|generate|info|ls|prune|query|watch|--version)$/;
  if (argv.length < 3 || subcommands.test(argv[2])) return;
  Object.assign(env, { TURBO_DAEMON: "false", TURBO_TELEMETRY_DISABLED: "1" });
  // Turborepo refuses --force together with another cache setting.
  for (const name of ["TURBO_CACHE", "TURBO_REMOTE_ONLY", "TURBO_REMOTE_CACHE_READ_ONLY"]) {
    delete env[name];
  }
  // Strict mode would drop NODE_OPTIONS and PURRALLEL_REPORTS. Before 1.9 there is no such mode,
  // and the flag is an error, so a variable sets it.
  env.TURBO_ENV_MODE = "loose";
  const hasMode = argv.some((word) => /^--env-mode/.test(word)) || getMajorVersion() >= 2;
  rewriteArguments({
    remove: /^--(cache|no-cache|force|continue|env-mode|remote-only|remote-cache-read-only)(=|$)/,
    removeValue: /^(true|false|strict|loose|infer|(local|remote):.*)$/,
    add: [...(hasMode ? ["--env-mode=loose"] : []), "--force", "--continue"],
  });
}

function getMajorVersion() {
  const program = require("fs").realpathSync(argv[1]);
  return parseInt(require(`${program}/../../package.json`).version, 10);
}

// Lerna runs its tasks through Nx.
function configureNx() {
  Object.assign(env, { NX_DAEMON: "false", NX_SKIP_NX_CACHE: "true", NX_NO_CLOUD: "true" });
  onLoad(/\/task-orchestrator(\.js)?$/, ({ TaskOrchestrator }) => {
    const run = TaskOrchestrator?.prototype.run;
    if (!run) return;
    TaskOrchestrator.prototype.run = function (...options) {
      // No option stops Nx from skipping the dependents of a failed task. Scheduling has its own
      // copy of the graph, so the order stays.
      for (const task in this.reverseTaskDeps) this.reverseTaskDeps[task] = [];
      this.bail = false;
      return run.apply(this, options);
    };
  });
}

function configureLerna() {
  configureNx();
  if (argv.includes("run") || argv.includes("exec")) {
    rewriteArguments({ remove: /^--(no-)?bail(=|$)/, add: ["--no-bail"] });
  }
}

const configureNpmRunAll = () => argv.splice(2, 0, "--continue-on-error");
const configureConcurrently = () => rewriteArguments({ remove: /^--kill-others-on-fail$/ });

// Each key is an npm package, and each value configures a program of that package.
module.exports = new Map([
  ["turbo", configureTurbo],
  ["nx", configureNx],
  ["lerna", configureLerna],
  ["npm-run-all", configureNpmRunAll],
  ["npm-run-all2", configureNpmRunAll],
  ["concurrently", configureConcurrently],
]);
