"""Merging the changes that wait in a queue together, after one validation.

The goal at the head of the queue leads the batch: its rebase puts each waiting change on top of
those before it, and its validation runs the checks on the last commit. The other goals do not
change until the whole batch is accepted, so until then each can be cancelled as usual.
"""

from collections.abc import Sequence

from purrallel.domain.furrboard.delivery import permission
from purrallel.domain.furrboard.record import Attempt, Context, GoalRecord
from purrallel.domain.furrboard.state_machines import move_attempt
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.batches import MAX_BATCH_SIZE, BatchMember
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.goals.spec import NON_VALIDATION_FIELDS
from purrallel.models.ids import AttemptId
from purrallel.models.results.evidence import Diagnostic, Evidence, Verdict
from purrallel.models.snapshots import Snapshot
from purrallel.models.states import AttemptState, GoalState, Role

# Goals whose specs agree on all other fields can share a validation.
_IGNORED_FIELDS = NON_VALIDATION_FIELDS | {"objective", "issue", "author", "base", "branch_prefix"}
_IGNORED_FIELDS |= {"webhook", "batch", "keyring", "providers", "programs", "commits"}
_IGNORED_FIELDS |= {"runs_agents", "asks_first"}


def create_batch(record: GoalRecord, attempt: Attempt, context: Context) -> None:
    """As `attempt` begins its rebase, add the waiting changes that can be validated with it."""
    snapshots = [patch.work for patch in attempt.carries]
    own = next((item.attempt for item in record.candidates if [item.work] == snapshots), None)
    if not (own and _can_batch(record, own)):
        return
    shared = _get_validation_key(record.goal.terms)
    others = [
        BatchMember(attempt=chosen, becomes=other.next_attempt)
        for other in context.queue
        if (chosen := other.goal.chosen) and _can_batch(other, chosen)
        if _is_waiting(other, chosen, context)
        if _get_validation_key(other.goal.terms) == shared
    ]
    members = (BatchMember(attempt=own, becomes=attempt.id), *others)
    members = members[: attempt.batch_limit or MAX_BATCH_SIZE]
    attempt.batch = members if members[1:] else ()


def record_commits(attempt: Attempt, own: Snapshot, members: Sequence[BatchMember]) -> None:
    """Record the proposer's commits, which omit each change that conflicts with earlier ones."""
    named = {(member.attempt, member.becomes) for member in attempt.batch}
    parent = own.base
    if members and (members[0].becomes, members[0].work) != (attempt.id, own):
        raise Refused(Code.WRONG_COMMIT, "A batch begins with its leader's own candidate.")
    for member in members:
        is_stacked = (
            member.base and member.work and member.base.commit == member.work.base == parent
        )
        if not (member.work and is_stacked and (member.attempt, member.becomes) in named):
            raise Refused(Code.WRONG_COMMIT, f"{member.goal} has no such place in the batch.")
        named.remove((member.attempt, member.becomes))
        parent = member.work.commit
    attempt.batch = tuple(members)


def record_evidence(attempt: Attempt, members: Sequence[BatchMember]) -> None:
    """Record the validator's evidence. Each member's must be based on the batch's last commit."""
    last = attempt.batch[-1].work
    for proposed, validated in zip(attempt.batch, members, strict=True):
        evidence = validated.evidence
        if not (
            (validated.becomes, validated.base, validated.work)
            == (proposed.becomes, proposed.base, proposed.work)
            and (evidence and evidence.batch and proposed.work and last)
            and (evidence.commit, evidence.batch.work.commit) == (proposed.work.commit, last.commit)
        ):
            raise Refused(Code.WRONG_COMMIT, f"That is not evidence for {proposed.goal}'s commit.")
    attempt.batch = tuple(members)


def split(record: GoalRecord, attempt: Attempt, evidence: Evidence, context: Context) -> None:
    """Retry the first half of a failed batch. The other half keeps its queue position."""
    reason = (
        f"it failed together with {len(attempt.batch) - 1} more from the queue: {evidence.reason}"
    )
    add_errors(record, attempt.batch[0].attempt, evidence.errors)
    move_attempt(attempt, AttemptState.SUPERSEDED, context.now, reason)
    again = record.enqueue(record.whole, attempt.lane, context.now, attempt.carries)
    again.batch_limit = len(attempt.batch) // 2


def add_errors(record: GoalRecord, attempt: AttemptId, errors: Sequence[Diagnostic]) -> None:
    """Add the `errors` of a failed batch to the evidence of a member's own `attempt`."""
    if (review := record.find_review(attempt)) and review.evidence:
        merged = tuple(dict.fromkeys((*review.evidence.errors, *errors)))
        review.evidence = review.evidence.model_copy(update={"errors": merged})


def require_unchanged(record: GoalRecord, context: Context) -> None:
    """A commit that was validated in a batch is accepted with that whole batch, or not at all."""
    attempt, evidence = (
        record.get_attempt(record.goal.chosen),
        record.find_evidence(record.goal.chosen),
    )
    queue = {other.goal.id: other for other in context.queue}
    still_waiting = (
        member.goal in queue
        and queue[member.goal].next_attempt == member.becomes
        and _is_waiting(queue[member.goal], member.attempt, context)
        for member in attempt.batch[1:]
    )
    if evidence and evidence.batch and not (attempt.batch and all(still_waiting)):
        raise Refused(Code.BATCH_CHANGED, f"The batch of {attempt.id} is no longer as validated.")


def get_leader(record: GoalRecord) -> str | None:
    """The goal that moves the target for the batch in which this goal was accepted."""
    evidence = record.find_evidence(record.delivery.attempt) if record.delivery else None
    return evidence.batch.goals[0] if evidence and evidence.batch else None


def _can_batch(record: GoalRecord, attempt: AttemptId | None) -> bool:
    goal, evidence = record.goal, record.find_evidence(attempt)
    # A reviewer reads each rebase, and hidden checks must not show in another goal's record.
    # A tester's tests are part of its own goal's baseline.
    spec = goal.terms
    is_special = goal.undoes or spec.reviewer or spec.hidden_checks or spec.tests
    return bool(evidence and evidence.verdict is Verdict.VALIDATED and not is_special)


def _is_waiting(record: GoalRecord, attempt: AttemptId, context: Context) -> bool:
    goal = record.goal
    if goal.state is not GoalState.RUNNING or goal.chosen != attempt or record.delivery:
        return False
    return permission.is_permitted(
        record, permission.evaluate_policy(record, attempt, context.policy)
    )


def _get_validation_key(spec: ResolvedSpec) -> object:
    scripts = [program for program in spec.programs if program.role is Role.VALIDATOR]
    return spec.model_dump(exclude=_IGNORED_FIELDS), scripts
