// A reporter for Vitest. Up to version 2 it calls `onFinished`, and from 4 only `onTestRunEnd`.
import events from "./purrallel_events.cjs";
import loadedFiles from "./purrallel_loaded_files.cjs";
import selection from "./purrallel_selection.cjs";

const OUTCOMES = { pass: "passed", fail: "failed", skip: "skipped", todo: "skipped" };

function visit(task, path, titles, blocked) {
  const outcome = OUTCOMES[task.result?.state ?? task.mode] ?? "unreported";
  if (!task.tasks) {
    // Where a hook fails, its tests are shown as skipped.
    const held = blocked && outcome === "skipped";
    if (!held) events.record(path, titles, outcome, task.result?.errors?.[0]);
    return;
  }
  const broken = outcome === "failed" && task.result.errors?.length > 0;
  if (broken) events.record(path, titles, "unloaded", task.result.errors[0]);
  for (const each of task.tasks) visit(each, path, [...titles, each.name], blocked || broken);
}

function select(vitest) {
  events.say({ selected: true });
  const own = vitest.config.testNamePattern;
  const pattern = selection.pattern(own?.source);
  if (pattern) vitest.configOverride.testNamePattern = new RegExp(pattern, own?.flags);
  vitest.config.passWithNoTests = true;

  const { runFiles } = vitest;
  const wanted = (file) => selection.wants(file.moduleId ?? file[1]);
  vitest.runFiles = (files, ...more) => runFiles.call(vitest, files.filter(wanted), ...more);
}

function recordSettings(vitest) {
  for (const project of [vitest, ...(vitest.projects ?? [])]) {
    const { setupFiles, globalSetup, snapshotSerializers, runner, diff } = project.config;
    const { configFile } = (project.vite ?? project.server)?.config ?? {};
    const paths = [setupFiles, globalSetup, snapshotSerializers, runner, diff, configFile];
    loadedFiles.recordLoadedFiles(paths);
  }
}

export default class Reporter {
  onInit(vitest) {
    recordSettings(vitest);
    if (selection) select(vitest);
    const coverage = vitest.coverageProvider?.options;
    if (coverage && process.env.PURRALLEL_NO_THRESHOLDS) coverage.thresholds = undefined;
  }

  // For progress. Outcomes wait for the end, so that namesakes are always numbered alike.
  onTestCaseResult(test) {
    const titles = (each) => (each.parent ? [...titles(each.parent), each.name] : []);
    const name = events.nameOf(test.module.moduleId, titles(test));
    if (test.result().state !== "skipped") events.say({ finished: { [name]: "passed" } });
  }

  onTestRunEnd(modules) {
    this.onFinished(modules.map((each) => each.task));
  }

  onFinished(files = []) {
    if (this.done) return;
    this.done = true;
    const project = (file) => file.projectName || "";
    for (const file of [...files].sort((a, b) => project(a).localeCompare(project(b)))) {
      visit(file, file.filepath, [], false);
    }
  }
}
