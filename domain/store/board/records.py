"""Reading and writing a goal's record, which is spread over a table for each of its parts."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from pydantic import TypeAdapter
from sqlalchemy.dialects.postgresql import aggregate_order_by
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.domain.ferpa.principals import Identity
from purrallel.domain.furrboard.record import Goal, GoalRecord, Lease
from purrallel.domain.store import tables
from purrallel.domain.store.rows import Writer
from purrallel.domain.store.tables import goals
from purrallel.models.errors import BadInput, Code, Refused
from purrallel.models.goals.batches import MAX_BATCH_SIZE
from purrallel.models.ids import EngagementId, GoalId, ProjectId
from purrallel.support.text import format_suggestion, to_one_line

# In the order of their foreign keys.
_PARTS = [tables.metadata.tables[name] for name in GoalRecord.model_fields if name != "goal"]


def _select_rows(table: sa.Table) -> sa.ScalarSelect[Any]:
    order = table.c.get("number", table.primary_key.columns[0])
    rows = sa.func.json_agg(aggregate_order_by(table.table_valued(), order))
    either = sa.func.coalesce(rows, sa.text("'[]'"))
    return sa.select(either).where(table.c.goal == goals.c.id).scalar_subquery()


# One statement, so one snapshot: a reader needs no lock to see a consistent record.
_RECORD = sa.cast(
    sa.func.json_build_object(
        sa.text("'goal'"),
        goals.table_valued(),
        *(
            argument
            for table in _PARTS
            for argument in (sa.text(f"'{table.name}'"), _select_rows(table))
        ),
    ),
    sa.Text,
)
_RECORDS = sa.select(_RECORD).select_from(goals)
# Every command but a renewal writes the goal's row. So only the leases are read at every load.
_VERSION = sa.literal_column("goals.revision || ' ' || goals.xmin", sa.Text)
_ONE = sa.select(
    _VERSION,
    sa.case((sa.bindparam("known", type_=sa.Text) != _VERSION, _RECORD)),
    sa.cast(_select_rows(tables.leases), sa.Text),
).where(goals.c.id == sa.bindparam("id"), goals.c.engagement == sa.bindparam("engagement"))
_LEASES = TypeAdapter(list[Lease])
_MAX_CACHED = 256
_LOCK = (
    sa.select(goals.c.id).where(goals.c.id == sa.bindparam("id")).with_for_update(key_share=True)
)
UNSETTLED = sa.select(tables.effects.c.goal).where(sa.text(tables.UNSETTLED))
_NAMED = _RECORDS.where(goals.c.id == sa.any_(sa.bindparam("names")))
_RUNNING = sa.select(goals.c.id).where(goals.c.ended_at.is_(None))
IS_OPEN = goals.c.id.in_(_RUNNING.union(UNSETTLED))
"""Whether a goal has not ended, or has an effect that is not settled."""
_WRITER = Writer(upserts=[goals, *_PARTS])
_cache: WeakKeyDictionary[object, OrderedDict[GoalId, tuple[str, GoalRecord]]] = WeakKeyDictionary()
"""A cache of recently read records for each database. Callers must not change them."""


async def _read(db: AsyncConnection, engagement: EngagementId, goal: GoalId) -> GoalRecord | None:
    cache = _cache.setdefault(db.sync_engine.pool, OrderedDict())
    known, record = cache.get(goal, ("", None))
    result = await db.execute(_ONE, {"id": goal, "engagement": engagement, "known": known})
    if (row := result.first()) is None:
        return None
    version, changed, leases = row
    if record and not changed:
        return record.model_copy(update={"leases": _LEASES.validate_json(leases)})

    cache[goal] = version, (record := GoalRecord.model_validate_json(changed))
    cache.move_to_end(goal)
    if len(cache) > _MAX_CACHED:
        cache.popitem(last=False)
    return record


async def load(db: AsyncConnection, identity: Identity, goal: GoalId) -> GoalRecord:
    """Load a goal's record. A goal that `identity` may not see is reported as unknown."""
    record = await _read(db, identity.engagement, goal)
    if record and identity.can_see(record.goal.project, goal):
        return record

    recent = sa.select(goals.c.id).where(match_visible(identity)).order_by(goals.c.ended_at.desc())
    names = [] if identity.attempt else list(await db.scalars(recent.limit(500)))
    hint = format_suggestion(goal, names) or " `purrallel status` lists the goals."
    raise Refused(Code.NOT_FOUND, f"There is no goal {to_one_line(goal, 80)}.{hint}")


