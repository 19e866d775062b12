"""Processing a batch so that one failing item never blocks the others."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import structlog

from purrallel.support.backoff import Backoff

log = structlog.get_logger()


MIN_RETRY_DELAY, MAX_RETRY_DELAY = 0.5, 30.0  # Seconds.


class Failure(NamedTuple):
    error: Exception
    backoff: Backoff
    retry_at: float


@dataclass
class Batch[K: Hashable]:
    """Keep one across the rounds of a loop: it remembers which items failed, and when."""

    name: str
    """What the log calls this work."""
    concurrency: int = 4
    failures: dict[K, Failure] = field(default_factory=dict)

    def get_paused(self) -> set[K]:
        """Return the items that failed too recently to be tried again."""
        return {item for item, last in self.failures.items() if time.monotonic() < last.retry_at}

    async def run[T](self, items: Iterable[K], work: Callable[[K], Awaitable[T]]) -> dict[K, T]:
        """Do `work` for each item that is not paused, and return the results of those that succeed.

        An item that fails is logged and paused, each time for twice as long, up to a limit.
        """
        results: dict[K, T] = {}
        paused, slots = self.get_paused(), asyncio.Semaphore(self.concurrency)

        async def try_one(item: K) -> None:
            async with slots:
                try:
                    results[item] = await work(item)
                    self.failures.pop(item, None)
                except Exception as error:
                    self._pause(item, error)

        due = [item for item in items if item not in paused]
        await asyncio.gather(*map(try_one, sorted(due, key=self.failures.__contains__)))
        stale = time.monotonic() - 10 * MAX_RETRY_DELAY  # By then, the item has left the batch.
        self.failures = {k: last for k, last in self.failures.items() if last.retry_at > stale}
        return results

    def _pause(self, item: K, error: Exception) -> None:
        last = self.failures.get(item)
        backoff = last.backoff if last else Backoff(MIN_RETRY_DELAY, MAX_RETRY_DELAY)
        self.failures[item] = Failure(error, backoff, time.monotonic() + backoff.compute_delay())
        log.warning("item_failed", work=self.name, item=str(item), error=repr(error))
