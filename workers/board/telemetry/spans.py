"""A goal's trace, from its record and audit events. Spans hold ids, states and numbers only.

Every id is derived from the goal's, so a goal is one trace across workers, retries and restarts.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from purrallel.commands import SUBMITTERS
from purrallel.domain.furrboard.record import GoalRecord
from purrallel.models.states import AttemptState, GoalState, Step
from purrallel.models.views import AuditEvent, Cost, GoalView

Attributes = dict[str, str | float | bool]

_OPENING = ("assign", "take-lease")
_MIDWAY = ("accept", "begin-effect", "record-observation", "keep-pack", "admit-request")
_FAULTS = ("fail-attempt", "report-fault", "report-obstacle", "expire-leases", *_OPENING)
_UNSUCCESSFUL = (AttemptState.FAILED, AttemptState.REJECTED, AttemptState.LOST)


@dataclass(frozen=True)
class Span:
    name: str
    key: str
    parent: str | None
    start: datetime
    end: datetime
    attributes: Attributes
    failed: bool = False


def derive_id(key: str, size: int) -> int:
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:size])


def iter_ended_spans(
    record: GoalRecord, goal: GoalView, events: Sequence[AuditEvent]
) -> Iterator[Span]:
    ids: Attributes = {"purrallel.goal": goal.goal, "purrallel.project": goal.project}
    if goal.ended_at:
        values = {"purrallel.risk": goal.risk, "purrallel.evidence": goal.evidence}
        facts = _build_attributes(goal.state, goal.cost) | {
            k: v.value for k, v in values.items() if v
        }
        failed = goal.state is GoalState.FAILED
        yield Span("goal", goal.goal, None, goal.created_at, goal.ended_at, ids | facts, failed)

    for stored, attempt in zip(record.attempts, goal.attempts, strict=True):
        if attempt.ended_at:
            facts = _build_attributes(attempt.state, attempt.cost) | {
                "purrallel.attempt": attempt.id,
                "purrallel.agent": record.get_agent(stored).public_name,
            }
            times, failed = (stored.queued_at, attempt.ended_at), attempt.state in _UNSUCCESSFUL
            yield Span("attempt", attempt.id, goal.goal, *times, ids | facts, failed)

    for index, event in enumerate(events):
        key, attempt_id = str(event.position), event.arguments.get("attempt")
        about = ids | ({"purrallel.attempt": attempt_id} if attempt_id else {})
        if event.role in SUBMITTERS:
            yield Span(event.command, key, goal.goal, event.at, event.at, about)
        elif event.command in _OPENING and (
            last := _find_closing_event(event, events[index + 1 :], goal)
        ):
            facts = about | {"purrallel.ended_by": last.command}
            parent, failed = attempt_id or goal.goal, last.command in _FAULTS
            yield Span(_get_lease_key(event)[0], key, parent, event.at, last.at, facts, failed)


def _build_attributes(state: GoalState | AttemptState, cost: Cost) -> Attributes:
    return {
        "purrallel.state": state.value,
        "purrallel.cost.usd": cost.usd,
        "purrallel.cost.unknown": cost.unknown,
    }


def _get_lease_key(event: AuditEvent) -> tuple[str, str | None]:
    """Return the step that an event's lease is for, and its attempt, effect or task."""
    named = event.arguments.get("grant", event.arguments)
    return named.get("step", Step.PROPOSE.value), next(
        filter(None, map(named.get, ("attempt", "effect", "task"))), None
    )


def _find_closing_event(
    opening: AuditEvent, later: Sequence[AuditEvent], goal: GoalView
) -> AuditEvent | None:
    """Find the event that ended a step: its report, a takeover, or its attempt's or goal's end."""
    _, subject = lease = _get_lease_key(opening)
    owner = goal.get_attempt(subject) or (None if subject else goal)
    for event in later:
        reports = "grant" in event.arguments and event.command not in _MIDWAY
        if (reports or event.command in _OPENING) and _get_lease_key(event) == lease:
            return event
        if owner and event.at == owner.ended_at:
            return event
    return None
