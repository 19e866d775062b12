"""Supervised background tasks, and waiting for an event with a timeout."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from typing import Any


def supervise[T](
    work: Coroutine[Any, Any, T], on_failure: Callable[[BaseException], object]
) -> asyncio.Task[T]:
    """Start `work`. If it raises, log that and call `on_failure`, which must stop its owner."""

    def report(task: asyncio.Task[T]) -> None:
        if not task.cancelled() and (error := task.exception()):
            logging.getLogger(__name__).error("background_task_failed", exc_info=error)
            on_failure(error)

    task = asyncio.create_task(work)
    task.add_done_callback(report)
    return task


async def wait_for_event(seconds: float, event: asyncio.Event) -> None:
    """Wait for `event`, but no longer than `seconds`."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
