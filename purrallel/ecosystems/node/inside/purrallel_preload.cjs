// Loaded by every Node of a check. It makes test runners report, and task tools run every task.
const { basename } = require("path");
const { isNested, onLoad, rewriteArguments } = require("./purrallel_patching.cjs");

const { env } = process;

function getProgramPaths() {
  try {
    return [process.argv[1], require("fs").realpathSync(process.argv[1])];
  } catch {
    return ["", ""];
  }
}

function configureVitest() {
  env.PURRALLEL_NESTED = "1";
  require("./purrallel_events.cjs").recordStart("vitest");
  rewriteArguments({
    remove: /^(--bail(=|$)|-b$)/,
    removeValue: /^\d+$/,
    add: ["--reporter=default", `--reporter=${__dirname}/purrallel_vitest.mjs`, "--bail=0"],
  });
}

// For c8 and nyc.
function ignoreThresholds() {
  if (["check-coverage", "report"].includes(process.argv[2])) process.exit(0);
  const words = process.argv.splice(2).filter((word) => !/^--(check-coverage|100)$/.test(word));
  process.argv.push("--check-coverage=false", ...words);
}

// Any program may start Jest or Mocha through its API, so they are patched when they are loaded.
function patchRunnersOnLoad() {
  onLoad(/^jest-config$/, (loaded, parentPath) => {
    const isRunner = /\/(@jest\/core|jest-cli|jest-core)\//.test(parentPath);
    return isRunner && require("./purrallel_jest.cjs").patchConfig(loaded);
  });
  onLoad(/^@jest\/core$/, (loaded) => require("./purrallel_jest.cjs").patchSearch(loaded));
  onLoad(/^mocha$|\/mocha\/(index|lib\/mocha)\.c?js$/, (loaded) => {
    require("./purrallel_mocha.cjs").patchMocha(loaded);
  });
}

if (env.PURRALLEL_REPORTS && !isNested() && require("worker_threads").isMainThread) {
  const [calledPath, realPath] = getProgramPaths();
  const packageName = /.*\/node_modules\/([^/]+)\//.exec(realPath)?.[1];
  const skipped = (env.PURRALLEL_SKIPPED || "").split(" ").filter(Boolean);
  const mocha = /^(.*\/mocha)\/(bin\/_?mocha|lib\/cli(\/cli)?|lib\/nodejs\/(worker))(\.c?js)?$/.exec(
    realPath,
  );
  require("./purrallel_loaded_files.cjs").recordNodeOptions();

  if (env.NODE_TEST_CONTEXT) {
    env.PURRALLEL_NESTED = "1";
    require("./purrallel_node_select.cjs")(realPath);
  } else if (skipped.includes(basename(calledPath)) || skipped.includes(packageName)) {
    process.exit(0);
  } else if (/\/vitest\/vitest\.mjs$/.test(realPath) && !env.PURRALLEL_OWN_REPORTERS) {
    configureVitest();
  } else if (mocha) {
    require("./purrallel_mocha.cjs").patchProgram(mocha[1], Boolean(mocha[4]));
  } else if (["c8", "nyc"].includes(packageName) && env.PURRALLEL_NO_THRESHOLDS) {
    ignoreThresholds();
  } else {
    require("./purrallel_task_tools.cjs").get(packageName)?.();
    patchRunnersOnLoad();
  }
}
