"""Consuming messages exactly once: what was applied is saved together with the applied cursor."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from purrallel.client.link.link import INBOX, Link
from purrallel.models.errors import Unavailable
from purrallel.models.messages import Message, Selection


class Projection(Protocol):
    """Whatever a consumer keeps of its messages."""

    async def cursor(self) -> int:
        """Return the cursor that was last saved, or 0 if there is none."""

    async def apply(self, messages: Sequence[Message], cursor: int) -> None:
        """Save what the messages change, and the cursor: both or neither."""


@dataclass(frozen=True)
class Consumer:
    """Applies messages to a projection, which alone keeps the cursor. So it can be run again after
    any failure, even one in the middle of `apply`, without missing or repeating a message."""

    link: Link
    projection: Projection
    selection: Selection = INBOX

    async def catch_up(self) -> int:
        """Apply all that is durable now, and return the applied cursor."""
        return await self._consume(follow=False)

    async def follow(self) -> None:
        """Apply messages as they come, until cancelled or refused."""
        await self._consume(follow=True)

    async def _consume(self, *, follow: bool) -> int:
        while True:
            applied = await self.projection.cursor()
            async with aclosing(self.link.pages(self.selection, after=applied)) as pages:
                async for page in pages:
                    # The reader may have lost a role or its token since this page was read.
                    if page.messages and (await self.link.standing()).roles != page.reader.roles:
                        break
                    if page.cursor > applied:
                        await self.projection.apply(page.messages, page.cursor)
                        applied = page.cursor
                    if page.caught_up and not follow:
                        return applied


@dataclass(frozen=True)
class Inbox:
    """A projection that keeps the messages themselves, in an SQLite file."""

    path: Path

    async def cursor(self) -> int:
        rows = await self._run_transaction(
            lambda db: db.execute("SELECT * FROM applied").fetchall()
        )
        return int(rows[0][0])

    async def apply(self, messages: Sequence[Message], cursor: int) -> None:
        def save(db: sqlite3.Connection) -> None:
            rows = [(message.position, message.model_dump_json()) for message in messages]
            db.executemany("INSERT OR IGNORE INTO messages VALUES (?, ?)", rows)
            db.execute("UPDATE applied SET cursor = max(cursor, ?)", [cursor])

        await self._run_transaction(save)

    async def messages(self, *, after: int = 0) -> list[Message]:
        query = "SELECT message FROM messages WHERE position > ? ORDER BY position"
        rows = await self._run_transaction(lambda db: db.execute(query, [after]).fetchall())
        return [Message.model_validate_json(message) for (message,) in rows]

    async def _run_transaction[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        def run() -> T:
            self.path.touch(0o600)
            with closing(sqlite3.connect(self.path)) as db, db:
                db.execute("BEGIN IMMEDIATE")
                db.execute("CREATE TABLE IF NOT EXISTS applied AS SELECT 0 AS cursor")
                db.execute(
                    "CREATE TABLE IF NOT EXISTS messages (position INTEGER PRIMARY KEY, message)"
                )
                return work(db)

        try:
            return await asyncio.to_thread(run)
        except (OSError, sqlite3.Error) as error:
            raise Unavailable(
                f"The inbox {self.path} cannot be used ({error}). Check that path."
            ) from None
