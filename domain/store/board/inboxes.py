"""The messages that each attempt has saved, in the transaction that moved its cursor."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.commands import ApplyMessage
from purrallel.domain.store.board.transaction import Transaction
from purrallel.domain.store.tables import applied_messages
from purrallel.models.goals.teamwork import AppliedMessage
from purrallel.models.ids import AttemptId


async def save(tx: Transaction, command: ApplyMessage) -> None:
    saved = AppliedMessage(**dict(command.message), applied_at=tx.context.now)
    row = {"attempt": tx.identity.account, "goal": command.goal, "position": saved.position}
    added = insert(applied_messages).values(**row, message=saved.model_dump(mode="json"))
    await tx.db.execute(added.on_conflict_do_nothing())


async def list_applied(db: AsyncConnection, attempt: AttemptId) -> list[AppliedMessage]:
    query = sa.select(applied_messages.c.message).filter_by(attempt=attempt).order_by("position")
    return [AppliedMessage.model_validate(message) for message in await db.scalars(query)]
