"""Writes to one engagement's log in batches. What arrives during one commit shares the next."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

import structlog

from purrallel.domain import postgres
from purrallel.models.errors import Code, Refused
from purrallel.support.background import supervise
from purrallel.transport.purrlink import database
from purrallel.transport.purrlink.entries import Draft, Entry
from purrallel.transport.purrlink.feed import Feed

QUEUE_SIZE = 1024
BATCH_SIZE = 128

log = structlog.get_logger()


class Stored(NamedTuple):
    position: int
    duplicate: bool


Outcome = Stored | Refused
ResultCallback = Callable[[Outcome], None]
"""A callback rather than a future, so that the sender is acknowledged before readers are served."""


class Sender(Protocol):
    closed: bool
    """A closed sender's queued messages are dropped, since its token may have been revoked."""


Submission = tuple[Draft, ResultCallback, Sender | None]

_UNKNOWN = Refused(Code.UNAVAILABLE, "Purrlink's database did not confirm the write.")
_CONFLICT = Refused(Code.CONFLICT, "That id was already used for another message. Use a new one.")
_REJECTED = Refused(Code.BAD_INPUT, "Purrlink's database rejected this entry. See the node's log.")


class Writer:
    def __init__(self, feed: Feed, on_commit: Callable[[], None]) -> None:
        self.batches = 0
        self._feed, self._on_commit = feed, on_commit
        self._queue: deque[Submission] = deque()
        self._batch: list[Submission] = []
        self._draining: asyncio.Task[None] | None = None

    def try_enqueue(
        self, draft: Draft, callback: ResultCallback, sender: Sender | None = None
    ) -> bool:
        """Queue a client's message. Return False, without waiting, if the queue is full."""
        if len(self._queue) >= QUEUE_SIZE:
            return False
        self._enqueue((draft, callback, sender))
        return True

    def store(self, draft: Draft) -> asyncio.Future[Outcome]:
        """Queue a notice or a reply from the board. These are taken even if the queue is full."""
        outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._enqueue((draft, _make_resolver(outcome), None))
        return outcome

    async def wait_until_drained(self) -> None:
        if self._draining:
            await asyncio.shield(self._draining)

    def _enqueue(self, submission: Submission) -> None:
        self._queue.append(submission)
        self._draining = self._draining or supervise(self._drain(), self._on_crash)

    async def _drain(self) -> None:
        while self._queue:
            self._batch = self._dequeue_batch()
            await self._write(self._batch)
        self._draining = None

    def _on_crash(self, _error: BaseException) -> None:
        """Close the engagement's sessions and fail what is queued, so that nobody waits for it."""
        lost = [*self._batch, *self._queue]
        self._queue.clear()
        self._draining = None
        self._feed.close_sessions("Purrlink's writer failed. The node's log has the cause.")
        for _, callback, sender in lost:
            if sender is None:
                callback(_UNKNOWN)

    async def _write(self, batch: list[Submission]) -> None:
        try:
            await self._commit(batch)
        except (*database.DATA_ERRORS, *postgres.UNAVAILABLE) as error:
            log.warning("write_failed", error=repr(error))
            rejected = isinstance(error, database.DATA_ERRORS)
            for submission in batch:
                if rejected and len(batch) > 1:  # One at a time, so that only the bad one fails.
                    await self._write([submission])
                else:
                    submission[1](_REJECTED if rejected else _UNKNOWN)

    def _dequeue_batch(self) -> list[Submission]:
        """Take the next batch. It ends at a revocation, which may close later entries' senders."""
        batch: list[Submission] = []
        while self._queue and len(batch) < BATCH_SIZE:
            batch.append(self._queue.popleft())
            if batch[-1][0].revision is not None:
                break
        return batch

    async def _commit(self, batch: list[Submission]) -> None:
        """Store and answer a batch. If this raises, `batch` holds what has not been answered."""
        feed = self._feed
        while True:
            batch[:] = [item for item in batch if not (item[2] and item[2].closed)]
            if not (drafts := [draft for draft, _, _ in batch]):
                return
            if appended := await feed.log.append(drafts, seen := feed.head):
                break
            await feed.sync()  # Another node has logged a revocation, perhaps of a sender here.

        self.batches += 1
        base, size = appended.base, len(batch)
        existing = None
        if appended.stored < size:
            existing = await feed.log.find([draft.key for draft in drafts])

        entries = []
        for position, (draft, callback, _) in enumerate(batch, base + 1):
            first, digest = (
                (position, None) if existing is None else existing.get(draft.key, (None, None))
            )
            if first == position:
                callback(Stored(position, False))
                entries.append(Entry(position, draft.audience, draft.content, draft.revision))
            elif first is None:  # It was trimmed between the two statements.
                callback(_UNKNOWN)
            else:
                callback(Stored(first, True) if digest == draft.digest else _CONFLICT)
        batch.clear()

        self._on_commit()
        if base < seen:
            await feed.reset_head()
        elif base <= feed.head:
            feed.apply(entries, base + size)
        else:
            await feed.sync()


def _make_resolver(outcome: asyncio.Future[Outcome]) -> ResultCallback:
    return lambda result: None if outcome.done() else outcome.set_result(result)
