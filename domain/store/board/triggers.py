"""The goals that triggers have opened: each at most once, and within its source's limits."""

from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.domain.ferpa.principals import Identity
from purrallel.domain.furrboard.projection import to_goal_view
from purrallel.domain.furrboard.record import Goal
from purrallel.domain.store.board import records
from purrallel.domain.store.board.transaction import Transaction
from purrallel.domain.store.tables import TRIGGER_SOURCE, charges, goals
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.triggers import Trigger, TriggeredGoal, TriggerLimits
from purrallel.models.ids import ProjectId
from purrallel.models.money import MILLION
from purrallel.models.states import GoalState
from purrallel.models.views import WatchState

_COST = charges.c.known + charges.c.at_most + charges.c.reserved
_SPENT = (
    sa.select(sa.func.coalesce(sa.func.sum(_COST), 0))
    .where(charges.c.goal == goals.c.id)
    .scalar_subquery()
)
_BUDGET = sa.func.floor(goals.c.terms["budget"].astext.cast(sa.Numeric) * MILLION)
# A goal that only waits for a person's word on its result runs no further agent.
_MAY_SPEND = (goals.c.state == GoalState.RUNNING) | goals.c.chosen.is_(None)
_MONEY = sa.case(
    (goals.c.ended_at < sa.func.now() - timedelta(days=1), 0),
    (goals.c.ended_at.is_(None) & _MAY_SPEND, sa.func.greatest(_BUDGET, _SPENT)),
    else_=_SPENT,
)
_TRIGGERED = sa.select(
    goals.c.id.label("goal"),
    goals.c.state,
    goals.c.trigger,
    _MONEY.cast(sa.BigInteger).label("money"),
).order_by(goals.c.created_at)

_HAS_A_PULL_REQUEST = goals.c.terms["pr"].as_boolean()
_UNSUCCESSFUL = goals.c.state.in_([GoalState.FAILED, GoalState.CANCELLED])
_REOPEN_WINDOW = timedelta(days=30)


async def admit(
    tx: Transaction, goal: Goal, trigger: Trigger | None, pace: TriggerLimits | None
) -> None:
    """Set a new goal's trigger, unless that has a goal already, or `pace` is exceeded."""
    if trigger is None:
        return
    lock = sa.func.hashtextextended(f"source {tx.engagement} {trigger.source}", 0)
    await tx.db.execute(sa.select(sa.func.pg_advisory_xact_lock(lock)))
    others = await _list_by_source(tx.db, trigger.source, goals.c.engagement == tx.engagement)
    if (trigger.subject, trigger.round) in {(e.trigger.subject, e.trigger.round) for e in others}:
        raise Refused(Code.CONFLICT, f"There is a goal for {trigger} already.")
    if pace:
        pace.require_capacity(others, goal.terms.budget)
    goal.trigger = trigger


async def get_watch_state(
    db: AsyncConnection, identity: Identity, project: ProjectId, source: str
) -> WatchState:
    """Return all that `purrallel watch` remembers of a project, whose repository is `source`."""
    in_project = (
        records.match_visible(identity) & (goals.c.project == project) & _HAS_A_PULL_REQUEST
    )
    closes, pull_state = goals.c.terms["closes"], goals.c.pull_request_state
    locations = (closes["repository"], goals.c.terms["github"])
    issue_repo, own_repo = (sa.func.lower(location["repository"].astext) for location in locations)
    issues = sa.select(closes["number"].as_integer()).where(
        in_project, issue_repo == own_repo, ~_UNSUCCESSFUL
    )
    just_closed = (pull_state == "closed") & (goals.c.ended_at > sa.func.now() - _REOPEN_WINDOW)
    latest = sa.select(goals.c.id).where(
        in_project,
        goals.c.submitted_by == identity.account,
        goals.c.revised_as.is_(None),
        goals.c.story.is_not(None) | ~_UNSUCCESSFUL,
        pull_state.is_(None) | just_closed,
    )
    loaded = await records.load_many(
        db, list(await db.scalars(latest.order_by(goals.c.created_at)))
    )
    return WatchState(
        triggered=tuple(await _list_by_source(db, source, records.match_visible(identity))),
        issues=frozenset(await db.scalars(issues)),
        pull_requests=tuple(view for view in map(to_goal_view, loaded) if view.pull_request),
    )


async def _list_by_source(
    db: AsyncConnection, source: str, condition: sa.ColumnElement[bool]
) -> list[TriggeredGoal]:
    result = await db.execute(
        _TRIGGERED.where(condition, sa.literal_column(TRIGGER_SOURCE) == source)
    )
    return [TriggeredGoal.model_validate(dict(row)) for row in result.mappings()]
