"""Extending leases by the time for which the board was down, and so could not renew them.

This lets agents carry on when a laptop wakes from sleep. A lease that was ended stays ended.
"""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine

from purrallel.domain.store.tables import leases

_TICK_SECONDS, _MIN_DOWNTIME = 1, 3  # Seconds.


@dataclass
class Downtime:
    engine: AsyncEngine
    _last: float | None = None
    """When the board was last seen running, by the wall clock: others stop during sleep."""
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def record_heartbeat(self) -> None:
        await self.extend_leases()
        self._last = time.time()

    async def extend_leases(self) -> None:
        """If the board has just been down, add that time to the leases that were live before."""
        async with self._lock:
            if self._last is None or (pause := time.time() - self._last) < _MIN_DOWNTIME:
                return
            lost = timedelta(seconds=pause - _TICK_SECONDS)
            was_live = ~leases.c.ended & (leases.c.expires_at > sa.func.clock_timestamp() - lost)
            later = sa.update(leases).where(was_live).values(expires_at=leases.c.expires_at + lost)
            async with self.engine.begin() as db:
                await db.execute(later)
            self._last = time.time()
