"""Writing and reading what an operation leaves behind: its receipt, and its audit event."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.audit import with_hash
from purrallel.commands import Command, ReserveMoney
from purrallel.domain.ferpa.principals import Identity, Principal
from purrallel.domain.furrboard.link_notices import Change, iter_notifications
from purrallel.domain.store.rows import Rows, Writer
from purrallel.domain.store.tables import audit_events, engagements, link_outbox, receipts
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import EngagementId, GoalId
from purrallel.models.views import AuditEvent, Receipt
from purrallel.support.model import hash_canonical_json
from purrallel.support.redaction import redact

# Programs' output and the submitter's variables may hold secrets, so only a hash is logged.
_REDACTED = {"output", "variables", "hidden_checks", "hidden_files", "hidden_programs", "samples"}
_REDACTED |= {"sightings", "confirmed_by", "message"}

_CLAIM = sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(sa.bindparam("key"), 0)))
_RECEIPT = sa.select(receipts).where(*(e == sa.bindparam(e.name) for e in receipts.primary_key))
_HEAD = (
    sa.select(engagements)
    .where(engagements.c.id == sa.bindparam("id"))
    .with_for_update(key_share=True)
)
_WRITER = Writer(inserts=[audit_events, receipts, link_outbox], upserts=[engagements])


async def find(
    db: AsyncConnection, identity: Identity, operation: str, command: Command | None = None
) -> Receipt | None:
    """Return the operation's receipt. With `command`, refuse if the id was used for another."""
    key = {"engagement": identity.engagement, "account": identity.account, "operation": operation}
    row = (await db.execute(_RECEIPT, key)).first()
    if row and command and row.request != _hash_request(command):
        raise Refused(
            Code.CONFLICT,
            f"The operation {operation} was already used with other arguments. Use a new id.",
        )
    return Receipt.model_validate(row.receipt) if row else None


async def claim(
    db: AsyncConnection, identity: Identity, operation: str, command: Command
) -> Receipt | None:
    """Wait for anyone else who is running this operation, and return its receipt if it has one.

    Each account has its own operation ids, so that none can take or read another's.
    """
    await db.execute(_CLAIM, {"key": f"{identity.engagement} {identity.account} {operation}"})
    return await find(db, identity, operation, command)


async def write(
    db: AsyncConnection,
    principal: Principal,
    command: Command,
    receipt: Receipt,
    changes: list[Change],
) -> Receipt:
    """Store the receipt, and return it with its position in the audit log.

    Purrlink's notices are written under the same lock, so that they commit in the log's order.
    """
    last = (await db.execute(_HEAD, {"id": principal.engagement})).one()
    event = with_hash(
        AuditEvent(
            position=last.revision + 1,
            at=receipt.at,
            account=principal.account,
            role=principal.role,
            operation=receipt.operation,
            command=command.name,
            goal=receipt.goal,
            arguments={
                key: _redact_value(key, value)
                for key, value in command.model_dump(mode="json").items()
            },
            previous=last.audit_head,
            hash="",
        )
    )
    receipt = receipt.model_copy(update={"revision": event.position})

    common = {"engagement": principal.engagement, "revision": event.position}
    logged = {
        "position": event.position,
        "goal": event.goal,
        "event": event.model_dump(mode="json"),
    }
    stored = {"account": receipt.account, "operation": receipt.operation}
    stored |= {"request": _hash_request(command)}
    notices = iter_notifications(command, event.position, changes)
    rows: Rows = {
        "engagements": [{**common, "id": principal.engagement, "audit_head": event.hash}],
        "audit_events": [{**common, **logged}],
        "receipts": [{**common, **stored, "receipt": receipt.model_dump(mode="json")}],
        "link_outbox": [{**common, "news": item.model_dump(mode="json")} for item in notices],
    }
    await _WRITER.write(db, rows)
    return receipt


def select_field(name: str) -> sa.ColumnElement[str]:
    return audit_events.c.event.op("->>", return_type=sa.Text)(name)


GOAL_EVENTS = (
    sa.select(audit_events.c.event)
    .where(select_field("command") != ReserveMoney.name)
    .order_by(audit_events.c.position)
)
"""The events that tell what happened to a goal: all but the gateway's reservations of money."""


async def get_head(db: AsyncConnection, engagement: EngagementId) -> int:
    """Return the position of the latest event."""
    return int(await db.scalar(sa.select(engagements.c.revision).filter_by(id=engagement)) or 0)


async def list_goal_events(db: AsyncConnection, goal: GoalId) -> list[AuditEvent]:
    return await _read(db, GOAL_EVENTS.where(audit_events.c.goal == goal))


async def list_events(
    db: AsyncConnection, engagement: EngagementId, after: int, goal: GoalId | None = None
) -> list[AuditEvent]:
    """Return a page of the events after a position, oldest first."""
    page = _select_events(engagement, goal).where(audit_events.c.position > after)
    return await _read(db, page.order_by(audit_events.c.position).limit(500))


async def list_latest(
    db: AsyncConnection,
    engagement: EngagementId,
    limit: int,
    before: int | None,
    goal: str,
    by: str,
) -> list[AuditEvent]:
    """Return the last events before a position, newest first. `by` names an account."""
    page = _select_events(engagement, goal).where(
        audit_events.c.position < before if before else sa.true()
    )
    page = page.where(select_field("account") == by) if by else page
    return await _read(db, page.order_by(audit_events.c.position.desc()).limit(limit))


def _select_events(engagement: EngagementId, goal: str | None) -> sa.Select[Any]:
    query = sa.select(audit_events.c.event).filter_by(engagement=engagement)
    return query.filter_by(goal=goal) if goal else query


async def _read(db: AsyncConnection, query: sa.Select[Any]) -> list[AuditEvent]:
    return list(map(AuditEvent.model_validate, await db.scalars(query)))


def _hash_request(command: Command) -> str:
    # Defaults are left out, so that a field added in a later release changes no old request.
    arguments = command.model_dump(mode="json", exclude_defaults=True)
    return hash_canonical_json([command.name, arguments])


def _redact_value(key: str, value: object) -> object:
    if key in _REDACTED and value:
        return {"sha256": hash_canonical_json(value)}
    if isinstance(value, dict):
        return {name: _redact_value(name, inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_redact_value(key, inner) for inner in value]
    return redact(value) if isinstance(value, str) else value
