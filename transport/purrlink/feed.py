"""Applies one engagement's log on this node, in order: it serves readers and enforces revocations.

No reader is given an entry beyond `head`, the last position that was applied. So a revoked session
is closed before anything that was published after its revocation could be sent to it.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Collection, Iterable
from typing import Protocol

from purrallel.domain.ferpa.sessions import Revocation, SessionGrant
from purrallel.models.errors import Code, Refused
from purrallel.transport.purrlink.entries import Entry, encode_frame
from purrallel.transport.purrlink.log import PAGE_SIZE, Log, LogPage

_END = 2**62
_MAX_SCANNED = 50_000


class Member(Protocol):
    def close(self, code: str, message: str) -> None: ...


class Subscriber(Protocol):
    topics: frozenset[str]

    def deliver(self, position: int, frame: bytes) -> None: ...


class Feed:
    def __init__(self, log: Log, head: int) -> None:
        self.log, self.head = log, head
        self.members: dict[Member, SessionGrant] = {}
        self._subscribers: dict[str, tuple[Subscriber, ...]] = {}
        self._recent: deque[Entry] = deque(maxlen=PAGE_SIZE)
        self._next_expiry = math.inf
        self._syncing = asyncio.Lock()

    async def admit(self, member: Member, session_pass: SessionGrant) -> None:
        """Add a session, unless its pass was revoked after the board issued it."""
        # First, so that a revocation is either applied to the member or else found below.
        self.members[member] = session_pass
        if session_pass.expires_at:
            self._next_expiry = min(self._next_expiry, session_pass.expires_at.timestamp())
        for revocation in await self.log.list_revocations(session_pass.revision):
            if revocation.matches_grant(session_pass):
                raise Refused(Code.UNAVAILABLE, f"{revocation.reason} Connect again.")

    def subscribe(self, subscriber: Subscriber) -> None:
        # Tuples, since a subscriber may leave in the middle of a fan-out.
        for topic in subscriber.topics:
            self._subscribers[topic] = (*self._subscribers.get(topic, ()), subscriber)

    def unsubscribe(self, subscriber: Subscriber) -> None:
        for topic in subscriber.topics:
            others = tuple(
                other for other in self._subscribers.pop(topic, ()) if other is not subscriber
            )
            if others:
                self._subscribers[topic] = others

    def apply(self, entries: Iterable[Entry], end: int) -> None:
        """Move the head to `end`. `entries` must include every entry between the two."""
        self.expire()
        for entry in entries:
            position, audience, content, revision = entry
            if position <= self.head:
                continue
            self.head = position
            self._recent.append(entry)
            if revision is not None:
                self._revoke(Revocation.model_validate_json(content))
                continue
            encoded = None
            for topic in audience.split():
                for subscriber in self._subscribers.get(topic, ()):
                    encoded = encoded or encode_frame(position, content)
                    subscriber.deliver(position, encoded)
        self.head = max(self.head, end)

    async def sync(self) -> None:
        """Apply what has been committed so far."""
        async with self._syncing:
            while True:
                try:
                    page = await self.log.read(seen := self.head, _END)
                except Refused:  # This node was away for longer than the retention.
                    return await self.reset_head()
                if page.end < seen:
                    return await self.reset_head()
                self.apply(*page)
                if len(page.entries) < PAGE_SIZE:
                    return None

    async def reset_head(self) -> None:
        """Jump to the log's end, when it no longer continues from the head, as after a restore."""
        self.head = await self.log.open()
        self._recent.clear()
        # Any session may have been revoked by an entry that was skipped.
        self.close_sessions("This node lost its place in the log. Connect again.")

    def close_sessions(self, message: str) -> None:
        for member in list(self.members):
            member.close(Code.UNAVAILABLE, message)

    async def replay(self, after: int, topics: Collection[str]) -> LogPage:
        """Read the next page of the log for a reader that is behind."""
        page = await self.log.read(after, min(self.head, after + _MAX_SCANNED), topics)
        self.expire()
        # Add what arrived during that query, or a reader would never catch up with a busy log.
        if self._recent and self._recent[0].position <= page.end:
            later = (entry for entry in self._recent if entry.position > page.end)
            matching = [
                entry for entry in later if any(t in topics for t in entry.audience.split())
            ]
            if len(page.entries) + len(matching) <= PAGE_SIZE:
                return LogPage([*page.entries, *matching], self.head)
        return page

    def expire(self) -> None:
        if (now := time.time()) < self._next_expiry:
            return
        ends = {
            m: session_pass.expires_at.timestamp()
            for m, session_pass in self.members.items()
            if session_pass.expires_at
        }
        self._next_expiry = min((end for end in ends.values() if end > now), default=math.inf)
        for member, end in ends.items():
            if end <= now:
                member.close(Code.EXPIRED, "This token has expired.")

    def _revoke(self, revocation: Revocation) -> None:
        for member in [
            other
            for other, session_pass in self.members.items()
            if revocation.matches_grant(session_pass)
        ]:
            member.close(Code.REVOKED, revocation.reason)
