"""Work items in SQL. A work item is a goal with its revisions, merges and rollbacks."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.domain.furrboard.record import GoalRecord
from purrallel.domain.store.board import records
from purrallel.domain.store.tables import goals
from purrallel.models.ids import GoalId
from purrallel.models.states import GoalState

UNDONE = "undone"
"""The state of a work item that was rolled back, or whose pull request was closed."""

ROOT_ID = sa.func.coalesce(goals.c.story, goals.c.id)
"""The first goal of a goal's work item, which may be the goal itself."""

_UNDOES = goals.c.origin.contains({"carry": {"undo": True}}).is_(True)
_PULL_REQUEST = sa.func.coalesce(goals.c.pull_request_state, "")
_LAST_ACTIVE = sa.func.coalesce(goals.c.ended_at, goals.c.created_at)
_SUCCEEDED = goals.c.state.in_([GoalState.DELIVERED, GoalState.ANSWERED]) & ~(
    _UNDOES & (_PULL_REQUEST == "closed")
)
# The same rule as `WorkItem.current`. Only work items with several goals are ranked.
_PRECEDENCE = goals.c.ended_at.is_(None).desc(), _SUCCEEDED.desc(), _LAST_ACTIVE.desc()
_RANKS = (
    sa.select(
        goals.c.id,
        sa.func.row_number().over(partition_by=ROOT_ID, order_by=_PRECEDENCE).label("rank"),
        sa.func.max(_LAST_ACTIVE).over(partition_by=ROOT_ID).label("last_active"),
    )
    .where(goals.c.story.is_not(None) | goals.c.revised_as.is_not(None) | (goals.c.sequels != []))
    .subquery("ranks")
)
_undone = goals.alias("undone")
_REAPPLIES = sa.exists().where(
    _undone.c.id == goals.c.origin["goal"].astext,
    _undone.c.origin.contains({"carry": {"undo": True}}),
)
_HAS_LANDED = (goals.c.terms["merge"].astext == "true") | (_PULL_REQUEST == "merged")

STATE = sa.case(
    (goals.c.state != GoalState.DELIVERED, goals.c.state),
    (_PULL_REQUEST == "closed", UNDONE),
    (~_UNDOES, goals.c.state),
    (_HAS_LANDED & ~_REAPPLIES, UNDONE),
    else_=goals.c.state,
)
"""The state of a work item, in a query built by `select`."""

LAST_ACTIVE = sa.func.coalesce(_RANKS.c.last_active, _LAST_ACTIVE)


def select(*columns: sa.ColumnElement[Any]) -> sa.Select[Any]:
    """Select one row for each work item: that of the goal that determines its state."""
    ranked = goals.outerjoin(_RANKS, _RANKS.c.id == goals.c.id)
    return sa.select(*columns).select_from(ranked).where(sa.func.coalesce(_RANKS.c.rank, 1) == 1)


async def load(db: AsyncConnection, root_ids: Collection[GoalId]) -> list[GoalRecord]:
    """Return the goals of the work items with these `root_ids`, oldest first.

    The caller must authorise access to `root_ids`. A work item never leaves its project.
    """
    members = sa.select(goals.c.id).where(goals.c.id.in_(root_ids) | goals.c.story.in_(root_ids))
    return await records.load_many(db, list(await db.scalars(members.order_by(goals.c.created_at))))
