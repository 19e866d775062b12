"""The state that one node's sessions share: each engagement's log, quotas, and presence."""

import time
from dataclasses import dataclass, field

import asyncpg

from purrallel.domain.ferpa import audiences
from purrallel.domain.ferpa.sessions import SessionGrant
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import EngagementId
from purrallel.transport.purrlink.feed import Feed
from purrallel.transport.purrlink.furrboard import Furrboard
from purrallel.transport.purrlink.log import Log
from purrallel.transport.purrlink.peers import Peers, Roster
from purrallel.transport.purrlink.settings import LinkSettings
from purrallel.transport.purrlink.writer import Writer


@dataclass(frozen=True)
class Engagement:
    """An engagement's feed and writer. Its own queue keeps it from crowding out other ones."""

    feed: Feed
    writer: Writer


@dataclass
class Quota:
    """One account's limits on one node: open sessions, and requests a second (a token bucket)."""

    rate: int
    max_sessions: int
    sessions: int = 0
    _used_tokens: float = 0
    _updated_at: float = field(default_factory=time.monotonic)

    def acquire_session(self) -> None:
        if self.sessions >= self.max_sessions:
            raise Refused(
                Code.TOO_MANY_CONNECTIONS,
                f"An account may have {self.max_sessions} sessions on a node. Close some.",
            )
        self.sessions += 1

    def release_session(self) -> None:
        self.sessions -= 1

    def consume_token(self) -> None:
        now = time.monotonic()
        self._used_tokens, self._updated_at = (
            max(0, self._used_tokens - (now - self._updated_at) * self.rate),
            now,
        )
        if self._used_tokens + 1 > self.rate:
            raise Refused(Code.RATE_LIMITED, f"An account may make {self.rate} requests a second.")
        self._used_tokens += 1

    def is_unused(self, now: float) -> bool:
        """Whether it can be dropped. It outlasts its sessions, or reconnecting would refill it."""
        return self.sessions == 0 and now - self._updated_at > 1


@dataclass
class Hub:
    settings: LinkSettings
    pool: asyncpg.Pool
    board: Furrboard
    peers: Peers
    engagements: dict[EngagementId, Engagement] = field(default_factory=dict)
    _quotas: dict[tuple[EngagementId, str], Quota] = field(default_factory=dict)

    async def get_engagement(self, name: EngagementId) -> Engagement:
        if name not in self.engagements:
            log = Log(self.pool, name)
            feed = Feed(log, await log.open())
            self.engagements.setdefault(name, Engagement(feed, Writer(feed, self.peers.on_commit)))
        return self.engagements[name]

    def get_quota(self, session_pass: SessionGrant) -> Quota:
        new = Quota(self.settings.rate, self.settings.account_connections)
        return self._quotas.setdefault((session_pass.engagement, session_pass.address), new)

    def get_roster(self) -> Roster:
        return {
            name: {
                session_pass.account: session_pass.project
                for session_pass in engagement.feed.members.values()
            }
            for name, engagement in self.engagements.items()
            if engagement.feed.members
        }

    def list_present(self, watcher: SessionGrant) -> tuple[str, ...]:
        rosters = (
            node_roster.get(watcher.engagement, {})
            for node_roster in (self.get_roster(), *self.peers.rosters)
        )
        everyone = {name: project for roster in rosters for name, project in roster.items()}
        return tuple(
            sorted(name for name in everyone if audiences.can_see_presence(watcher, everyone[name]))
        )

    def sweep(self, now: float) -> None:
        for engagement in self.engagements.values():
            engagement.feed.expire()
        for key in [key for key, quota in self._quotas.items() if quota.is_unused(now)]:
            del self._quotas[key]
