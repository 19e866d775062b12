// A reporter for Jest. It is added to the settings once Jest has read them, so that the project's
// own reporters, results processor and filters all stay in place.
const { record, recordStart, say } = require("./purrallel_events.cjs");
const { recordLoadedFiles } = require("./purrallel_loaded_files.cjs");
const { isNested } = require("./purrallel_patching.cjs");
const selection = require("./purrallel_selection.cjs");

const LOADING_SETTINGS = `
  dependencyExtractor filter globalSetup globalTeardown reporters resolver runner setupFiles
  setupFilesAfterEnv snapshotResolver snapshotSerializers testEnvironment testResultsProcessor
  testRunner testSequencer transform`.match(/\w+/g);
const patched = new WeakSet();
let isReporting = false;

module.exports = class Reporter {
  static patchConfig = patchConfig;
  static patchSearch = patchSearch;

  onTestResult(_test, { testFilePath, testResults, testExecError, failureMessage }) {
    if (testExecError) record(testFilePath, [], "unloaded", failureMessage);
    for (const { ancestorTitles, title, status, failureMessages } of testResults) {
      const outcome = ["passed", "failed"].includes(status) ? status : "skipped";
      record(testFilePath, [...ancestorTitles, title], outcome, failureMessages?.[0]);
    }
  }

  // The program that called Jest's API may start another runner next.
  onRunComplete() {
    delete process.env.PURRALLEL_NESTED;
  }
};

function amendConfigs(configs) {
  const own = configs.globalConfig;
  // Jest has resolved each module to an absolute path, including those of presets and wrappers.
  const values = [own, ...configs.configs].map((config) => LOADING_SETTINGS.map((k) => config[k]));
  recordLoadedFiles(values.flat(Infinity).filter((value) => value?.startsWith?.("/")));

  const reporters = [...(own.reporters ?? [["default", {}]]), [__filename, {}]];
  const selecting = selection && {
    testNamePattern: selection.pattern(own.testNamePattern),
    passWithNoTests: true,
  };
  const coverageThreshold = process.env.PURRALLEL_NO_THRESHOLDS ? undefined : own.coverageThreshold;
  const globalConfig = { ...own, bail: 0, reporters, coverageThreshold, ...selecting };
  return { ...configs, globalConfig: Object.freeze(globalConfig) };
}

// Returns the exports of `jest-config`, with a `readConfigs` that adds the reporter.
function patchConfig(loaded) {
  function readConfigs(...options) {
    if (isNested() && !isReporting) return loaded.readConfigs(...options);
    isReporting = true;
    process.env.PURRALLEL_NESTED = "1";
    recordStart("jest");
    if (selection) say({ selected: true });
    const configs = loaded.readConfigs(...options); // A promise, from Jest 26.
    return configs.then ? configs.then(amendConfigs) : amendConfigs(configs);
  }
  return Object.create(loaded, { readConfigs: { value: readConfigs } });
}

// Makes `@jest/core` leave out the files that have no selected test.
function patchSearch({ SearchSource }) {
  if (!selection || !SearchSource || patched.has(SearchSource)) return;
  patched.add(SearchSource);
  const { getTestPaths } = SearchSource.prototype;
  SearchSource.prototype.getTestPaths = async function (...options) {
    const result = await getTestPaths.apply(this, options);
    const tests = result.tests.filter(({ path }) => !isReporting || selection.wants(path));
    return { ...result, tests };
  };
}
