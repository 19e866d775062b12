"""Running a check on one commit, in a fresh workspace and a fresh sandbox."""

from collections.abc import Collection, Sequence, Set
from dataclasses import replace

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.recipe import Recipe
from purrallel.ecosystems.registry import load_check_rules
from purrallel.ecosystems.report_hooks import HOOKS, REPORTS, ReportHooks
from purrallel.ecosystems.reports import Report
from purrallel.ecosystems.selection import NO_TESTS, Selection
from purrallel.models.errors import BadInput
from purrallel.models.ids import Commit
from purrallel.models.results.evidence import Outcome, Run, RunnerConfig
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.spec import Access, ExitStatus, Mount
from purrallel.sandbox.toolchain.build_cache import BuildCache
from purrallel.sandbox.toolchain.plans import InstallError
from purrallel.sandbox.toolchain.workspaces import create_check_workspace
from purrallel.sandbox.workspace.history_reads import HistoryWatch
from purrallel.sandbox.workspace.scratch import remove_tree
from purrallel.sandbox.workspace.workspace import Workspace
from purrallel.support.symptoms import Symptom
from purrallel.support.text import escape_unprintable, to_one_line
from purrallel.validation.diagnosis.symptoms import find_symptoms
from purrallel.validation.runs.progress import track_progress

MIN_TIMEOUT = 30
"""The goal's `timeout` also bounds a check, but one meant for a quick agent is raised to this."""
_MAX_FAILURES, _MAX_OUTPUT_LENGTH = 4, 7000


def get_recipe(env: SandboxEnvironment, check: str) -> Recipe:
    return Recipe(check, env.terms.folder, Files(env.repository.git, env.terms.base.commit))


def run_check(
    env: SandboxEnvironment,
    check: str,
    commit: Commit,
    title: str,
    skipped_tools: Set[str] = frozenset(),
    dependency_commit: Commit | None = None,
    is_baseline: bool = False,
    only: Collection[str] = (),
    baseline: Run | None = None,
) -> tuple[Run, RunnerConfig]:
    """`skipped_tools` are linters to skip. Where `commit` was derived from a candidate,
    `dependency_commit` is that candidate, and its dependencies are used.

    `only` selects tests: ids as in `Run.tests`, or test files from the repository's root. A few
    more may run. Where no runner can select, or the selection is inconclusive, the whole check
    runs, and `Run.is_selection` is false.

    `baseline` is the check's full run on the base. Progress is estimated from it, and the output
    prefers the failures that it does not have.
    """
    try:
        workspace = create_check_workspace(
            env, check, commit, dependency_commit or commit, is_baseline=is_baseline
        )
    except InstallError as error:
        if is_baseline:
            raise BadInput(
                f"On the base, {error}.\n{format_last_lines(error.output)}\n"
                "Install them in your checkout, or correct `setup` in purrallel.toml."
            ) from None
        return Run(exit_code=1, stopped=str(error), output=error.output), RunnerConfig()

    env.control.write_heading(f"{title}: {to_one_line(check, 200)}")
    recipe, files = get_recipe(env, check), Files(env.repository.git, commit)
    selection = Selection(only, files) if only and check not in only else None
    hooks = ReportHooks(
        env.terms, recipe, files, workspace.tree, workspace.directory, env.variables, selection
    )
    for runner in (runner for rules in load_check_rules() for runner in rules.runners):
        runner.prepare(hooks)
    hooks.skip_linters(skipped_tools)

    def on_output(data: bytes) -> None:
        hooks.append_output(data)
        env.control.on_output(data)

    history = HistoryWatch(workspace.tree)
    with track_progress(env, title, check, hooks, baseline) as meter:
        control = replace(env.control, on_output=on_output, on_idle=meter.set_idle_seconds)
        exit_status = env.copy(control=control).run(
            check,
            workspace,
            timeout=max(env.terms.timeout, MIN_TIMEOUT),
            # Runners watch files or prompt unless `CI` is set. Agents and `setup` do not get it,
            # since it also stops snapshots and lock files from being written.
            variables={"CI": env.variables.get("CI", "true"), **hooks.variables},
            mounts=[Mount(hooks.hooks, HOOKS), Mount(hooks.reports, REPORTS, Access.WRITE)],
        )
    seconds = round(meter.seconds, 2)
    report = _read_report(hooks, env.extras.private)
    ignored_history, rewrote = history.is_unread, _list_rewritten(workspace)
    if is_baseline and not exit_status.exceeded_cap:
        BuildCache(env, check).publish(workspace)
    remove_tree(workspace.directory)

    if report.is_incomplete:
        report.tests[check] = Outcome.FAILED
    run = Run(
        exit_code=exit_status.code,
        tests=report.tests if report.has_runner else None,
        stopped=exit_status.exceeded_cap,
        output=_with_failures(exit_status.output, report, baseline),
        skipped_by=report.skipped_by,
        rewrote=rewrote,
        runners=tuple(report.runners),
        not_run=tuple(report.not_run),
        is_selection=selection is not None and report.is_selection,
        ignored_history=ignored_history,
        seconds=seconds,
        symptoms=_find_symptoms(check, exit_status, report),
    )
    if selection and only != NO_TESTS and run.is_selection and not _is_conclusive(run, selection):
        return run_check(
            env,
            check,
            commit,
            title,
            skipped_tools,
            dependency_commit,
            is_baseline,
            baseline=baseline,
        )
    return run, report.survey


