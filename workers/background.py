"""What the long-running processes have in common: background work, and stopping on a signal."""

import asyncio
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

import structlog

from purrallel.support.background import supervise

log = structlog.get_logger()


@asynccontextmanager
async def run_in_background(*work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run `work` for as long as the block lasts. If any of it dies, the block is cancelled."""
    owner = asyncio.current_task()
    assert owner is not None
    tasks = [supervise(coroutine, lambda _error: owner.cancel()) for coroutine in work]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def run_periodically(work: Callable[[], Awaitable[object]], pause: float) -> None:
    """Call `work` for ever, with `pause` seconds between rounds. A round that fails is logged."""
    while True:
        try:
            await work()
        except (Exception, asyncio.CancelledError) as error:
            # Something that `work` awaited may have been cancelled, without this task being so.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            name = getattr(work, "func", work).__qualname__
            log.warning("round_failed", work=name, error=repr(error))
            await asyncio.sleep(1)
        await asyncio.sleep(pause)


def install_exit_handlers() -> None:
    """Make the first signal to stop raise `SystemExit`, so that temporary files are removed."""
    signals = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)

    def raise_exit(number: int, _frame: object) -> None:
        for signal_number in signals:
            signal.signal(signal_number, signal.SIG_IGN)
        raise SystemExit(128 + number)

    for signal_number in signals:
        signal.signal(signal_number, raise_exit)


async def wait_for_shutdown() -> None:
    """Wait for SIGTERM or SIGINT."""
    requested = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, requested.set)
    await requested.wait()
