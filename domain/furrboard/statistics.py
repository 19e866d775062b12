"""Computing the statistics from a few facts about each goal."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime

from purrallel.commands import ConfirmEffect, DispatchEffect, SubmitGoal
from purrallel.models.ids import GoalId
from purrallel.models.money import MILLION
from purrallel.models.results.stats import Day, Figures, Stats
from purrallel.models.states import AttemptState, GoalState
from purrallel.models.views import Cost

ROUTINE_COMMANDS = (SubmitGoal.name, DispatchEffect.name, ConfirmEffect.name)
"""The commands that do not count as a person's intervention in a goal."""

_FAILED_BY_AGENT = (AttemptState.REJECTED, AttemptState.FAILED)
_ADOPTED = (AttemptState.ACCEPTED, AttemptState.PLANNED)


@dataclass(frozen=True, slots=True)
class AttemptFacts:
    task: str
    agent: int
    label: str
    state: AttemptState
    is_patch_only: bool
    """Whether it only rebased or reverted work, and ran no agent."""
    validated_at: datetime | None
    spent: int
    unknown: bool
    is_review: bool = False
    """Whether this is only a reviewing agent's spending on the attempt, under its own label."""


@dataclass(frozen=True, slots=True)
class GoalFacts:
    state: GoalState
    created_at: datetime
    is_revision: bool
    interventions: int
    follows: GoalId | None
    """The goal that this one merges or, if `undoes` is set, reverts."""
    undoes: bool
    rolled_back: bool = False
    attempts: list[AttemptFacts] = field(default_factory=list)
    """The attempts that started, in order."""


def compute_stats(facts: Mapping[GoalId, GoalFacts]) -> Stats:
    goals = _merge_follow_ups(facts)
    by_agent, by_day = defaultdict(list), defaultdict(list)
    for goal in goals:
        by_day[goal.created_at.astimezone(UTC).date()].append(goal)
        for label, own in _group_by_agent(goal.attempts).items():
            by_agent[label].append(_filter_for_agent(goal, own))
    return Stats(
        **dict(_compute_figures(goals)),
        by_agent={label: _compute_figures(by_agent[label]) for label in sorted(by_agent)},
        by_day=tuple(_summarize_day(day, by_day[day]) for day in sorted(by_day)),
    )


def _merge_follow_ups(facts: Mapping[GoalId, GoalFacts]) -> list[GoalFacts]:
    """Count each later merge or rollback as part of the goal that it follows."""
    goals = dict(facts)
    for name in sorted(facts, key=lambda name: facts[name].created_at, reverse=True):
        follow_up = goals[name]
        if follow_up.follows and (origin := goals.get(follow_up.follows)):
            undone = follow_up.undoes and follow_up.state is GoalState.DELIVERED
            by_agents = [
                item for item in follow_up.attempts if item.is_review or not item.is_patch_only
            ]
            goals[follow_up.follows] = replace(
                origin,
                interventions=origin.interventions + follow_up.interventions,
                rolled_back=origin.rolled_back or follow_up.rolled_back or undone,
                attempts=origin.attempts + by_agents,
            )
    return [goal for goal in goals.values() if not goal.follows]


def _group_by_agent(attempts: Iterable[AttemptFacts]) -> dict[str, list[AttemptFacts]]:
    """Sort attempts by the agent whose work they are.

    An attempt that runs no agent still names one. It is that agent's only if it rebases the agent's
    own work, and not if it joins a team's work or judges work from elsewhere.
    """
    groups, worked = defaultdict(list), set()
    for attempt in attempts:
        if not (attempt.is_patch_only or attempt.is_review):
            worked.add((attempt.task, attempt.agent))
        if attempt.is_review or (attempt.task, attempt.agent) in worked:
            groups[attempt.label].append(attempt)
    return groups


def _filter_for_agent(goal: GoalFacts, own: list[AttemptFacts]) -> GoalFacts:
    """Return the goal as it went for one agent, whatever became of the other agents."""
    state = goal.state
    if state in (GoalState.DELIVERED, GoalState.FAILED):
        last = {item.task: item.state for item in own if not item.is_review}.values()
        was_adopted = any(item.state in _ADOPTED and not item.is_review for item in own)
        if not (state is GoalState.DELIVERED and was_adopted):
            has_failed = any(item in _FAILED_BY_AGENT for item in last)
            state = GoalState.FAILED if has_failed else GoalState.CANCELLED
    return replace(goal, state=state, attempts=own)


def _compute_figures(goals: Sequence[GoalFacts]) -> Figures:
    delivered = [goal for goal in goals if goal.state is GoalState.DELIVERED]
    failed = sum(goal.state is GoalState.FAILED for goal in goals)
    waits = [wait for wait in map(_measure_time_to_evidence, goals) if wait is not None]
    return Figures(
        goals=len(goals),
        delivered=len(delivered),
        failed=failed,
        cost=_compute_cost(goals),
        time_to_evidence_s=round(statistics.median(waits), 3) if waits else None,
        cost_per_delivery=_compute_cost(goals, divisor=len(delivered)) if delivered else None,
        rework=sum(map(_count_rework, goals)),
        interventions=sum(goal.interventions for goal in goals),
        failure_rate=_compute_rate(failed, failed + len(delivered)),
        rollback_rate=_compute_rate(sum(goal.rolled_back for goal in delivered), len(delivered)),
    )


def _summarize_day(day: date, goals: Sequence[GoalFacts]) -> Day:
    ended = Counter(goal.state for goal in goals if goal.state.ended)
    return Day(
        day=day,
        delivered=ended[GoalState.DELIVERED],
        answered=ended[GoalState.ANSWERED],
        failed=ended[GoalState.FAILED],
        cancelled=ended[GoalState.CANCELLED],
        open=len(goals) - ended.total(),
        cost=_compute_cost(goals),
    )


def _measure_time_to_evidence(goal: GoalFacts) -> float | None:
    first = min(
        (attempt.validated_at for attempt in goal.attempts if attempt.validated_at), default=None
    )
    return (first - goal.created_at).total_seconds() if first else None


def _count_rework(goal: GoalFacts) -> int:
    """Count the tries after each agent's first. Rebases and lost attempts do not count."""
    by_agents = (
        a for a in goal.attempts if not a.is_patch_only and a.state is not AttemptState.LOST
    )
    tries = [(attempt.task, attempt.agent) for attempt in by_agents if not attempt.is_review]
    return len(tries) if goal.is_revision else len(tries) - len(set(tries))


def _compute_cost(goals: Iterable[GoalFacts], divisor: int = 1) -> Cost:
    attempts = [attempt for goal in goals for attempt in goal.attempts]
    return Cost(
        usd=round(sum(attempt.spent for attempt in attempts) / divisor) / MILLION,
        unknown=any(attempt.unknown for attempt in attempts),
    )


def _compute_rate(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole else None
