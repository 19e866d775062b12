"""Passing an attempt's work to another agent. The old lease, token and reservation end."""

from datetime import datetime, timedelta

from purrallel.commands import HandOff
from purrallel.domain.furrboard.goals.termination import stop_attempt
from purrallel.domain.furrboard.record import Attempt, Context, GoalRecord
from purrallel.domain.furrboard.state_machines import build_state_error
from purrallel.models.agents import Agent
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.spec import MAX_AGENT_COUNT
from purrallel.models.snapshots import Snapshot
from purrallel.models.states import AttemptState
from purrallel.support.text import to_one_line

_PARTIAL_WORK_TIMEOUT = timedelta(seconds=30)


def transfer_attempt(record: GoalRecord, command: HandOff, context: Context) -> None:
    attempt = record.get_attempt(command.attempt)
    if attempt.carries or attempt.state not in (AttemptState.QUEUED, AttemptState.RUNNING):
        hint = "To carry on from a goal that has stopped, use `purrallel revise`."
        raise build_state_error(attempt, f"with no agent at work. {hint}")
    successor = (
        _resolve_agent_index(record, command.to)
        if command.to
        else find_next_fallback(record, attempt)
    )
    if successor is None:
        raise Refused(Code.NO_HEIR, "The goal has no fallback left. Name an agent with --to.")
    reason = ": ".join(filter(None, [f"{context.principal.account} handed it off", command.note]))
    stop_attempt(record, attempt, AttemptState.HANDED_OFF, context.now, reason)
    attempt.heir = successor


def find_next_fallback(record: GoalRecord, attempt: Attempt) -> int | None:
    spec = record.goal.terms
    attempts = record.list_attempts(record.task(attempt.task))
    used = {other.agent for other in attempts if other.lane == attempt.lane}
    first = len(spec.primary_agents) + bool(spec.chief or spec.has_tester)
    return next((index for index in range(first, len(spec.all_agents)) if index not in used), None)


def set_start_snapshot(record: GoalRecord, attempt: Attempt, now: datetime) -> None:
    """Choose the work that an attempt starts from, at the moment when it is assigned."""
    revises = record.goal.revises
    attempt.start = revises.work if revises else None
    if attempt.continues is None:
        return

    earlier = record.get_attempt(attempt.continues)
    if _is_partial_work_expected(record, earlier, now):
        raise Refused(Code.NOT_YET, f"waiting for the work of {earlier.id}")
    attempt.start = _find_latest_work(record, earlier) or attempt.start


def _is_partial_work_expected(record: GoalRecord, attempt: Attempt, now: datetime) -> bool:
    """Whether a responsive worker is still storing the work of `attempt`, which has ended."""
    reservation, ended_at = record.find_reservation(attempt.id), attempt.ended_at
    if reservation is None or reservation.released_at or ended_at is None:
        return False
    leases = (lease for lease in record.leases if lease.attempt == attempt.id)
    is_responsive = any(ended_at < lease.expires_at for lease in leases)
    return (is_responsive or attempt.heir is not None) and now < ended_at + _PARTIAL_WORK_TIMEOUT


def _find_latest_work(record: GoalRecord, attempt: Attempt) -> Snapshot | None:
    """Return the work of `attempt`, or else of its predecessors, whose partial work may have been
    stored after `attempt` started."""
    candidate = record.find_candidate(attempt.id)
    work = candidate.work if candidate else attempt.salvage
    if work is None and attempt.continues:
        work = _find_latest_work(record, record.get_attempt(attempt.continues))
    return work or attempt.start


def _resolve_agent_index(record: GoalRecord, label: str) -> int:
    """Return the index of the agent with this name, adding it as a fallback if it is new."""
    goal, labels = record.goal, [agent.label for agent in record.goal.terms.all_agents]
    if label in labels:
        return labels.index(label)
    try:
        provider = Agent.from_name(label).providers[0]
    except ValueError as error:
        message = str(error).removesuffix(" For a command, use --agent-cmd")
        raise Refused(Code.NO_HEIR, f"The attempt cannot be handed off: {message}") from None
    if provider not in goal.terms.providers:
        raise Refused(
            Code.NO_HEIR,
            f"{goal.id} has no key for {provider}, which {to_one_line(label, 80)} needs.",
        )
    if len(goal.terms.fallbacks) >= MAX_AGENT_COUNT:
        raise Refused(
            Code.TOO_MANY, f"A goal's limit of {MAX_AGENT_COUNT} fallbacks has been reached."
        )
    goal.terms = goal.terms.model_copy(update={"fallbacks": (*goal.terms.fallbacks, label)})
    return len(labels)
