"""The allowed state transitions of a goal and an attempt. Every transition is checked."""

from collections.abc import Mapping
from datetime import datetime

from purrallel.domain.furrboard.record import Attempt, Goal
from purrallel.models.errors import Code, Refused
from purrallel.models.states import AttemptState as A
from purrallel.models.states import GoalState as G

GOAL_TRANSITIONS: Mapping[G, tuple[G, ...]] = {
    G.RUNNING: (G.AWAITING_APPROVAL, G.BLOCKED, G.DELIVERED, G.ANSWERED, G.FAILED, G.CANCELLED),
    G.AWAITING_APPROVAL: (G.RUNNING, G.CANCELLED),
    G.BLOCKED: (G.RUNNING, G.CANCELLED),
}

ATTEMPT_TRANSITIONS: Mapping[A, tuple[A, ...]] = {
    A.QUEUED: (A.RUNNING, A.HANDED_OFF, A.SUPERSEDED, A.CANCELLED),
    A.RUNNING: (
        A.IN_REVIEW,
        A.PLANNED,
        A.ANSWERED,
        A.FAILED,
        A.LOST,
        A.HANDED_OFF,
        A.SUPERSEDED,
        A.CANCELLED,
    ),
    A.IN_REVIEW: (A.VALIDATED, A.REJECTED, A.LOST, A.SUPERSEDED, A.CANCELLED),
    A.VALIDATED: (A.ACCEPTED, A.REJECTED, A.SUPERSEDED, A.CANCELLED),
    A.ACCEPTED: (A.VALIDATED,),  # Only when its merge can no longer happen.
}

ACTIVE_STATES = (A.QUEUED, A.RUNNING, A.IN_REVIEW)


def move_goal(goal: Goal, state: G, now: datetime, reason: str | None = None) -> None:
    if state not in GOAL_TRANSITIONS.get(goal.state, ()):
        raise build_state_error(goal)
    goal.state, goal.reason = state, reason
    if state not in GOAL_TRANSITIONS:
        goal.ended_at = now


def move_attempt(attempt: Attempt, state: A, now: datetime, reason: str | None = None) -> None:
    if state not in ATTEMPT_TRANSITIONS.get(attempt.state, ()):
        raise build_state_error(attempt)
    attempt.state, attempt.reason = state, reason
    if state not in ACTIVE_STATES:
        attempt.ended_at = attempt.ended_at or now


def format_state(state: A | G) -> str:
    return state.replace("_", " ")


def build_state_error(subject: Goal | Attempt, suffix: str = "so nothing was changed.") -> Refused:
    return Refused(Code.WRONG_STATE, f"{subject.id} is {format_state(subject.state)}, {suffix}")
