// Writes tests' outcomes as lines of JSON, for each of the JavaScript runners.
const { appendFileSync } = require("fs");
const { relative } = require("path");
const selection = require("./purrallel_selection.cjs");

const { PURRALLEL_REPORTS, PURRALLEL_CHECKOUT } = process.env;
const report = `${PURRALLEL_REPORTS}/${require("crypto").randomBytes(8).toString("hex")}.jsonl`;
const RUNNERS_FRAME = /^\s+at .*(node_modules|node:|\(<anonymous>)/;
const seen = new Map();

exports.say = (event) => appendFileSync(report, JSON.stringify(event) + "\n");

// Reports that `runner` started. Runs are compared by these, to find the runners that one skipped.
exports.recordStart = (runner) => {
  const command = [runner, ...process.argv.slice(2)].join(" ");
  exports.say({ started: [command, relative(PURRALLEL_CHECKOUT, process.cwd())] });
};

exports.nameOf = (path, titles) =>
  Buffer.from([relative(PURRALLEL_CHECKOUT, path), ...titles].join("::")).toString();

function describe(error) {
  const { message = "", stack = "" } = typeof error === "object" ? error : { message: error };
  const text = String(stack).includes(message) ? String(stack) : `${message}\n${stack}`;
  const ours = text.split("\n").filter((line) => !RUNNERS_FRAME.test(line));
  return Buffer.from(ours.join("\n").slice(0, 20000)).toString();
}

// `titles` are the test's suites and then its name. Tests with the same titles are numbered.
// `error` is what a failed test threw, or the runner's text for it.
exports.record = (path, titles, outcome, error) => {
  const file = relative(PURRALLEL_CHECKOUT, path);
  const name = exports.nameOf(path, titles);
  seen.set(name, (seen.get(name) || 0) + 1);
  const id = seen.get(name) > 1 && titles.length ? `${name} #${seen.get(name)}` : name;

  // Runners show a test that was left out as skipped, and such a file as passed.
  const ranNothing = outcome === "skipped" || (outcome === "passed" && !titles.length);
  if (ranNothing && selection && !selection.wants(path, titles)) return;
  const failures = error ? { [id]: describe(error) } : {};
  exports.say({ tests: { [id]: outcome }, collected: [file], failures });
};
