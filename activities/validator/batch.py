"""Validating a merge batch: one validation of its last commit stands for all of its changes.

Each change has passed on its own before, and keeps what that showed. What is left to show is that
the changes pass together, on the target as it is now.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from purrallel.models.goals.batches import BatchMember
from purrallel.models.goals.resolved_spec import Patch, ResolvedSpec
from purrallel.models.keys import Extras
from purrallel.models.results.evidence import Baseline, BatchRun, Evidence, Outcome, Verdict
from purrallel.models.views import AttemptView, GoalView
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.support.text import format_list
from purrallel.validation.analyses.footprint import compute_footprint
from purrallel.validation.goal_modes import evaluate_candidate
from purrallel.validation.rules.flaky_tests import find_flaky_test_errors
from purrallel.validation.rules.outcomes import filter_by_outcome, get_outcomes
from purrallel.validation.runs.results import fetch_results

_BATCH_NOTE_PREFIX = "Validated in a batch"


@dataclass(frozen=True)
class Change:
    """A member of the batch, with what Furrboard says of its goal."""

    member: BatchMember
    goal: GoalView
    terms: ResolvedSpec
    extras: Extras

    @property
    def original(self) -> AttemptView:
        attempt = self.goal.get_attempt(self.member.attempt)
        assert attempt is not None
        return attempt

    def to_rebased(self, proposer: str | None) -> tuple[ResolvedSpec, GoalView, AttemptView]:
        """The goal as it will be once the batch is accepted, which is what a checkpoint is of."""
        assert self.original.candidate is not None
        patch = Patch(base=self.terms.base, work=self.original.candidate)
        attempt = self.original.model_copy(
            update={"id": self.member.becomes, "candidate": self.member.work, "carries": (patch,)}
            | {"proposer": proposer, "pack": None}
        )
        goal = self.goal.model_copy(update={"attempts": (*self.goal.attempts, attempt)})
        return self.terms.model_copy(update={"base": self.member.base}), goal, attempt


def validate_batch(
    env: GoalEnvironment, baseline: Baseline, changes: Sequence[Change]
) -> list[Evidence]:
    """Return evidence for each change. If the batch fails, return only that rejection."""
    works = [change.member.work for change in changes if change.member.work]
    for work in works:
        env.repository.receive(work)
    files = {name for work in works for name in work.large_files}
    last = env.repository.store_snapshot(works[-1].commit, files)
    # Each change keeps the mutation results of its own validation.
    spec = env.terms.model_copy(update={"fault_time": 0})
    combined = evaluate_candidate(env.copy(terms=spec), spec, baseline, last)

    goals = tuple(change.goal.goal for change in changes)
    run = BatchRun(goals=goals, base=env.terms.base, work=last, results=combined.results)
    failures = (_find_batch_failure(env, change, combined) for change in changes)
    if failure := next(filter(None, failures), None):
        failed = {"verdict": Verdict.REJECTED, "reason": failure, "commit": works[0].commit}
        # Furrboard adds `errors` to each member, since the halves may not reproduce them.
        evidences = filter(None, (change.original.validation for change in changes))
        known = {error for evidence in evidences for error in evidence.errors}
        errors = tuple(
            error.model_copy(
                update={"message": f"in a batch of {format_list(goals)}, {error.message}"}
            )
            for error in find_flaky_test_errors(fetch_results(env, combined.results))
            if not any(other.message.endswith(error.message) for other in known)
        )
        return [combined.model_copy(update=failed | {"errors": errors})]
    return [_build_evidence(change, run, combined) for change in changes]


def _find_batch_failure(env: GoalEnvironment, change: Change, combined: Evidence) -> str | None:
    """Why the batch's validation cannot stand for this change."""
    original, work, name = change.original.validation, change.member.work, change.goal.goal
    assert original is not None
    assert work is not None
    if combined.verdict is not Verdict.VALIDATED:
        return combined.reason
    known_codes = {error.code for error in original.errors}
    if new_errors := [error for error in combined.errors if error.code not in known_codes]:
        return new_errors[0].message
    if change.extras != env.extras:
        return f"{name} has other values for --env or --copy"
    now = compute_footprint(env, work, [])
    if not original.footprint or (now.patch, now.revertible) != (original.footprint.patch, True):
        return f"the rebase altered the change of {name}"

    results = (
        get_outcomes(e.baseline, e.own or e.held) for e in fetch_results(env, combined.results)
    )
    passing = {
        test
        for test_outcomes in results
        for test in filter_by_outcome(test_outcomes, Outcome.PASSED)
    }
    lost = [test for test in original.mended if "::" in test and test not in passing]
    return f"{format_list(lost)} proved {name}, and is now gone or skipped" if lost else None


def _build_evidence(change: Change, run: BatchRun, combined: Evidence) -> Evidence:
    original, work = change.original.validation, change.member.work
    assert original is not None
    assert work is not None
    earlier = (original.batch and original.batch.alone) or original.commit
    batch_note = (
        f"{_BATCH_NOTE_PREFIX} of {len(run.goals)}: the whole check passed on its last commit, "
        f"{run.work.commit[:7]}. This change had passed on its own as {earlier[:7]}."
    )
    notes = (
        *(note for note in original.notes if not note.startswith(_BATCH_NOTE_PREFIX)),
        batch_note,
    )
    return original.model_copy(
        update={"commit": work.commit, "checks": combined.checks, "notes": notes}
        | {"batch": run.model_copy(update={"alone": earlier})}
    )
