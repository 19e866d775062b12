"""The runs that it takes to judge a candidate. `purrallel.validation.rules.verdicts` does the
judging."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial

from purrallel.ecosystems.files import Files, encode_text
from purrallel.ecosystems.report_hooks import THRESHOLDS
from purrallel.ecosystems.selection import NO_TESTS
from purrallel.git.git import TreeEntry
from purrallel.models.ids import Commit
from purrallel.models.results.evidence import (
    CheckBaseline,
    CheckRuns,
    Evidence,
    Outcome,
    Run,
    Verdict,
)
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.toolchain.plans import list_changed_dependencies
from purrallel.validation.analyses.changed_code import ChangedCode
from purrallel.validation.analyses.extreme_mutation import Texts
from purrallel.validation.analyses.failure_injection import inject_failures, inject_script_failure
from purrallel.validation.analyses.mutation import Mutator
from purrallel.validation.analyses.overfitting import find_overfitted_branches
from purrallel.validation.analyses.protection import Protection
from purrallel.validation.analyses.tampering import find_new_suppressions, find_tampering
from purrallel.validation.incomplete_runs import diagnose_incomplete_run, needs_probe
from purrallel.validation.rules.outcomes import (
    FAILING,
    filter_by_outcome,
    get_outcomes,
    matches_any,
)
from purrallel.validation.rules.trials import Trial
from purrallel.validation.rules.verdicts import compute_verdict, find_rejection
from purrallel.validation.runs.concurrency import run_concurrently
from purrallel.validation.runs.request import Request
from purrallel.validation.runs.reruns import (
    RERUNS,
    Failing,
    confirm_failures,
    record_flaky_tests,
    with_reruns,
)
from purrallel.validation.runs.results import list_reused_runs, store_results
from purrallel.validation.runs.runner import get_recipe
from purrallel.validation.runs.runs import Runs

RERUNS_IF_FLAKY = 5
"""The bound for tests that were seen to be flaky on the base."""

_REGULAR_FILE = TreeEntry("100644", "")


def validate(
    env: SandboxEnvironment, baselines: list[CheckBaseline], candidate: Snapshot
) -> Evidence:
    repository, base = env.repository, env.terms.base.commit
    repository.receive(candidate)
    files = Files(repository.git, candidate.commit)
    jobs = [partial(_validate_check, baseline, files) for baseline in baselines]
    validations = run_concurrently(
        env, jobs, is_decisive=lambda result: find_rejection(result.trial)
    )
    trials = [validation.trial for validation in validations]

    judgement = compute_verdict(trials)
    expectations = None
    if judgement.verdict is Verdict.CHANGED_EXPECTATIONS:
        paths = [
            path
            for validation in validations
            for path in (*validation.edits.undone, *validation.silenced, *validation.tampering)
        ]
        edits_commit = repository.create_amended_commit(
            base, {path: files.entries.get(path) for path in paths}
        )
        needs_full_diff = any(trial.runs.tampered or trial.is_relabelled for trial in trials)
        expectations = repository.store_diff(
            base, candidate.commit if needs_full_diff else edits_commit
        )

    runs = [trial.runs for trial in trials]
    return Evidence(
        **dict(judgement),
        commit=files.commit,
        results=store_results(env, runs),
        expectations=expectations,
        reused=list_reused_runs(runs),
    )


def _validate_check(
    baseline: CheckBaseline, candidate: Files, env: SandboxEnvironment
) -> _CheckValidation:
    with Runs(env) as runs:
        validation = _CheckValidation(runs, baseline, candidate)
        validation.run()
    return validation


class _CheckValidation:
    """One check's runs on one candidate.

    A side run has two parts: a request, which `run` starts at once, and a step, which adds its
    result to the trial. The steps run in order, and stop at the first that decides the verdict.
    """

    trial: Trial

    def __init__(self, runs: Runs, baseline: CheckBaseline, candidate: Files) -> None:
        self._runs, self._baseline, self._candidate = runs, baseline, candidate
        self._env = env = runs.env
        self._check, self._recipe = baseline.check, get_recipe(env, baseline.check)
        self._on_base = get_outcomes(baseline, baseline.run)
        self._protection = Protection(baseline, self._recipe, env.terms, env.repository)
        self.edits = self._protection.find_edits(candidate)
        self._regression_files = self._with_entries(candidate, self.edits.undone)
        self._get_injection = cache(self._inject_failures)

        lints = self._recipe.linters or self._recipe.mentions("cov")
        self.silenced = find_new_suppressions(self._recipe.base, candidate) if lints else []

        failed = filter_by_outcome(self._on_base, *FAILING)
        may_prove = (failed or self.edits.on_base) and not self._recipe.only_lints
        base, is_test = self._recipe.base, self._protection.is_test
        self.tampering = (
            find_tampering(base, self._regression_files, failed, is_test) if may_prove else {}
        )

    def run(self) -> None:
        self._runs.start(self._regression_request, self._candidate_request)
        self._runs.start(self._get_injection(self._likely_to_pass)[1])
        self._runs.start(self._new_tests_request if self._baseline.per_test else None)
        if self._env.terms.known_failing and filter_by_outcome(self._on_base, *FAILING):
            self._runs.start(self._build_probe_request(self._baseline.run))
        self.trial = self._run_steps(self._create_mutator())

    def _run_steps(self, mutator: Mutator | None) -> Trial:
        trial = self._run_regression()
        if trial.blocking_failures:
            return trial
        trial = self._run_candidate(trial)
        if trial.candidate_failures:
            return trial
        if not (trial.still_failing or trial.broken):
            trial = self._run_injected(trial)
        if trial.forged:
            return trial
        trial = self._run_new_tests(self._check_completeness(trial))
        return (
            self._add_mutation_results(trial, mutator)
            if mutator and not find_rejection(trial)
            else trial
        )

    # The regression run: the candidate's source, with the base's protected files.

    @property
    def _regression_request(self) -> Request:
        return self._build_request(self._regression_files.commit, "regression run")

    def _run_regression(self) -> Trial:
        request = self._regression_request
        runs = CheckRuns(
            baseline=self._baseline,
            held=self._runs.get_result(request).run,
            edited=_to_display_paths(self.edits.undone),
            fully_protected=_format_locations(self.edits.fully_protected),
            silenced=_to_display_paths(self.silenced),
            gaming=_to_display_paths(f"{path} {sign}" for path, sign in self.tampering.items()),
            dependencies=tuple(list_changed_dependencies(self._env, self._candidate)),
        )
        if self._has_check_failure(runs.held) and self._is_lint_clean():
            request = self._build_side_request(
                self._regression_files.commit, "regression run, without the linters"
            )

        def to_trial(run: Run) -> Trial:
            return _with_runs(Trial(runs, self._env.terms), held=self._mark_skips_as_failed(run))

        def get_failures(run: Run) -> list[str]:
            trial = to_trial(run)
            return trial.still_failing + trial.broken

        if to_trial(self._runs.get_result(request).run).blocking_failures:
            self._runs.stop()
        run = confirm_failures(self._runs, request, lambda run: to_trial(run).still_failing)
        if not to_trial(run).blocking_failures:
            run = self._with_reruns(request, run, lambda run: to_trial(run).broken)
            run = record_flaky_tests(self._runs, request, run, get_failures)

        rewrote = set(run.rewrote) - set(self._baseline.run.rewrote)
        return _with_runs(
            to_trial(run), tampered=tuple(sorted(filter(self._protection.is_test, rewrote)))
        )

    def _mark_skips_as_failed(self, run: Run) -> Run:
        """A test that the candidate's own code skips has failed, unless the base skips it too."""
        base, on_base = self._recipe.base.entries, self._baseline.run.tests or {}
        skipped = {
            test: Outcome.FAILED
            for test, file in run.skipped_by.items()
            if self._regression_files.entries.get(file) != base.get(file)
            and on_base.get(test) is not Outcome.SKIPPED
        }
        return run.model_copy(update={"tests": (run.tests or {}) | skipped}) if skipped else run

    def _is_lint_clean(self) -> bool:
        """Linters and coverage thresholds are not run against the base's test files. If they pass
        on the candidate's, with the base's settings, the regression run omits them."""
        if not self._skippable:
            return False
        env = self._env
        linting = Protection(self._baseline, self._recipe, env.terms, env.repository, tests=False)
        undone = linting.find_edits(self._candidate).undone
        if undone == self.edits.undone:
            return False
        commit = self._with_entries(self._candidate, undone).commit
        request = self._build_request(commit, "regression run, for the linters")
        return not self._has_check_failure(self._runs.get_result(request).run)

    def _has_check_failure(self, run: Run) -> bool:
        return get_outcomes(self._baseline, run).get(self._check) is Outcome.FAILED

    # The candidate run: the unmodified candidate, if the regression run's tree differs.

    @property
    def _candidate_request(self) -> Request | None:
        return (
            self._build_request(self._candidate.commit, "candidate run")
            if self.edits.undone
            else None
        )

    def _run_candidate(self, trial: Trial) -> Trial:
        if not (request := self._candidate_request):
            return trial

        def get_failures(run: Run) -> list[str]:
            return _with_runs(trial, own=run).candidate_failures

        run = self._with_reruns(request, self._runs.get_result(request).run, get_failures)
        return _with_runs(trial, own=record_flaky_tests(self._runs, request, run, get_failures))

    # Injected failures: tests that pass in the regression run, made to fail.

    @property
    def _likely_to_pass(self) -> tuple[str, ...]:
        """The tests expected to pass in a good candidate's regression run, from the baseline."""
        known = self._env.terms.known_failing
        failed = [] if "all" in known else filter_by_outcome(self._on_base, Outcome.FAILED)
        passing = [test for test in failed if not matches_any(test, known)]
        return self._sort_for_injection(
            [*passing, *filter_by_outcome(self._on_base, Outcome.PASSED)]
        )

    def _sort_for_injection(self, tests: list[str]) -> tuple[str, ...]:
        return tuple(sorted(tests, key=lambda t: (self._on_base.get(t) is Outcome.PASSED, t)))

    def _inject_failures(self, passing: tuple[str, ...]) -> tuple[dict[str, str], Request | None]:
        """Return the texts of the files with injected failures, and the request that runs them."""
        injected, texts = inject_failures(
            [test for test in passing if test != self._check], self._regression_files
        )
        if not self._baseline.per_test and self._check in passing:
            texts = inject_script_failure(
                self._check, self._env.terms.folder, self._regression_files
            )
            injected = []
        if not texts:
            return {}, None
        commit = self._commit_texts(self._regression_files, texts)
        return texts, self._build_side_request(commit, "injected failures", injected)

    def _run_injected(self, trial: Trial) -> Trial:
        texts, request = self._get_injection(
            self._sort_for_injection(filter_by_outcome(trial.held, Outcome.PASSED))
        )
        if request is None:
            return trial
        injected = request.only or (self._check,)
        trial = _with_runs(trial, planted=self._runs.get_result(request).run, plants=injected)

        # A test may be written to survive a failure. The base shows which are.
        unconfirmed = trial.forged
        if unconfirmed and all(trial.base.get(test) is Outcome.PASSED for test in unconfirmed):
            base, only = self._recipe.base, unconfirmed if request.only else []
            texts = inject_failures(only, base)[1] if only else texts
            commit = self._commit_texts(base, texts)
            request = self._build_side_request(commit, "injected failures, on the base", only)
            on_base = get_outcomes(self._baseline, self._runs.get_result(request).run)
            immune = set(unconfirmed) & set(filter_by_outcome(on_base, Outcome.PASSED))
            trial = _with_runs(trial, plants=tuple(test for test in injected if test not in immune))
        return trial

    # The probe run: the regression run's tree with no test selected.

    def _build_probe_request(self, run: Run) -> Request | None:
        if not needs_probe(self._recipe, run):
            return None
        return replace(
            self._build_request(self._regression_files.commit, "steps after a failure"),
            only=NO_TESTS,
        )

    def _check_completeness(self, trial: Trial) -> Trial:
        """Record what did not run, if the regression run stopped at a known failure."""
        failures, run = filter_by_outcome(trial.held, *FAILING), trial.runs.held
        if not (known_failures := [test for test in failures if trial.is_excused(test)]):
            return trial
        request = self._build_probe_request(run)
        probe = self._runs.get_result(request).run if request else None
        diagnostic = diagnose_incomplete_run(self._recipe, run, probe, known_failures)
        return _with_runs(trial, incomplete=diagnostic)

    # New tests on the base: the base's source, with the candidate's protected files.

    @cached_property
    def _new_tests_request(self) -> Request | None:
        if not self.edits.on_base:
            return None
        commit = self._with_entries(self._recipe.base, self.edits.on_base).commit
        files = [path for path, entry in self.edits.on_base.items() if entry]
        return self._build_side_request(commit, "new tests on the base", files)

    def _run_new_tests(self, trial: Trial) -> Trial:
        may_prove = trial.added or (self._baseline.per_test and not trial.fixed)
        if not (may_prove and (request := self._new_tests_request)):
            return trial

        def get_proofs(run: Run) -> list[str]:
            failed = filter_by_outcome(get_outcomes(self._baseline, run), Outcome.FAILED)
            return [t for t in failed if trial.own.get(t) is Outcome.PASSED and t not in fixed]

        fixed = set(trial.fixed)
        trial = _with_runs(
            trial, changed_tests=_to_display_paths(test.declared.name for test in self._code.tests)
        )
        run = confirm_failures(self._runs, request, get_proofs)
        # An edited fixture or data file may make a test in any other file fail on the base.
        only_tests = {test.partition("::")[0] for test in trial.own} >= set(self.edits.on_base)
        if run.is_selection and not (only_tests or _with_runs(trial, new_on_base=run).fixed):
            run = confirm_failures(self._runs, replace(request, only=()), get_proofs)
        return trial if run.stopped else _with_runs(trial, new_on_base=run)

    # Mutation testing: the candidate's tests, on its source with function bodies or lines mutated.

    @cached_property
    def _code(self) -> ChangedCode:
        return ChangedCode(self._recipe.base, self._candidate, self._protection.is_test)

    def _create_mutator(self) -> Mutator | None:
        if not self._baseline.per_test:
            return None

        def request(title: str, texts: Texts, only: Iterable[str]) -> Request:
            commit = self._commit_texts(self._candidate, texts)
            return self._build_side_request(commit, title, only)

        files = [path for path, entry in self.edits.on_base.items() if entry]
        return Mutator(self._runs, self._baseline, self._code, files, request)

    def _add_mutation_results(self, trial: Trial, mutator: Mutator) -> Trial:
        self.tampering = self.tampering | find_overfitted_branches(self._code, trial.fixed)
        new = (test for test in self._code.tests if test.is_new)
        return _with_runs(
            trial,
            sabotage=mutator.get_results(trial),
            unparsed=_format_locations(self._code.syntax_errors),
            gaming=_to_display_paths(f"{path} {sign}" for path, sign in self.tampering.items()),
            declared=tuple(
                _to_display_paths([test.source.path, test.declared.name]) for test in new
            ),
        )

    # What the runs share.

    def _build_request(self, commit: Commit, title: str) -> Request:
        like, baseline = self._candidate.commit, self._baseline.run
        return Request(self._check, commit, title, dependency_commit=like, baseline=baseline)

    def _build_side_request(self, commit: Commit, title: str, only: Iterable[str] = ()) -> Request:
        """Ask for a run without the linters, of `only` these tests or files if any are given."""
        return replace(
            self._build_request(commit, title), skipped_tools=self._skippable, only=tuple(only)
        )

    @cached_property
    def _skippable(self) -> frozenset[str]:
        thresholds = {THRESHOLDS} if self._baseline.per_test else set()
        return frozenset(self._recipe.skippable_linters | thresholds)

    def _with_reruns(self, request: Request, run: Run, failing: Failing) -> Run:
        """Rerun the failed tests of `run`, in case they are flaky."""

        def get_limit(run: Run) -> int:
            test_outcomes = get_outcomes(self._baseline, run)
            failed = [test for test in failing(run) if test_outcomes.get(test) is Outcome.FAILED]
            silent = self._baseline.per_test and not run.tests
            if not failed or silent or run.stopped or self._recipe.only_lints:
                return 0
            is_flaky = set(failed) <= {*self._baseline.run.flaky, *run.flaky, self._check}
            return RERUNS_IF_FLAKY if is_flaky and self._baseline.run.flaky else RERUNS

        if not get_limit(run) and run is self._runs.get_result(request).run:
            run = confirm_failures(self._runs, request, failing)
        return with_reruns(self._runs, request, run, failing, get_limit)

    def _with_entries(self, files: Files, entries: Mapping[str, TreeEntry | None]) -> Files:
        repository = self._env.repository
        return (
            Files(repository.git, repository.create_amended_commit(files.commit, entries))
            if entries
            else files
        )

    def _commit_texts(self, files: Files, texts: Mapping[str, str]) -> Commit:
        write = self._env.repository.write
        entries = {
            path: TreeEntry(files.entries.get(path, _REGULAR_FILE).mode, write(encode_text(text)))
            for path, text in texts.items()
        }
        return self._with_entries(files, entries).commit


def _with_runs(trial: Trial, **runs: object) -> Trial:
    return Trial(trial.runs.model_copy(update=runs), trial.criteria)


def _format_locations(lines: Mapping[str, int]) -> tuple[str, ...]:
    return _to_display_paths(f"{path}:{line}" for path, line in lines.items())


def _to_display_paths(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(os.fsencode(path).decode(errors="backslashreplace") for path in paths)
