"""The limits that reservations are taken against, and how much of each is in use."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.commands import SetLimit
from purrallel.domain.furrboard.record import Goal
from purrallel.domain.store.board import outbox
from purrallel.domain.store.board.transaction import Transaction
from purrallel.domain.store.tables import charges, goals, limits, reservations
from purrallel.models.ids import EngagementId
from purrallel.models.money import to_micros
from purrallel.models.views import Limit

DEFAULT_SLOTS = {"engagement": 16, "project": 8}


def _match_limit(table: sa.Table, of_provider: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    within = sa.case(
        {"project": table.c.project == limits.c.name, "provider": of_provider},
        value=limits.c.scope,
        else_=sa.true(),
    )
    return (table.c.engagement == limits.c.engagement) & within


def _select_total(amount: sa.ColumnElement[Any]) -> sa.ScalarSelect[Any]:
    total = sa.cast(sa.func.coalesce(sa.func.sum(amount), 0), sa.BigInteger)
    within = _match_limit(charges, charges.c.provider == limits.c.name)
    return sa.select(total).where(within).scalar_subquery()


_HELD = (
    sa.select(sa.func.count())
    .where(_match_limit(reservations, reservations.c.providers.has_key(limits.c.name)))
    .where(reservations.c.released_at.is_(None))
    .scalar_subquery()
)
_TOTALS = {"spent": charges.c.known + charges.c.at_most, "reserved": charges.c.reserved}
_OF_ENGAGEMENT = limits.c.engagement == sa.bindparam("engagement")
_ORDER = (limits.c.scope, limits.c.name)
_OF_PROJECT = _OF_ENGAGEMENT & (
    (limits.c.scope != "project") | (limits.c.name == sa.bindparam("project"))
)

_LOCK = sa.select(limits.c.name).where(_OF_PROJECT).order_by(*_ORDER).with_for_update()
# Adding up what was ever spent is the slow part, and admission needs it only under a money limit.
_IF_LIMITED = (
    sa.case((limits.c.money.is_(None), 0), else_=_select_total(amount)).label(name)
    for name, amount in _TOTALS.items()
)
_SLOTS = sa.select(limits, _HELD.label("held")).order_by(*_ORDER)
_APPLYING = _SLOTS.add_columns(*_IF_LIMITED).where(_OF_PROJECT)
_ALL = _SLOTS.add_columns(*(_select_total(amount).label(name) for name, amount in _TOTALS.items()))


async def add_default(db: AsyncConnection, engagement: EngagementId, scope: str, name: str) -> None:
    row = {"engagement": engagement, "scope": scope, "name": name, "slots": DEFAULT_SLOTS[scope]}
    await db.execute(insert(limits).values(row).on_conflict_do_nothing())


async def get_for_goal(db: AsyncConnection, goal: Goal) -> tuple[Limit, ...]:
    """Return the limits of the goal's engagement and project, and those of every provider."""
    rows = await db.execute(_APPLYING, {"engagement": goal.engagement, "project": goal.project})
    return tuple(Limit.model_validate(dict(row)) for row in rows.mappings())


async def lock(db: AsyncConnection, goal: Goal) -> tuple[Limit, ...]:
    """Lock and return the goal's limits, with the budget that it shares with its batch, if any."""
    # A statement of its own: one that waits for a lock would count the rows as they were before.
    await db.execute(_LOCK, {"engagement": goal.engagement, "project": goal.project})
    current, budget = await get_for_goal(db, goal), goal.terms.scope.volume.budget
    if goal.terms.batch is None or budget is None:
        return current
    totals = (
        sa.select(*map(sa.func.sum, _TOTALS.values()))
        .filter_by(engagement=goal.engagement, project=goal.project)
        .join(goals, goals.c.id == charges.c.goal)
        .where(goals.c.terms["batch"].astext == goal.terms.batch)
    )
    spent, reserved = (int(total or 0) for total in (await db.execute(totals)).one())
    return (*current, Limit(scope="batch", name="", money=budget, spent=spent, reserved=reserved))


async def list_limits(db: AsyncConnection, engagement: EngagementId) -> list[Limit]:
    rows = await db.execute(_ALL.where(_OF_ENGAGEMENT), {"engagement": engagement})
    return [Limit.model_validate(dict(row)) for row in rows.mappings()]


async def set_limit(tx: Transaction, command: SetLimit) -> None:
    scope = "project" if command.project else "provider" if command.provider else "engagement"
    key = {"engagement": tx.engagement, "scope": scope}
    key["name"] = command.project or command.provider or tx.engagement
    money = None if command.budget is None else to_micros(command.budget)
    given = {"slots": command.slots, "money": money, "write_off": command.write_off}
    values: dict[str, object] = {name: value for name, value in given.items() if value is not None}
    values |= dict.fromkeys(name.replace("budget", "money") for name in command.remove)
    statement = insert(limits).values(key | values)
    await tx.db.execute(statement.on_conflict_do_update(constraint=limits.primary_key, set_=values))
    await tx.add_to_outbox(
        wake=await outbox.list_oldest_queued(tx.db, tx.engagement, per_project=100)
    )
