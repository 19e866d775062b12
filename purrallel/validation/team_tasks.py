"""Validating one task of a team's goal, on a base that has the work of the tasks it needs."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from purrallel.git.merging import find_conflict_markers
from purrallel.models.errors import BadInput
from purrallel.models.goals.resolved_spec import Part, Patch
from purrallel.models.results.evidence import (
    CheckBaseline,
    CheckRuns,
    Evidence,
    Outcome,
    Run,
    Strength,
    Verdict,
)
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.workspace.three_way_merge import Conflict, merge_patches
from purrallel.support.text import escape_unprintable, format_list, truncate
from purrallel.validation.candidate_runs import validate
from purrallel.validation.rules.flaky_tests import find_flaky_test_errors, with_flaky_test_errors
from purrallel.validation.rules.outcomes import (
    FAILING,
    count_tests,
    filter_by_outcome,
    get_outcomes,
    is_in_scope,
)
from purrallel.validation.runs.concurrency import TaskGroup
from purrallel.validation.runs.request import Request
from purrallel.validation.runs.reruns import run_with_reruns
from purrallel.validation.runs.results import list_reused_runs, store_results


def with_needed_work[E: SandboxEnvironment](
    env: E, needs: Sequence[Patch]
) -> tuple[E, tuple[str, ...]]:
    """Return an environment whose base has the work of `needs`, and the files that conflict."""
    if not needs:
        return env, ()
    try:
        commit, conflicts = merge_patches(env.repository, needs)
    except Conflict as conflict:
        raise BadInput(f"The work that a task needs cannot be merged: {conflict}.") from None
    layer = env.repository.store_bundle(commit)
    base = env.terms.base.model_copy(update={"commit": commit, "layer": layer})
    (directory := env.directory / "joined").mkdir()
    joined = replace(env, terms=env.terms.model_copy(update={"base": base}), directory=directory)
    return joined, tuple(map(escape_unprintable, conflicts))


def validate_part(
    env: SandboxEnvironment, part: Part, baselines: list[CheckBaseline], candidate: Snapshot
) -> Evidence:
    """Judge the task's own checks in full. The goal's checks only have to get no worse."""
    own, others = baselines[: part.own_checks], baselines[part.own_checks :]
    evidence = Evidence(
        verdict=Verdict.VALIDATED,
        strength=Strength.NO_REGRESSION,
        reason="it breaks nothing in the goal's checks",
        commit=candidate.commit,
        results=store_results(env, []),
    )
    env.repository.receive(candidate)
    if reason := _find_scope_violation(env, part, candidate):
        return _reject(evidence, reason)

    # Where nothing in a check passes yet, nothing can break.
    others = [
        baseline
        for baseline in others
        if filter_by_outcome(get_outcomes(baseline, baseline.run), Outcome.PASSED)
    ]
    with TaskGroup(env) as group:
        judged = group.start(lambda env: validate(env, own, candidate)) if own else None
        tasks = [group.start(partial(_run_goal_check, baseline, candidate)) for baseline in others]
        if judged and (evidence := judged.get_result()).verdict is Verdict.REJECTED:
            return evidence

        for baseline, task in zip(others, tasks, strict=True):
            run = task.get_result()
            checks = (*evidence.checks, count_tests(baseline, run))
            runs = [CheckRuns(baseline=baseline, held=run)]
            reused = evidence.reused + list_reused_runs(runs)
            evidence = with_flaky_test_errors(evidence, find_flaky_test_errors(runs))
            evidence = evidence.model_copy(update={"checks": checks, "reused": reused})
            if broken := _find_broken_tests(baseline, run):
                reason = (
                    f"it breaks the goal's `{truncate(baseline.check, 200)}`: {format_list(broken)}"
                )
                return _reject(evidence, reason, run.output)
    return evidence


def _run_goal_check(baseline: CheckBaseline, candidate: Snapshot, env: SandboxEnvironment) -> Run:
    request = Request(baseline.check, candidate.commit, "the goal's check", baseline=baseline.run)
    return run_with_reruns(env, request, partial(_find_broken_tests, baseline))


def _find_scope_violation(env: SandboxEnvironment, part: Part, candidate: Snapshot) -> str | None:
    git, ends = env.repository.git, (candidate.base, candidate.commit)
    changed = git.run_fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", *ends)
    if outside := [path for path in changed if part.paths and not _matches_any(path, part.paths)]:
        return (
            f"it changes {format_list(outside)}, "
            f"and its mandate only allows {format_list(part.paths, 10)}"
        )
    unresolved = find_conflict_markers(git, candidate.commit, part.conflicts)
    return f"conflict markers are left in {format_list(unresolved)}" if unresolved else None


def _matches_any(path: str, globs: Sequence[str]) -> bool:
    """Whether any file, directory or glob matches `path`. All start at the repository's root."""
    return any(
        is_in_scope(path, glob)
        or fnmatchcase(path, glob)
        or fnmatchcase(path, glob.replace("**/", ""))
        for glob in globs
    )


def _find_broken_tests(baseline: CheckBaseline, run: Run) -> list[str]:
    """The tests that fail now. One that is only missing is judged with the whole goal."""
    after = get_outcomes(baseline, run)
    failing = filter_by_outcome(after, *FAILING)
    return [
        test
        for test in filter_by_outcome(get_outcomes(baseline, baseline.run), Outcome.PASSED)
        if after.get(test) in FAILING
        or (
            test not in after
            and any(failure == baseline.check or is_in_scope(test, failure) for failure in failing)
        )
    ]


def _reject(evidence: Evidence, reason: str, output: str = "") -> Evidence:
    changes = {"verdict": Verdict.REJECTED, "strength": None, "reason": reason, "output": output}
    return Evidence.model_validate(dict(evidence) | changes)
