"""Sends a session the messages that it reads: live while it keeps up, and otherwise from the log.
A slow reader never makes anyone else wait."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

import structlog

from purrallel.client.link.frames import CaughtUp, encode
from purrallel.domain import postgres
from purrallel.models.errors import Code, Refused
from purrallel.support.background import supervise
from purrallel.transport.purrlink.entries import encode_frame
from purrallel.transport.purrlink.feed import Feed

QUEUE_SIZE = 256
STALL_TIMEOUT = 5
"""A session is closed once its full queue has not moved for this many seconds."""
_CURSOR_INTERVAL = 10

log = structlog.get_logger()


class Reader:
    """`send` may call `pause`. `fail` is called with the reason when reading cannot continue."""

    def __init__(
        self,
        feed: Feed,
        topics: frozenset[str],
        after: int,
        send: Callable[[bytes], None],
        fail: Callable[[Refused], None],
    ) -> None:
        self.topics = topics
        self._feed, self._send, self._fail = feed, send, fail
        self._cursor = after
        """Everything for this reader up to here has been sent or queued."""
        self._queue: deque[bytes] = deque()
        self._paused = False
        self._resumed = asyncio.Event()
        self._full_since: float | None = None
        self._sent_cursor, self._sent_at = -1, time.monotonic()
        self._replay_task: asyncio.Task[None] | None = None
        self._start_replay()

    def deliver(self, position: int, frame: bytes) -> None:
        if position <= self._cursor:  # It was meant for two of this reader's topics.
            return
        if not self._paused:
            self._cursor = position
            self._send(frame)
        elif len(self._queue) < QUEUE_SIZE:
            self._cursor = position
            self._queue.append(frame)
        elif self._replay_task is None:
            self._feed.unsubscribe(self)
            self._cursor = position - 1
            self._start_replay()

    def pause(self) -> None:
        self._paused = True

    def resume(self) -> None:
        self._paused = False
        while self._queue and not self._paused:
            self._send(self._queue.popleft())
        self._full_since = None
        self._resumed.set()

    def sweep(self, now: float) -> None:
        if self._full_since is not None and now - self._full_since >= STALL_TIMEOUT:
            self._fail(Refused(Code.TOO_SLOW, f"This session read nothing for {STALL_TIMEOUT} s."))
        elif now - self._sent_at >= _CURSOR_INTERVAL and not (self._paused or self._replay_task):
            # Advance an idle reader's cursor, which would otherwise get older than the retention.
            self._cursor = self._feed.head
            self._send_cursor()

    def stop(self) -> None:
        self._feed.unsubscribe(self)
        self._queue.clear()
        self._paused, self._full_since = True, None
        if self._replay_task:
            self._replay_task.cancel()

    def _start_replay(self) -> None:
        crashed = Refused(Code.UNAVAILABLE, "Reading failed. The node's log has the cause.")
        self._replay_task = supervise(self._replay(), lambda _: self._fail(crashed))

    async def _replay(self) -> None:
        feed, head_at_start = self._feed, self._feed.head
        try:
            while True:
                await self._wait_until_resumed()
                if self._sent_cursor < 0 and self._cursor >= head_at_start:
                    self._send_cursor()
                if self._cursor >= feed.head:
                    break
                entries, end = await feed.replay(self._cursor, self.topics)
                for entry in entries:
                    self.deliver(entry.position, encode_frame(entry.position, entry.content))
                self._cursor = end
        except Refused as refusal:
            self._fail(refusal)
        except postgres.UNAVAILABLE as error:
            log.warning("replay_failed", error=repr(error))
            self._fail(Refused(Code.UNAVAILABLE, "Purrlink's database is unavailable."))
        else:
            self._replay_task = None
            feed.subscribe(self)

    async def _wait_until_resumed(self) -> None:
        while self._paused:
            self._full_since = time.monotonic()
            self._resumed.clear()
            await self._resumed.wait()

    def _send_cursor(self) -> None:
        self._sent_at = time.monotonic()
        if self._cursor > self._sent_cursor:
            self._sent_cursor = self._cursor
            self._send(encode(CaughtUp(cursor=self._cursor)))
