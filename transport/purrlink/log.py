"""One engagement's log in Postgres. Each method is one statement, and so one transaction."""

import asyncio
import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

import asyncpg

from purrallel.domain.ferpa.sessions import Revocation
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import EngagementId
from purrallel.transport.purrlink.entries import Draft, Entry

PAGE_SIZE = 256
_TIMEOUT_SECONDS = 20
_LARGE_BATCH_SIZE = 32
"""A batch this large is first tried without ON CONFLICT, which slows a full one by a quarter."""

# The counter's row stays locked until the commit, so positions become visible in their order.
_APPEND = """
WITH counter AS (
    UPDATE counters
    SET head = head + $2, fence = CASE WHEN $3 THEN head + $2 ELSE fence END
    WHERE engagement = $1 AND fence <= $4
    RETURNING head - $2 AS base
), stored AS (
    INSERT INTO entries (engagement, position, key, digest, audience, content, revision)
    SELECT $1, generate_series(base + 1, base + $2), unnest($5::bytea[]), unnest($6::bytea[]),
        unnest($7::text[]), unnest($8::bytea[]), unnest($9::bigint[])
    FROM counter {}
    RETURNING 1
)
SELECT base, (SELECT count(*) FROM stored) FROM counter
"""
_APPEND_ALL = _APPEND.format("")
_APPEND_NEW = _APPEND.format("ON CONFLICT (key) DO NOTHING")
_READ = f"""
SELECT floor, least(head, $3), page.* FROM counters LEFT JOIN LATERAL (
    SELECT position, audience, content, revision FROM entries
    WHERE engagement = $1 AND position > $2 AND position <= $3
        AND ($4::text[] IS NULL OR string_to_array(audience, ' ') && $4)
    ORDER BY position LIMIT {PAGE_SIZE}
) page ON true
WHERE engagement = $1 ORDER BY position
"""
_TRIM = """
WITH oldest AS (
    SELECT position, at FROM entries WHERE engagement = $1 ORDER BY position LIMIT 10000
), gone AS (
    DELETE FROM entries WHERE engagement = $1 AND position <= (
        SELECT max(position) FROM oldest WHERE at < now() - $2::interval
    )
    RETURNING position
)
UPDATE counters SET floor = greatest(floor, (SELECT max(position) FROM gone))
WHERE engagement = $1 AND EXISTS (SELECT FROM gone)
RETURNING floor
"""


class Appended(NamedTuple):
    base: int
    """The position just before the batch's first entry."""
    stored: int
    """How many entries were new. The position of a duplicate stays empty."""


class LogPage(NamedTuple):
    entries: Sequence[Entry]
    end: int
    """The page has every matching entry up to this position."""


@dataclass(frozen=True)
class Log:
    pool: asyncpg.Pool
    engagement: EngagementId

    async def open(self) -> int:
        """Create the log if it is new, and return its last position."""
        await self._fetch_rows("INSERT INTO counters VALUES ($1) ON CONFLICT DO NOTHING")
        return int(
            (await self._fetch_rows("SELECT head FROM counters WHERE engagement = $1"))[0][0]
        )

    async def append(self, drafts: Sequence[Draft], seen: int) -> Appended | None:
        """Store a batch. If a revocation follows position `seen`, store nothing and return None."""
        revokes = any(draft.revision is not None for draft in drafts)
        arguments = (len(drafts), revokes, seen, *zip(*drafts, strict=True))
        rows = None
        if len(drafts) >= _LARGE_BATCH_SIZE:
            with contextlib.suppress(asyncpg.UniqueViolationError):
                rows = await self._fetch_rows(_APPEND_ALL, *arguments)
        if rows is None:
            rows = await self._fetch_rows(_APPEND_NEW, *arguments)
        return Appended(*rows[0]) if rows else None

    async def find(self, keys: Collection[bytes]) -> dict[bytes, tuple[int, bytes]]:
        """Return the position and the digest of the entry stored under each key."""
        # The query omits the engagement, or the planner might scan that engagement's whole log.
        query = "SELECT key, position, digest FROM entries WHERE key = ANY($1)"
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            return {
                key: (position, digest)
                for key, position, digest in await self.pool.fetch(query, keys)
            }

    async def read(self, after: int, until: int, topics: Collection[str] | None = None) -> LogPage:
        """Read a page of entries for `topics` (default: all). `after=0` starts at the oldest."""
        rows = await self._fetch_rows(_READ, after, until, None if topics is None else list(topics))
        floor, end = rows[0][:2]
        if 0 < after < floor:
            raise Refused(
                Code.CURSOR_EXPIRED,
                f"The cursor {after} is older than the retention: messages up to {floor} are gone. "
                "Read from 0 for those that are kept.",
            )
        entries = [Entry(*row[2:]) for row in rows if row[2] is not None]
        return LogPage(
            entries, entries[-1].position if len(entries) == PAGE_SIZE else max(end, floor)
        )

    async def list_revocations(self, after_revision: int) -> list[Revocation]:
        query = "SELECT content FROM entries WHERE engagement = $1 AND revision > $2"
        rows = await self._fetch_rows(f"{query} ORDER BY revision", after_revision)
        return [Revocation.model_validate_json(content) for (content,) in rows]

    async def trim(self, retention: timedelta) -> None:
        """Delete expired entries, in small transactions since each one locks the counter's row."""
        while await self._fetch_rows(_TRIM, retention):
            pass

    async def _fetch_rows(self, query: str, *arguments: object) -> list[asyncpg.Record]:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            rows: list[asyncpg.Record] = await self.pool.fetch(query, self.engagement, *arguments)
        return rows
