"""An attempt's money with one provider. Each request's worst case is held before it is sent.

All the money here has already been reserved with Furrboard. While money is plentiful, enough is
kept for the next request, which then does not have to wait for the board.
"""

import asyncio
import contextlib
import random
import time
from collections.abc import Awaitable, Callable

from purrallel.models.errors import PurrallelError
from purrallel.models.money import Allowance, Spend
from purrallel.support.background import supervise

Reserve = Callable[[Spend, int, int], Awaitable[Allowance]]
"""Called with what was spent, how much of the reservation to keep, and how much more to get."""

_HEADROOM_REQUESTS = 8  # Reserve ahead while limits allow this many more such requests.
_HOLD_TIMEOUT = 1800
_REPORT_DELAY = 0.1  # So that a request which follows at once does not queue behind the report.


class BudgetExhaustedError(Exception):
    def __init__(self, limit: str, remaining: int, needed: int) -> None:
        self.limit, self.remaining, self.needed = limit, remaining, needed


class Budget:
    def __init__(
        self,
        reserve: Reserve,
        on_change: Callable[[], None],
        on_failure: Callable[[BaseException], None],
    ) -> None:
        self._reserve, self._on_change, self._on_failure = reserve, on_change, on_failure
        self._spend = Spend()
        self._free = self._held = self._open_count = self._last_requested = self._overshoot = 0
        self._latest: Allowance | None = None
        self._request_lock = asyncio.Lock()
        self._settled = asyncio.Event()
        self._report_tasks: set[asyncio.Task[None]] = set()

    @property
    def spend(self) -> Spend:
        """What has been spent, counting each request that is under way at its worst case."""
        at_most, unknown = (
            self._spend.at_most + self._held,
            self._spend.unknown or self._open_count > 0,
        )
        return Spend(known=self._spend.known, at_most=at_most, unknown=unknown)

    async def acquire_hold(self, minimum: int, maximum: int) -> int:
        """Hold `maximum` for a request, or what is available down to `minimum`. Return the amount.

        It waits while most of the money is in other holds, since those will be released.
        """
        minimum, maximum = max(minimum, self._overshoot), max(maximum, self._overshoot)
        self._last_requested, deadline = maximum, time.monotonic() + _HOLD_TIMEOUT
        while self._free < maximum:
            async with self._request_lock:
                allowance = await self._request_allowance(max(maximum - self._free, 0))
                returning = self._held + allowance.held_elsewhere
                if self._free >= min(maximum, max(minimum, returning)):
                    break
                remaining, self._free = self._free, 0
                self._settled.clear()
                if remaining:  # Two that each wait with half of the money would wait for ever.
                    await self._request_allowance(0)
            if remaining + returning < minimum or time.monotonic() > deadline:
                raise BudgetExhaustedError(
                    allowance.limit or "the budget", remaining + returning, minimum
                )
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._settled.wait(), random.uniform(0.5, 1.5))

        amount = min(self._free, maximum)
        self._free -= amount
        self._held += amount
        self._open_count += 1
        self._on_change()
        return amount

    def release_hold(self, held: int, cost: Spend) -> None:
        """Replace a request's hold with its cost."""
        self._held -= held
        self._open_count -= 1
        self._spend = Spend(
            known=self._spend.known + cost.known,
            at_most=self._spend.at_most + cost.at_most,
            unknown=self._spend.unknown or cost.unknown,
        )
        total = cost.known + cost.at_most
        self._free = max(self._free + held - total, 0)
        # A provider that ignores its limits may do so again.
        self._overshoot = max(self._overshoot, total if total > held else 0)
        self._on_change()
        self._settled.set()

        self._report_tasks.add(task := supervise(self._report(), self._on_failure))
        task.add_done_callback(self._report_tasks.discard)

    def close(self) -> None:
        for task in self._report_tasks:
            task.cancel()

    async def _report(self) -> None:
        await asyncio.sleep(_REPORT_DELAY)
        async with self._request_lock:
            remaining = self._latest.left if self._latest else None
            has_headroom = (
                remaining is None or remaining >= _HEADROOM_REQUESTS * self._last_requested
            )
            if not has_headroom:
                self._free = 0
            with contextlib.suppress(PurrallelError):  # The next report has the same totals.
                await self._request_allowance(
                    max(2 * self._last_requested - self._free, 0) if has_headroom else 0
                )

    async def _request_allowance(self, amount: int) -> Allowance:
        self._latest = await self._reserve(self._spend, self._held + self._free, amount)
        self._free += self._latest.granted
        return self._latest