def _is_conclusive(run: Run, selection: Selection) -> bool:
    """An exit code that no test accounts for may be the selection's doing, or a real failure."""
    tests = run.tests or {}
    has_failures = not {Outcome.PASSED, Outcome.SKIPPED}.issuperset(tests.values())
    is_explained = run.exit_code == 0 or has_failures
    return bool(run.stopped) or (is_explained and selection.is_covered_by(tests))


def _read_report(hooks: ReportHooks, secrets: Sequence[str]) -> Report:
    """If any part cannot be read, the whole report counts as cut short."""
    report = Report(secrets=secrets)
    runners = [runner for rules in load_check_rules() for runner in rules.runners]
    try:
        report.read_events(hooks.reports)
        for runner in sorted(runners, key=lambda runner: runner.is_fallback):
            if not (runner.is_fallback and report.has_runner):
                runner.read(hooks, report)
    except OSError, ValueError, LookupError, RecursionError:
        return Report(has_runner=True, is_incomplete=True, is_selection=hooks.selection is not None)
    return report


def _find_symptoms(check: str, exit_status: ExitStatus, report: Report) -> tuple[Symptom, ...]:
    failures = (Outcome.FAILED, Outcome.UNLOADED)
    failed_tests = [test for test, outcome in report.tests.items() if outcome in failures]
    messages = {test: report.full_failures.get(test, "") for test in failed_tests}
    if exit_status.code and not messages:
        messages[check] = exit_status.output
    return find_symptoms(messages, exit_status.output)


def _with_failures(output: str, report: Report, baseline: Run | None) -> str:
    """End the output with the failures themselves, which later tests may have pushed out of it.

    The first new failure comes last, since people are shown only the last lines.
    """
    on_base = baseline.tests or {} if baseline else {}
    failed = sorted(report.failures, key=lambda test: on_base.get(test) is report.tests[test])
    details = "".join(
        f"\n── failed: {to_one_line(test, 200)}\n{report.failures[test]}\n"
        for test in reversed(failed[:_MAX_FAILURES])
    )
    return (
        escape_unprintable(output)[len(details) - _MAX_OUTPUT_LENGTH :] + details
        if details
        else output
    )


def _list_rewritten(workspace: Workspace) -> tuple[str, ...]:
    # Looking into a submodule would run git with whatever settings the check left there.
    options = ("--name-only", "-z", "--ignore-submodules=all", "--diff-filter=MT")
    listed = workspace.git.try_run("diff", *options)
    return tuple(escape_unprintable(path) for path in (listed or "").split("\0") if path)


def format_last_lines(output: str) -> str:
    return "\n".join(f"  {line}" for line in output.strip().splitlines()[-6:])
