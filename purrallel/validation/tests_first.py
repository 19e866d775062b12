"""Validating a tester's tests, and then holding an author's candidate to them."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

from purrallel.ecosystems.files import Files
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.results.evidence import (
    CheckBaseline,
    CheckRuns,
    Evidence,
    Judgement,
    Run,
    Verdict,
    WrittenTests,
)
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.workspace.accepted_tests import apply_accepted_tests
from purrallel.support.text import escape_unprintable, format_list
from purrallel.validation.analyses.protection import Protection
from purrallel.validation.analyses.secrets import find_secrets
from purrallel.validation.rules.flaky_tests import find_flaky_test_errors, with_flaky_test_errors
from purrallel.validation.rules.outcomes import FAILING, filter_by_outcome, get_outcomes
from purrallel.validation.rules.written_tests import TestsTrial, evaluate_tests
from purrallel.validation.runs.request import Request
from purrallel.validation.runs.reruns import run_with_reruns
from purrallel.validation.runs.results import store_results
from purrallel.validation.runs.runner import get_recipe

_MAX_TESTS = 1000
_IMPORT = re.compile(r"\s*(from|import|use)\b|.*\brequire\(|\s*(\w+,|\"[\w./-]+\")$")
_TEST_START = re.compile(
    r"\S|\s*(#\[|@|(async |pub )?(def|fn)\b|(it|test|describe|t\.Run|add_test)\b)"
)


def validate_tests(
    env: SandboxEnvironment, baselines: list[CheckBaseline], candidate: Snapshot
) -> Evidence:
    env.repository.receive(candidate)
    git = env.repository.git
    base, files = Files(git, candidate.base), Files(git, candidate.commit)
    paths = base.entries.keys() | files.entries.keys()
    changed = sorted(path for path in paths if base.entries.get(path) != files.entries.get(path))

    trials, written = list[TestsTrial](), None
    if others := _find_non_test_paths(env, baselines, base, files, changed):
        judgement = _reject(f"a tester may add only tests, and it changes {format_list(others)}")
    elif edited := [path for path in changed if _has_test_edits(base, files, path)]:
        judgement = _reject(
            f"a tester may only add tests, and it alters those in {format_list(edited)}"
        )
    elif secrets := find_secrets(env, candidate):
        judgement = _reject(f"the tests seem to hold a secret: {format_list(secrets)}")
    else:
        trials = [_run_trial(env, baseline, candidate, changed) for baseline in baselines]
        judgement = evaluate_tests(trials)

    if judgement.verdict is not Verdict.REJECTED:
        written = WrittenTests(
            files=tuple(map(escape_unprintable, changed)),
            failing=tuple(test for trial in trials for test in trial.failing),
            passing=tuple(test for trial in trials for test in trial.passing),
        )
        if len(written.files + written.failing + written.passing) > _MAX_TESTS:
            too_many = f"it adds over {_MAX_TESTS:,} tests and files, and a few will do"
            judgement, written = _reject(too_many), None
    runs = [CheckRuns(baseline=trial.baseline, held=trial.run) for trial in trials]
    results = store_results(env, runs)
    evidence = Evidence(
        **dict(judgement), commit=candidate.commit, results=results, written=written
    )
    return with_flaky_test_errors(evidence, find_flaky_test_errors(runs))


def with_accepted_tests(
    env: SandboxEnvironment, spec: ResolvedSpec, baselines: Sequence[CheckBaseline] = ()
) -> tuple[SandboxEnvironment, ResolvedSpec, list[str]]:
    """Return `env` and `terms` on a base that has the tester's tests, if there are any.

    The list has the files in which those tests conflict with a base that has moved.
    """
    if (tests := spec.tests) is None:
        return env, spec, []
    commit, conflicts = apply_accepted_tests(env.repository, tests)
    layer = env.repository.store_bundle(commit)

    known = [name for name in spec.known_failing if name != "all"]
    if "all" in spec.known_failing:  # All that the user was shown, and none of the tester's.
        failed = (
            test
            for baseline in baselines
            for test in filter_by_outcome(get_outcomes(baseline, baseline.run), *FAILING)
        )
        known += [test for test in failed if test not in tests.failing]
    is_open = tests.disputes or tests.revised
    changes = {
        "base": spec.base.model_copy(update={"commit": commit, "layer": layer}),
        "known_failing": tuple(known),
        "may_edit": (*spec.may_edit, *(tests.files + tests.failing if is_open else ())),
    }
    directory = Path(tempfile.mkdtemp(prefix="with-tests-", dir=env.directory))
    env = replace(env, terms=env.terms.model_copy(update=changes), directory=directory)
    return env, spec.model_copy(update=changes), conflicts


def with_conflicts(evidence: Evidence, conflicts: Sequence[str], candidate: Snapshot) -> Evidence:
    """Leave a candidate to a person if it could not be held to some of the tester's tests."""
    if not conflicts or evidence.verdict is Verdict.REJECTED:
        return evidence
    reason = (
        f"The tester's tests in {format_list(conflicts)} conflict with what was merged "
        f"meanwhile, so the "
        "agent wrote them again. Approve it if they still test the same."
    )
    changes = {"verdict": Verdict.CHANGED_EXPECTATIONS, "reason": reason}
    return Evidence.model_validate(dict(evidence) | changes | {"expectations": candidate.diff})


