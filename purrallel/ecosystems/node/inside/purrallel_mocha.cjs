// Listens to Mocha's runner, whichever reporter the project has chosen.
const { record, recordStart, say } = require("./purrallel_events.cjs");
const { recordLoadedFiles } = require("./purrallel_loaded_files.cjs");
const selection = require("./purrallel_selection.cjs");

const titles = (each) => (each?.title ? [...titles(each.parent), each.title] : []);
const fileOf = (test) => test.file || test.parent?.file || ".";
const patched = new WeakSet();
let hasStarted = false;
let isRunning = false;

// Every file is still loaded, since any of them may add hooks for all tests.
function prune(suite) {
  suite.tests = suite.tests.filter((test) => selection.wants(fileOf(test), titles(test)));
  suite.suites.forEach(prune);
}

function disableBail(suite) {
  suite.bail?.(false);
  suite.suites?.forEach(disableBail);
}

function listenToRunner(runner) {
  isRunning = true;
  process.env.PURRALLEL_NESTED = "1";
  runner.once("end", () => (isRunning = false));
  if (!hasStarted) recordStart("mocha");
  disableBail(runner.suite);

  if (selection) {
    say({ selected: true });
    prune(runner.suite);
    if (runner._opts) runner._opts.failZero = false;
  }

  const report = (outcome) => (test, error) => record(fileOf(test), titles(test), outcome, error);
  runner.on("pass", report("passed"));
  runner.on("pending", report("skipped"));
  runner.on("fail", (each, error) =>
    each.type === "hook" ? report("unloaded")(each.parent, error) : report("failed")(each, error),
  );
}

function patchMocha(loaded) {
  const Mocha = loaded.default ?? loaded;
  if (!Mocha.Runner || patched.has(Mocha.Runner)) return;
  patched.add(Mocha.Runner);

  const { run } = Mocha.Runner.prototype;
  Mocha.Runner.prototype.run = function (...options) {
    if (!isRunning) listenToRunner(this); // A test may start a Mocha of its own.
    return run.apply(this, options);
  };

  const runFiles = Mocha.prototype.run;
  Mocha.prototype.run = function (...options) {
    const { require: required, file, reporter, config } = this.options ?? {};
    const isBuiltIn = typeof reporter !== "string" || !/[./]/.test(reporter);
    if (!isRunning) recordLoadedFiles(required, file, config, isBuiltIn ? [] : reporter);
    return runFiles.apply(this, options);
  };
}

// With --parallel, each worker reports the files that it runs. A file that fails to load does
// not stop the other workers, so it gets an outcome of its own.
function reportLoadErrors({ prototype }) {
  const { loadFilesAsync } = prototype;
  prototype.loadFilesAsync = function (...options) {
    return loadFilesAsync.apply(this, options).catch((error) => {
      if (!isRunning) record(this.files[0], [], "unloaded", error);
      throw error;
    });
  };
}

// `directory` is the Mocha package of the running program.
function patchProgram(directory, isWorker) {
  let loaded;
  try {
    loaded = require(directory);
  } catch {
    return; // A version that cannot be loaded like this is judged by its exit code.
  }
  hasStarted = true;
  patchMocha(loaded);
  if (isWorker) reportLoadErrors(loaded.default ?? loaded);
  else recordStart("mocha");
}

module.exports = { patchMocha, patchProgram };
