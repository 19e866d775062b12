"""The baseline, and the reviews of a candidate by a validator and by a person."""

from typing import Any

from purrallel.commands import Approve, RecordBaseline, RecordEvidence, Reject
from purrallel.domain.furrboard.attempts import leases, spending
from purrallel.domain.furrboard.delivery import batches, permission
from purrallel.domain.furrboard.record import Candidate, Context, GoalRecord, Review
from purrallel.domain.furrboard.state_machines import build_state_error, move_attempt, move_goal
from purrallel.domain.furrboard.teams import tests_first
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import AttemptId, Commit
from purrallel.models.results.evidence import Verdict
from purrallel.models.states import AttemptState, GoalState, Step
from purrallel.models.views import Approval


def record_baseline(record: GoalRecord, command: RecordBaseline, context: Context) -> None:
    lease = leases.require_held(record, context, command.grant, Step.BASELINE)
    lease.ended = True
    if lease.task is None:
        record.goal.baseline = command.baseline
        return
    task = record.task(lease.task)
    task.baseline, task.conflicts = command.baseline, command.conflicts
    task.base = command.base or record.goal.terms.base


def record_evidence(record: GoalRecord, command: RecordEvidence, context: Context) -> None:
    lease = leases.require_held(record, context, command.grant, Step.VALIDATE)
    lease.ended = True
    evidence, attempt = command.evidence, record.get_attempt(lease.attempt)
    spending.close_charges(record, attempt, command.traffic, lease.fence)
    if attempt.batch and len(command.batch) != len(attempt.batch):
        batches.split(record, attempt, evidence, context)
        return
    if attempt.batch:
        batches.record_evidence(attempt, command.batch)
    passed = evidence.verdict is not Verdict.REJECTED
    fields = {"passed": passed, "evidence": evidence, "checkpoint": command.checkpoint}
    _add_review(record, context, attempt.id, evidence.commit, by_person=False, **fields)

    state = AttemptState.VALIDATED if passed else AttemptState.REJECTED
    move_attempt(attempt, state, context.now, evidence.reason)
    attempt.output = evidence.output


def decide(record: GoalRecord, command: Approve | Reject, context: Context) -> None:
    goal = record.goal
    is_post_review = isinstance(command, Approve) and record.to_review
    if goal.state is not GoalState.AWAITING_APPROVAL and not is_post_review:
        raise build_state_error(
            goal, f"and does not await approval. See `purrallel show {goal.id}`."
        )

    tests = tests_first.find_unapproved_attempt(record)
    if goal.chosen is None and tests is None:
        raise Refused(Code.WRONG_STATE, f"It is the plan of {goal.id} that awaits approval.")

    attempt, person = tests or record.get_attempt(goal.chosen), context.principal.account
    approved = isinstance(command, Approve)
    _add_review(record, context, attempt.id, command.commit, by_person=True, passed=approved)
    if is_post_review:
        return

    move_goal(goal, GoalState.RUNNING, context.now)
    if isinstance(command, Reject):
        reason = ": ".join(filter(None, [f"rejected by {person}", command.reason]))
        move_attempt(attempt, AttemptState.REJECTED, context.now, reason)
        attempt.ended_at, goal.chosen, goal.ruling = context.now, None, None
        if tests:
            tests_first.handle_rejection(record, tests, bool(command.reason), context.now)
        return
    if tests:
        tests_first.accept(record, tests, context.now)
        return

    evidence = record.find_evidence(attempt.id)
    assert evidence is not None
    assert goal.ruling is not None
    goal.approval = Approval(
        commit=command.commit,
        patch=evidence.footprint.patch if evidence.footprint else None,
        rules=tuple(reason.rule for reason in goal.ruling.reasons),
        by=person,
        at=context.now,
        note=command.note,
    )
    permission.apply(record, context)  # A rule that the person has not seen may now apply.


def require_candidate(
    record: GoalRecord, context: Context, attempt: AttemptId | None, commit: Commit
) -> Candidate:
    """Return the attempt's candidate, provided that it is `commit` and not the caller's own."""
    candidate = record.find_candidate(attempt)
    if candidate is None or candidate.commit != commit:
        raise Refused(Code.WRONG_COMMIT, f"{commit[:12]} is not the candidate of {attempt}.")
    if candidate.proposer == context.principal.account:
        raise Refused(Code.OWN_CANDIDATE, f"{candidate.proposer} cannot judge its own candidate.")
    return candidate


def _add_review(
    record: GoalRecord, context: Context, attempt: AttemptId, commit: Commit, **verdict: Any
) -> None:
    """Store a review. It replaces the attempt's earlier review of the same kind."""
    goal, by = require_candidate(record, context, attempt, commit).goal, context.principal.account
    new = Review(attempt=attempt, goal=goal, commit=commit, reviewer=by, at=context.now, **verdict)
    if earlier := record.find_review(attempt, by_person=new.by_person):
        record.reviews.remove(earlier)
    record.reviews.append(new)
