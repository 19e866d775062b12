"""Ending an attempt or a goal early."""

from datetime import datetime

from purrallel.domain.furrboard.attempts import leases
from purrallel.domain.furrboard.effects import ledger
from purrallel.domain.furrboard.record import Attempt, GoalRecord
from purrallel.domain.furrboard.state_machines import ACTIVE_STATES, move_attempt, move_goal
from purrallel.models.states import AttemptState, GoalState, TaskState

MAX_FAULTS = 5
"""The limit on infrastructure failures of one step."""


def stop_attempt(
    record: GoalRecord, attempt: Attempt, state: AttemptState, now: datetime, reason: str
) -> None:
    """End an attempt and its leases. Its slot stays held until its processes are known gone."""
    move_attempt(attempt, state, now, reason)
    leases.end(record, attempt.id)


def abort_goal(record: GoalRecord, state: GoalState, now: datetime, reason: str) -> None:
    move_goal(record.goal, state, now, reason)
    leases.end(record)
    for attempt in record.attempts:
        if attempt.state in (*ACTIVE_STATES, AttemptState.VALIDATED):
            move_attempt(attempt, AttemptState.CANCELLED, now, reason)
    for task in record.tasks:
        if task.state not in (TaskState.DONE, TaskState.FAILED):
            task.state = TaskState.ABANDONED
    for effect in record.effects:
        if effect.ruling:
            ledger.close_unstarted(effect, f"its goal is {state}", now)
