"""Leases: temporary authority over one step, with a fencing number that every write carries."""

from datetime import datetime, timedelta

from purrallel.domain.ferpa.principals import require_role
from purrallel.domain.furrboard.record import Context, GoalRecord, Lease
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import AttemptId, EffectId, TaskId
from purrallel.models.states import Step
from purrallel.models.views import Grant


def acquire(
    record: GoalRecord,
    context: Context,
    step: Step,
    worker: str | None,
    attempt: AttemptId | None = None,
    effect: EffectId | None = None,
    task: TaskId | None = None,
) -> Grant:
    task = record.get_subtask_id(record.get_attempt(attempt)) if attempt else task
    earlier = record.take_lease(subject := format_subject(record, step, attempt, effect, task))
    if earlier and not earlier.ended:
        raise Refused(Code.NOT_YET, f"{earlier.account} holds the lease on {subject}")
    if earlier:
        record.leases.remove(earlier)

    lease = Lease(
        goal=record.goal.id,
        subject=subject,
        step=step,
        attempt=attempt,
        effect=effect,
        task=task,
        fence=earlier.fence + 1 if earlier else 1,
        faults=earlier.faults if earlier else 0,
        account=context.principal.account,
        expires_at=context.now + context.lease_duration,
        worker=worker,
    )
    record.leases.append(lease)
    return build_grant(lease, context.lease_duration)


def build_grant(lease: Lease, duration: timedelta) -> Grant:
    names = lease.model_dump(include=set(Grant.model_fields))
    return Grant(**names, term=duration.total_seconds(), holder=lease.account)


def require_held(
    record: GoalRecord, context: Context, grant: Grant, step: Step | None = None
) -> Lease:
    """Return the lease that `grant` names, if it is live, the caller's own, and for `step`."""
    require_role(context.principal, [grant.step.role], f"The {grant.step} step")
    if step not in (None, grant.step):
        raise Refused(Code.FORBIDDEN, f"a lease for the {grant.step} step cannot be used to {step}")

    subject = format_subject(record, grant.step, grant.attempt, grant.effect, grant.task)
    lease = record.take_lease(subject)
    if lease is None or (lease.fence, lease.attempt) != (grant.fence, grant.attempt):
        raise Refused(Code.STALE_LEASE, f"fence {grant.fence} is not the latest on {subject}")
    if lease.account != context.principal.account:
        raise Refused(Code.FORBIDDEN, f"the lease on {subject} belongs to {lease.account}")
    if context.now >= lease.expires_at:
        raise Refused(Code.LEASE_EXPIRED, f"the lease ended at {lease.expires_at:%H:%M:%S}")
    if lease.ended:
        raise Refused(Code.LEASE_ENDED, f"the lease on {subject} has ended")
    return lease


def require_running(record: GoalRecord, attempt: AttemptId, now: datetime) -> None:
    """Refuse an agent whose attempt's lease has ended, since its token ends with that lease."""
    live = (lease for lease in record.leases if not lease.ended and lease.expires_at > now)
    if not any((lease.step, lease.attempt) == (Step.PROPOSE, attempt) for lease in live):
        raise Refused(Code.UNAUTHENTICATED, "This token ended with its attempt's lease.")


def end(record: GoalRecord, attempt: AttemptId | None = None) -> None:
    """End one attempt's leases, or else all of the goal's. An effect under way keeps its lease."""
    for lease in record.leases:
        if attempt in (None, lease.attempt) and lease.step is not Step.EFFECT:
            lease.ended = True


def format_subject(
    record: GoalRecord,
    step: Step,
    attempt: AttemptId | None,
    effect: EffectId | None,
    task: TaskId | None,
) -> str:
    match step:
        case Step.EFFECT:
            return record.get_effect(effect).id
        case Step.PROPOSE:  # A lease for each agent of a task, so that agents can race.
            target = record.get_attempt(attempt)
            return f"{target.task}/agent-{target.lane + 1}"
        case Step.VALIDATE:
            return f"{record.get_attempt(attempt).id}/{step}"
        case _:
            return f"{task}:{step}" if task else f"{record.goal.id}/{step}"
