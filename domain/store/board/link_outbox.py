"""Notices that Purrlink has yet to store. Each is written in its command's transaction."""

import time

import sqlalchemy as sa
import structlog
from pydantic import ValidationError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from purrallel.commands import Command
from purrallel.domain.ferpa.sessions import EPOCH, Revocation
from purrallel.domain.furrboard.link_notices import Notice, build_revocation
from purrallel.domain.store.board.changes import Changes
from purrallel.domain.store.tables import link_outbox
from purrallel.models.errors import Unavailable
from purrallel.models.views import Receipt
from purrallel.support.background import wait_for_event

log = structlog.get_logger()


class UnconfirmedRevocationError(Unavailable):
    """A revocation has committed on the board, and is not yet in Purrlink's log."""


PAGE_SIZE = 100
_NOT_SKIPPED = link_outbox.c.id != sa.all_(sa.bindparam("skip"))
_OLDEST = sa.select(link_outbox).where(_NOT_SKIPPED).order_by(link_outbox.c.id).limit(PAGE_SIZE)
_REMOVE = sa.delete(link_outbox).where(link_outbox.c.id == sa.any_(sa.bindparam("stored")))


async def list_oldest(db: AsyncConnection, skip: tuple[int, ...] = ()) -> list[Notice]:
    """Return the next page of notices. One that cannot be read does not hold up the others."""
    notices = []
    for row in (await db.execute(_OLDEST, {"skip": skip})).all():
        try:
            notices.append(Notice.model_validate(row, from_attributes=True))
        except ValidationError as error:
            log.error("link_notice_unreadable", id=row.id, error=str(error))
            if isinstance(row.news, dict) and "goal" in row.news:  # An event, which only informs.
                await remove(db, [row.id])
            else:  # It may be a revocation, and nobody can tell of what. So end every session.
                reason = "Furrboard could not read a revocation. Connect again."
                payload = Revocation(
                    revision=row.revision, grounds=frozenset({EPOCH}), reason=reason
                )
                notices.append(Notice(id=row.id, engagement=row.engagement, news=payload))
    return notices


async def remove(db: AsyncConnection, stored: list[int]) -> None:
    await db.execute(_REMOVE, {"stored": stored})


async def confirm(
    engine: AsyncEngine, changes: Changes, command: Command, receipt: Receipt, timeout: float
) -> None:
    """If the command was a revocation, wait until that is durable in Purrlink's log."""
    if receipt.revision is None or not build_revocation(command, receipt.revision):
        return
    changes.revoked.set()
    waiting = sa.select(sa.exists().where(link_outbox.c.revision == receipt.revision))
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        change = changes.get_event()
        async with engine.connect() as db:
            if not await db.scalar(waiting):
                return
        await wait_for_event(0.25, change)
    raise UnconfirmedRevocationError(
        "Furrboard has made the change, but Purrlink has not confirmed it, so an open Purrlink "
        "session may last until it does. Run `purrallel doctor`, and then this command again."
    )
