"""When a step is due, and how an unfinished one ends: faults, blocking errors and lease expiry."""

from datetime import datetime

from purrallel.commands import Renew, ReportFault, ReportObstacle, TakeLease
from purrallel.domain.ferpa.principals import require_role
from purrallel.domain.furrboard.attempts import leases
from purrallel.domain.furrboard.delivery import batches
from purrallel.domain.furrboard.effects import executors
from purrallel.domain.furrboard.goals import termination
from purrallel.domain.furrboard.record import Context, GoalRecord, Lease
from purrallel.domain.furrboard.state_machines import format_state, move_goal
from purrallel.models.errors import Code, Refused
from purrallel.models.states import (
    AttemptState,
    BlockingErrorKind,
    GoalState,
    Step,
    TaskKind,
    TaskState,
)
from purrallel.models.views import Grant


def acquire_lease(record: GoalRecord, command: TakeLease, context: Context) -> Grant:
    """Lease a step. Refuse with `not_due` if it is over, and with another code if it is early."""
    goal, step = record.goal, command.step
    require_role(context.principal, [step.role], f"The {step} step")
    if step is Step.EFFECT:
        earlier = record.take_lease(record.get_effect(command.effect).id)
        if record.get_effect(command.effect).due is None and (earlier is None or earlier.ended):
            raise Refused(Code.NOT_DUE, f"nothing is due for {command.effect}")
        return leases.acquire(record, context, step, command.worker, effect=command.effect)

    if step is Step.PROMOTE and goal.state is GoalState.AWAITING_APPROVAL:
        raise Refused(Code.NEEDS_PERSON, f"waiting for `purrallel approve {goal.id}`")
    if goal.state is not GoalState.RUNNING:
        raise Refused(Code.NOT_DUE, f"{goal.id} is {format_state(goal.state)}")

    if step is Step.VALIDATE:
        attempt = record.get_attempt(command.attempt)
        if attempt.state is not AttemptState.IN_REVIEW:
            early = attempt.state in (AttemptState.QUEUED, AttemptState.RUNNING)
            raise Refused(
                Code.NOT_YET if early else Code.NOT_DUE, f"it is {format_state(attempt.state)}"
            )
        return leases.acquire(record, context, step, command.worker, attempt.id)

    if step is Step.BASELINE and command.task:
        task = record.task(command.task)
        if task.kind is not TaskKind.PART or not task.is_open or task.baseline:
            raise Refused(Code.NOT_DUE, f"{task.id} needs no baseline now")
        return leases.acquire(record, context, step, command.worker, task=task.id)

    if goal.baseline if step is Step.BASELINE else goal.chosen is None:
        raise Refused(Code.NOT_DUE, f"{goal.id} needs no {step} step now")
    is_behind = record.delivery is None or context.queue_head == batches.get_leader(record)
    if step is Step.PROMOTE and context.queue_head and is_behind:
        raise Refused(
            Code.NOT_YET, f"in the merge queue of {goal.terms.into}, behind {context.queue_head}"
        )
    return leases.acquire(record, context, step, command.worker)


def renew(record: GoalRecord, command: Renew, context: Context) -> None:
    lease = leases.require_held(record, context, command.grant)
    lease.expires_at, lease.progress = (
        context.now + context.lease_duration,
        command.progress or None,
    )


def report_fault(record: GoalRecord, command: ReportFault, context: Context) -> None:
    _record_fault(
        record, leases.require_held(record, context, command.grant), context.now, command.reason
    )


def report_blocker(record: GoalRecord, command: ReportObstacle, context: Context) -> None:
    lease = leases.require_held(record, context, command.grant)
    _stop_on_blocker(record, lease, context.now, command.obstacle, command.reason)


def expire(record: GoalRecord, _command: object, context: Context) -> None:
    for lease in record.leases:
        if not lease.ended and context.now >= lease.expires_at:
            _record_fault(
                record, lease, context.now, "its worker went silent, and its lease expired"
            )


def _record_fault(record: GoalRecord, lease: Lease, now: datetime, reason: str) -> None:
    lease.ended = True
    lease.faults += 1
    exhausted = lease.faults >= termination.MAX_FAULTS
    if lease.step is Step.EFFECT:
        executors.handle_interruption(
            record.get_effect(lease.effect), reason, now, give_up=exhausted
        )
    elif lease.step is Step.PROPOSE or (exhausted and lease.step is Step.VALIDATE):
        termination.stop_attempt(
            record, record.get_attempt(lease.attempt), AttemptState.LOST, now, reason
        )
    elif exhausted:
        reason = (
            f"the {lease.step} step failed {lease.faults} times, the last time because {reason}"
        )
        _stop_on_blocker(record, lease, now, BlockingErrorKind.ENVIRONMENT, reason)


def _stop_on_blocker(
    record: GoalRecord, lease: Lease, now: datetime, blocker: BlockingErrorKind, reason: str
) -> None:
    lease.ended, goal = True, record.goal
    if lease.step is Step.EFFECT:
        executors.handle_interruption(record.get_effect(lease.effect), reason, now, give_up=True)
        return
    if (
        lease.step is Step.BASELINE
        and lease.task
        and blocker is BlockingErrorKind.INPUT
        and goal.mandate
    ):
        task = record.task(lease.task)  # The Chief wrote the bad check, and can plan again.
        task.state, task.reason = TaskState.FAILED, reason
        return
    goal.obstacle = blocker
    if lease.step is Step.PROMOTE:
        move_goal(record.goal, GoalState.BLOCKED, now, reason)
    else:
        termination.abort_goal(record, GoalState.FAILED, now, reason)
