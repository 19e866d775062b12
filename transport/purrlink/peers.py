"""The other nodes: telling them that the log has grown, and sharing who is present.

A notification only cuts the delay: each node also polls the log's counters every second.
"""

import asyncio
import uuid
from collections.abc import Callable

import asyncpg
from pydantic import TypeAdapter

from purrallel.models.ids import EngagementId, ProjectId
from purrallel.support.background import wait_for_event

Roster = dict[EngagementId, dict[str, ProjectId | None]]
"""The accounts and attempts that have a session, each attempt with its project."""

_ROSTER = TypeAdapter(Roster)
_CHANNEL = "purrlink"
_EXCHANGE = """
WITH mine AS (
    INSERT INTO nodes VALUES ($1, now(), $2)
    ON CONFLICT (id) DO UPDATE SET seen_at = now(), present = $2
), silent AS (
    DELETE FROM nodes WHERE id IN (
        SELECT id FROM nodes WHERE id <> $1 AND seen_at < now() - interval '1 minute'
        FOR UPDATE SKIP LOCKED
    )
)
SELECT present FROM nodes WHERE id <> $1 AND seen_at > now() - interval '5 seconds' ORDER BY id
"""


class Peers:
    def __init__(self, url: str, pool: asyncpg.Pool) -> None:
        self.rosters: list[Roster] = []
        """The roster of each other node."""
        self.log_appended = asyncio.Event()
        """Set when another node has written to the log."""
        self._url, self._pool, self._id = url, pool, uuid.uuid4().hex
        self._to_announce, self._to_exchange = asyncio.Event(), asyncio.Event()
        self._shared: Roster | None = None

    def on_commit(self) -> None:
        if self.rosters:
            self._to_announce.set()

    def on_presence_change(self) -> None:
        self._to_exchange.set()

    async def publish_commits(self) -> None:
        """Notify the others after a commit. Inside it, NOTIFY's global lock would span an fsync."""
        await self._to_announce.wait()
        self._to_announce.clear()
        await self._notify("log")

    async def listen(self) -> None:
        """Receive the other nodes' notifications, until the connection is lost."""
        lost = asyncio.Event()
        db = await asyncpg.connect(self._url, timeout=10)
        try:
            db.add_termination_listener(lambda _: lost.set())
            await db.add_listener(_CHANNEL, self._on_notification)
            await lost.wait()
        finally:
            db.terminate()

    async def sync_rosters(self, roster: Callable[[], Roster]) -> bool:
        """Swap rosters with the others, within a second. Returns whether one may have changed."""
        if self._shared is not None:
            await wait_for_event(1, self._to_exchange)
        prompted, remote, local = self._to_exchange.is_set(), self.rosters, roster()
        self._to_exchange.clear()
        rows = await self._pool.fetch(_EXCHANGE, self._id, _ROSTER.dump_json(local))
        self.rosters = [_ROSTER.validate_json(present) for (present,) in rows]
        if changed := local != self._shared:
            await self._notify("presence")
            self._shared = local
        return prompted or changed or remote != self.rosters

    async def remove_node(self) -> None:
        await self._pool.execute("DELETE FROM nodes WHERE id = $1", self._id)
        await self._notify("presence")

    async def _notify(self, topic: str) -> None:
        await self._pool.execute("SELECT pg_notify($1, $2)", _CHANNEL, f"{self._id} {topic}")

    def _on_notification(self, _db: object, _pid: int, _channel: str, payload: object) -> None:
        node, _, topic = str(payload).partition(" ")
        if node != self._id:
            (self.log_appended if topic == "log" else self._to_exchange).set()
