"""Waking those who wait for a command to commit. They also poll, in case a wake-up is missed."""

import asyncio
import uuid
from weakref import WeakValueDictionary

import asyncpg

from purrallel.models.ids import GoalId
from purrallel.support.background import wait_for_event

_CHANNEL = "furrboard"


class Changes:
    def __init__(self) -> None:
        self._next: WeakValueDictionary[GoalId | None, asyncio.Event] = WeakValueDictionary()
        self._unshared: set[GoalId | None] | None = None
        self.outgoing = asyncio.Event()
        """Set when this process has added to Temporal's outbox."""
        self.revoked = asyncio.Event()
        """Set when Purrlink's outbox has a revocation, which must be sent at once."""

    def get_event(self, goal: GoalId | None = None) -> asyncio.Event:
        """Return an event for the next change to `goal`, or to any. Call it before reading."""
        return self._next.setdefault(goal, asyncio.Event())

    def notify(self, goal: GoalId | None) -> None:
        if self._unshared is not None:
            self._unshared.add(goal)
        self._notify_local(goal)

    async def sync_replicas(self, database: str) -> None:
        """Exchange changes with the other replicas, until the connection to Postgres fails."""
        name, db = uuid.uuid4().hex, await asyncpg.connect(database, timeout=10)

        def on_notification(_db: object, _pid: int, _channel: str, payload: object) -> None:
            sender, _, goal = str(payload).partition(" ")
            if sender != name:
                self._notify_local(GoalId(goal) if goal else None)

        self._unshared = unshared = set[GoalId | None]()
        try:
            await db.add_listener(_CHANNEL, on_notification)
            while True:
                if not unshared:
                    await wait_for_event(10, self.get_event())
                payloads = [f"{name} {unshared.pop() or ''}" for _ in range(len(unshared))]
                await db.execute("SELECT pg_notify($1, unnest($2::text[]))", _CHANNEL, payloads)
        finally:
            self._unshared = None
            db.terminate()

    def _notify_local(self, goal: GoalId | None) -> None:
        for key in (goal, None):
            if event := self._next.pop(key, None):
                event.set()