def _run_trial(
    env: SandboxEnvironment, baseline: CheckBaseline, candidate: Snapshot, changed: list[str]
) -> TestsTrial:
    def to_trial(run: Run) -> TestsTrial:
        return TestsTrial(baseline, run, changed, env.terms.known_failing)

    request = Request(baseline.check, candidate.commit, "the new tests", baseline=baseline.run)
    return to_trial(run_with_reruns(env, request, lambda run: to_trial(run).broken))


def _find_non_test_paths(
    env: SandboxEnvironment,
    baselines: list[CheckBaseline],
    base: Files,
    files: Files,
    changed: list[str],
) -> list[str]:
    """The changed paths that are neither tests, nor source whose inline tests alone changed."""

    def iter_test_paths(baseline: CheckBaseline) -> Iterator[str]:
        protection = Protection(
            baseline, get_recipe(env, baseline.check), env.terms, env.repository
        )
        edits = protection.find_edits(files)
        yield from filter(protection.is_test, changed)
        yield from filter(protection.is_test_manifest, edits.undone)
        for path, held in edits.undone.items():
            is_parsed = path in base.entries and path not in edits.fully_protected
            if held and is_parsed and protection.has_inline_tests(path):
                source = env.repository.git.read_blob(held.object).decode(errors="replace")
                yield from [path] if source.split() == base.text(path).split() else []

    tests = {path for baseline in baselines for path in iter_test_paths(baseline)}
    return [path for path in changed if path not in tests]


def _has_test_edits(base: Files, files: Files, path: str) -> bool:
    if path not in base.entries or path not in files.entries:
        return path in base.entries
    return not is_additive(base.text(path), files.text(path))


def is_additive(old: str, new: str) -> bool:
    """Whether `new` has every line of `old` but its imports, and adds none inside of its tests."""
    before, after = ([e for e in text.splitlines() if e.strip()] for text in (old, new))
    for kind, start, end, first, last in SequenceMatcher(None, before, after, False).get_opcodes():
        if kind == "equal":
            continue
        if not all(map(_IMPORT.match, before[start:end])):
            return False
        if kind == "insert" and start < len(before) and not _is_new_test(after[first:last]):
            return False
    return True


def _is_new_test(lines: list[str]) -> bool:
    # A diff may begin an inserted test with the closing lines of the test before it.
    return any(map(_TEST_START.match, lines)) or all(map(_IMPORT.match, lines))


def _reject(reason: str) -> Judgement:
    return Judgement(verdict=Verdict.REJECTED, reason=reason)
