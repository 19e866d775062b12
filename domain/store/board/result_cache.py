"""The result cache of check runs, shared by a project's validators and by no other role."""

from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.domain.ferpa.principals import Identity
from purrallel.domain.furrboard.record import Goal
from purrallel.domain.store.board import records
from purrallel.domain.store.tables import result_cache
from purrallel.models.ids import Digest, GoalId
from purrallel.models.result_cache import (
    CACHE_TTL_SECONDS,
    CLAIM_TTL_SECONDS,
    VERDICT_MAX_AGE,
    CachedRun,
    Claim,
    ClaimResponse,
)
from purrallel.models.states import Role

_NOW, _RUNS = sa.func.clock_timestamp(), result_cache.c


async def claim(
    db: AsyncConnection, identity: Identity, name: GoalId, key: Digest, request: Claim
) -> ClaimResponse:
    goal = await _load_goal(db, identity, name)
    locked = _upsert(goal, key).returning(*result_cache.c, _NOW.label("now"))
    row, origin = (await db.execute(locked)).one(), goal.origin.goal if goal.origin else None

    if row.result and row.history in (None, request.history):
        age = (row.now - row.made_at).total_seconds()
        if age < request.max_age or (origin in row.used_by and age < VERDICT_MAX_AGE):
            await db.execute(_upsert(goal, key, used_by=sorted({*row.used_by, goal.id})))
            return ClaimResponse(result=row.result, origin=origin)

    if row.holder not in (None, request.holder) and row.held_until > row.now:
        return ClaimResponse()
    until = row.now + timedelta(seconds=CLAIM_TTL_SECONDS)
    await db.execute(_upsert(goal, key, holder=request.holder, held_until=until))
    return ClaimResponse(is_granted=True)


async def save(
    db: AsyncConnection, identity: Identity, name: GoalId, key: Digest, run: CachedRun
) -> None:
    """Store a result, end its claim, and remove the project's results that have grown too old."""
    goal = await _load_goal(db, identity, name)
    in_project = (_RUNS.engagement == goal.engagement) & (_RUNS.project == goal.project)
    if run.result:
        values = {"result": run.result, "history": run.history, "made_at": _NOW}
        await db.execute(_upsert(goal, key, used_by=[goal.id], **values))
    claimed = sa.update(result_cache).where(in_project).filter_by(key=key, holder=run.holder)
    await db.execute(claimed.values(holder=None, held_until=None))

    is_old = sa.func.greatest(_RUNS.made_at, _RUNS.held_until) < _NOW - timedelta(
        seconds=CACHE_TTL_SECONDS
    )
    old = sa.select(_RUNS.key).where(in_project, is_old).with_for_update(skip_locked=True)
    await db.execute(sa.delete(result_cache).where(in_project, _RUNS.key.in_(old)))


async def _load_goal(db: AsyncConnection, identity: Identity, name: GoalId) -> Goal:
    identity.require_any_role([Role.VALIDATOR], "Reusing runs")
    goal = (await records.load(db, identity, name)).goal
    identity.authorise(goal.project, [Role.VALIDATOR], "Reusing runs")
    return goal


def _upsert(goal: Goal, key: Digest, **values: object) -> sa.Insert:
    """Set these columns of a run's row, which is created if need be, and stays locked."""
    row_key = {"engagement": goal.engagement, "project": goal.project, "key": key}
    new = insert(result_cache).values({"made_at": _NOW, "used_by": [], **row_key, **values})
    return new.on_conflict_do_update(index_elements=list(row_key), set_={"key": key, **values})
