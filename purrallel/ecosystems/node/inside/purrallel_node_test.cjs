// A reporter for Node's own test runner. It prints nothing.
const { resolve } = require("path");
const { fileURLToPath } = require("url");

const { env } = process;
const unasked = !env.PURRALLEL_REPORTS || env.PURRALLEL_NESTED || env.PYTEST_CURRENT_TEST;

module.exports = async function* (source) {
  const events = unasked ? { record() {} } : require("./purrallel_events.cjs");
  events.recordStart?.(process.execArgv.includes("--test") ? "node --test" : "node:test");
  const titles = [];
  const printed = new Map();
  let anyFailed = false;
  for await (const { type, data } of source) {
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type === "test:stderr") {
      const key = resolve(data.file);
      printed.set(key, ((printed.get(key) ?? "") + data.message).slice(0, 20000));
    }
    if (type !== "test:pass" && type !== "test:fail") continue;

    const file = data.file || process.argv[1] || data.name;
    const path = file.startsWith("file:") ? fileURLToPath(file) : resolve(file);
    const failed = type === "test:fail";
    const error = data.details.error?.cause ?? data.details.error;
    anyFailed = anyFailed || (failed && data.todo === undefined);
    const own = [...titles.slice(0, data.nesting), data.name];
    if (data.nesting === 0 && resolve(data.name) === path) {
      // A file stands for itself when it has no tests, or fails outside them.
      events.record(path, [], failed ? "unloaded" : "passed", printed.get(path) ?? error);
    } else if (data.details.type !== "suite") {
      const skipped = data.skip !== undefined || data.todo !== undefined;
      events.record(path, own, skipped ? "skipped" : failed ? "failed" : "passed", error);
    } else if (failed && data.details.error.failureType !== "subtestsFailed") {
      events.record(path, own, "unloaded", error);
    }
  }

  // Where no test failed, only a coverage threshold sets the exit code.
  if (!unasked && !anyFailed && process.env.PURRALLEL_NO_THRESHOLDS) {
    process.on("exit", () => (process.exitCode = 0));
  }
};
