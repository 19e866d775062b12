"""One queue for each target branch, and what happens to a candidate when its target has moved."""

from datetime import datetime

from purrallel.commands import MoveBase
from purrallel.domain.furrboard.attempts import leases
from purrallel.domain.furrboard.delivery import batches
from purrallel.domain.furrboard.record import Attempt, Context, GoalRecord
from purrallel.domain.furrboard.state_machines import ACTIVE_STATES, move_attempt, move_goal
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.resolved_spec import Patch
from purrallel.models.snapshots import Base
from purrallel.models.states import AttemptState, GoalState, Step

MAX_REBASES = 10


def update_queue_position(record: GoalRecord, now: datetime) -> None:
    """Join or leave the queue. A goal stays in it for a rebase, but not for an agent or person."""
    goal = record.goal
    rebasing = any(
        attempt.carries and attempt.state in ACTIVE_STATES for attempt in record.attempts
    )
    is_due = goal.state is GoalState.RUNNING and (goal.chosen or rebasing)
    # The other goals of an accepted batch must wait until its merge is settled, one way or other.
    may_yet_merge = goal.state is GoalState.BLOCKED and batches.get_leader(record) == goal.id
    if not (goal.terms.merge and (is_due or may_yet_merge)):
        goal.queued_at = None
    elif goal.chosen:
        goal.queued_at = goal.queued_at or now


def move_base(record: GoalRecord, command: MoveBase, context: Context) -> None:
    lease, goal = leases.require_held(record, context, command.grant, Step.PROMOTE), record.goal
    lease.ended = True
    if record.delivery or not goal.terms.merge:
        raise Refused(Code.NOT_DUE, f"The base of {goal.id} cannot be moved now.")

    lease.faults += 1
    if lease.faults > MAX_REBASES:
        reason = f"{goal.terms.into} moved {MAX_REBASES} times before it could be merged"
        move_goal(goal, GoalState.BLOCKED, context.now, reason)
        return

    rebase(record, command.base, context).batch_limit = command.batch_limit
    goal.baseline = None


def rebase(record: GoalRecord, base: Base, context: Context) -> Attempt:
    """Give the goal a new base, and queue the attempt that applies its chosen work there."""
    goal = record.goal
    chosen, candidate = record.get_attempt(goal.chosen), record.find_candidate(goal.chosen)
    assert candidate is not None
    cause = f"{goal.terms.into} moved to {base.commit[:7]}"
    for attempt in record.attempts:
        if attempt.state is AttemptState.VALIDATED:
            reason = f"{cause}, after: {attempt.reason}"
            move_attempt(attempt, AttemptState.SUPERSEDED, context.now, reason)

    reverts = tuple(patch for patch in chosen.carries if patch.undo)
    patches = reverts or (Patch(base=goal.terms.base, work=candidate.work),)
    goal.terms = goal.terms.model_copy(update={"base": base})
    goal.chosen = goal.ruling = None
    if goal.revises:  # The revised goal's work is on the old base, and is part of what is rebased.
        goal.revises = goal.revises.model_copy(update={"work": None, "parent": None})
    return record.enqueue(record.whole, chosen.lane, context.now, patches)