async def lock(db: AsyncConnection, identity: Identity, goal: GoalId) -> GoalRecord:
    """Load a record that nobody else can change until this transaction ends."""
    # Two statements, since one that waited for the lock would see the other tables as they were.
    await db.execute(_LOCK, {"id": goal})
    return await load(db, identity, goal)


async def find_by_prefix(db: AsyncConnection, identity: Identity, prefix: GoalId) -> GoalId | None:
    """Return the one goal whose id begins with `prefix`. It is an error if there are several."""
    begins = goals.c.id.startswith(prefix, autoescape=True)
    query = (
        sa.select(goals.c.id).where(match_visible(identity), begins).order_by(goals.c.id).limit(6)
    )
    names = list(await db.scalars(query)) if prefix and not identity.attempt else []
    if names[1:]:
        more = " and others" * (len(names) > 5)
        listed = ", ".join(names[:5]) + more
        raise BadInput(f"Several goals begin with {prefix}: {listed}. Type more of the id.")
    return names[0] if names else None


async def list_latest(
    db: AsyncConnection, identity: Identity, limit: int, project: ProjectId | None = None
) -> list[GoalRecord]:
    """Return the open goals, and then those that ended most recently."""
    query = _RECORDS.where(match_visible(identity))
    query = query.where(goals.c.project == project) if project else query
    result = await db.scalars(query.order_by(goals.c.ended_at.desc().nulls_first()).limit(limit))
    return [GoalRecord.model_validate_json(text) for text in result]


async def load_many(db: AsyncConnection, names: Sequence[GoalId]) -> list[GoalRecord]:
    """Return these goals' records, in this order. The caller must check who may see them."""
    result = await db.scalars(_NAMED, {"names": list(names)})
    return sorted(map(GoalRecord.model_validate_json, result), key=lambda r: names.index(r.goal.id))


def match_visible(identity: Identity) -> sa.ColumnElement[bool]:
    condition = goals.c.engagement == identity.engagement
    return (
        condition
        if identity.projects is None
        else condition & goals.c.project.in_(identity.projects)
    )


def _select_merge_queue(goal: Goal) -> sa.Select[GoalId]:
    return (
        sa.select(goals.c.id)
        .filter_by(engagement=goal.engagement, project=goal.project)
        .where(goals.c.queued_at.is_not(None), goals.c.terms["into"].astext == goal.terms.into)
        .order_by(goals.c.queued_at, goals.c.id)
    )


async def get_queue_head(db: AsyncConnection, goal: Goal) -> GoalId | None:
    """Return the goal at the head of the merge queue for `goal`'s target branch."""
    return (await db.scalars(_select_merge_queue(goal).limit(1))).first()


async def lock_behind(db: AsyncConnection, goal: Goal) -> tuple[GoalRecord, ...]:
    """Lock and load the first of the goals that wait behind `goal` in its merge queue."""
    if goal.queued_at is None:
        return ()
    position = sa.tuple_(goals.c.queued_at, goals.c.id)
    behind = (
        _select_merge_queue(goal)
        .where(position > (goal.queued_at, goal.id))
        .limit(2 * MAX_BATCH_SIZE)
    )
    names = list(await db.scalars(behind.with_for_update(key_share=True)))
    return tuple(await load_many(db, names)) if names else ()


async def iter_json(
    db: AsyncConnection, *conditions: sa.ColumnElement[bool]
) -> AsyncIterator[sa.Row[GoalId, ProjectId, str]]:
    """Yield each goal's id, project and record, unparsed, so that a damaged one spoils no other."""
    query = sa.select(goals.c.id, goals.c.project, _RECORD).where(*conditions).order_by(goals.c.id)
    last = ""
    while page := (await db.execute(query.where(goals.c.id > last).limit(200))).all():
        for row in page:
            yield row
        last = page[-1].id


async def list_with_unsettled_effects(db: AsyncConnection, identity: Identity) -> list[GoalRecord]:
    result = await db.scalars(_RECORDS.where(match_visible(identity) & goals.c.id.in_(UNSETTLED)))
    return list(map(GoalRecord.model_validate_json, result))


async def save(db: AsyncConnection, before: GoalRecord | None, after: GoalRecord) -> None:
    """Write the rows in which `after` differs from `before`."""
    old = dict(before) | {"goals": [before.goal]} if before else {}
    new = {table.name: getattr(after, table.name) for table in _PARTS} | {"goals": [after.goal]}
    rows = {
        name: [part.model_dump(mode="json") for part in parts if part not in old.get(name, ())]
        for name, parts in new.items()
    }
    await _WRITER.write(db, rows)
