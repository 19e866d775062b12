"""Querying the facts that the statistics are computed from."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from purrallel.commands import READERS, SUBMITTERS
from purrallel.domain.furrboard.statistics import (
    ROUTINE_COMMANDS,
    AttemptFacts,
    GoalFacts,
    compute_stats,
)
from purrallel.domain.store.audit import journal
from purrallel.domain.store.board import records
from purrallel.domain.store.queries.reader import Reader
from purrallel.domain.store.tables import attempts, audit_events, charges, goals, reviews
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.results.stats import Stats
from purrallel.models.states import AttemptState, GoalState

UNKNOWN_COST = charges.c.unknown | ((charges.c.reserved > 0) & attempts.c.ended_at.is_not(None))

_INTERVENTIONS = sa.select(sa.func.count()).where(
    audit_events.c.goal == goals.c.id,
    journal.select_field("role").in_(SUBMITTERS),
    journal.select_field("command").not_in(ROUTINE_COMMANDS),
)
_GOALS = sa.select(
    goals.c.id,
    goals.c.state,
    goals.c.created_at,
    goals.c.revises.is_not(None),
    _INTERVENTIONS.scalar_subquery(),
    goals.c.origin["goal"].astext,
    goals.c.origin.contains({"carry": {"undo": True}}).is_(True),
)
_LINEUP = goals.c.terms["agents"].concat(goals.c.terms["agent_cmds"])
_LABEL = _LINEUP.op("->>", return_type=sa.Text)(attempts.c.agent)
_JUDGED = sa.select(reviews.c.at).where(reviews.c.attempt == attempts.c.id, ~reviews.c.by_person)
_SPENT = (
    sa.func.coalesce(sa.func.sum(charges.c.known), 0),
    sa.func.bool_or(charges.c.attempt.is_not(None) & UNKNOWN_COST),
)
_STARTED = (
    sa.select(attempts.c.goal, sa.func.split_part(attempts.c.task, "/", 2), attempts.c.agent)
    .join(goals, goals.c.id == attempts.c.goal)
    .where(attempts.c.started_at.is_not(None))
    .group_by(attempts.c.id, goals.c.id)
    .order_by(attempts.c.number)
)
_OF_ATTEMPT = charges.c.attempt == attempts.c.id
_ATTEMPTS = _STARTED.outerjoin(charges, _OF_ATTEMPT & (charges.c.review == 0)).add_columns(
    _LABEL,
    sa.case((_LABEL.is_(None), goals.c.terms)),  # Only the terms name a Chief or a fallback.
    attempts.c.state,
    sa.func.jsonb_array_length(attempts.c.carries) > 0,
    _JUDGED.scalar_subquery(),
    *_SPENT,
)
_REVIEWS = _STARTED.join(charges, _OF_ATTEMPT & (charges.c.review > 0)).add_columns(
    sa.func.coalesce(goals.c.terms["review_cmd"].astext, goals.c.terms["review"].astext),
    attempts.c.state,
    *_SPENT,
)


async def get_stats(reader: Reader, days: int | None) -> Stats:
    """Return the statistics of the goals of the last `days` days, today included."""
    reader.identity.require_any_role(READERS, "Reading the statistics")
    condition = records.match_visible(reader.identity)
    if days:
        first = datetime.now(UTC).date() - timedelta(days - 1)
        condition &= goals.c.created_at >= datetime.combine(first, time(), UTC)
    one_snapshot = reader.board.engine.execution_options(isolation_level="REPEATABLE READ")
    async with one_snapshot.connect() as db:
        queries = (query.where(condition) for query in (_GOALS, _ATTEMPTS, _REVIEWS))
        rows = [(await db.execute(query)).all() for query in queries]
    return await asyncio.to_thread(_calculate, *rows)


def _calculate(
    goal_rows: Sequence[Any], attempt_rows: Sequence[Any], review_rows: Sequence[Any]
) -> Stats:
    facts = {name: GoalFacts(GoalState(state), *rest) for name, state, *rest in goal_rows}
    for goal, task, agent, label, spec, state, is_patch, judged, spent, unknown in attempt_rows:
        label = label or ResolvedSpec.model_validate(spec).all_agents[agent].label
        outcome = AttemptState(state), is_patch, judged, int(spent), unknown
        facts[goal].attempts.append(AttemptFacts(task, agent, label, *outcome))
    for goal, task, agent, label, state, spent, unknown in review_rows:
        outcome = AttemptState(state), False, None, int(spent), unknown
        facts[goal].attempts.append(AttemptFacts(task, agent, label, *outcome, is_review=True))
    return compute_stats(facts)
