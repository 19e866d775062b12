"""Exponential backoff with jitter, for anything that is retried."""

import asyncio
import random
import time
from dataclasses import dataclass, field


@dataclass
class Backoff:
    """Delays that double from `initial_delay` to `max_delay` seconds.

    It gives up once `timeout` seconds have passed since its creation, and `min_tries` have failed.
    """

    first: float
    max_delay: float
    timeout: float = 0
    min_tries: int = 1
    failures: int = 0
    _start_time: float = field(default_factory=time.monotonic)

    def compute_delay(self) -> float:
        """Count a failure. The jitter keeps a restarted server's clients from returning at once."""
        delay = min(self.first * 2.0 ** min(self.failures, 32), self.max_delay)
        self.failures += 1
        return delay * random.uniform(0.5, 1)

    async def wait(self) -> bool:
        """Pause after a failure, and return True; or return False if it is time to give up."""
        await asyncio.sleep(delay := self._compute_delay_or_zero())
        return delay > 0

    def wait_blocking(self) -> bool:
        """Like `wait`, for code that runs in a thread."""
        time.sleep(delay := self._compute_delay_or_zero())
        return delay > 0

    def _compute_delay_or_zero(self) -> float:
        delay = self.compute_delay()
        in_time = time.monotonic() + delay <= self._start_time + self.timeout
        return delay if in_time or self.failures < self.min_tries else 0
