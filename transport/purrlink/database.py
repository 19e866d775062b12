"""Connecting to Purrlink's own database, which is creating and migrating it if necessary."""

from functools import partial
from pathlib import Path

import asyncpg

from purrallel.domain import postgres
from purrallel.models.errors import Unavailable

DATA_ERRORS = (
    asyncpg.DataError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.ProgramLimitExceededError,
)
"""What a query raises when its values are at fault, so that repeating it would not help."""

_SETTINGS = {
    "synchronous_commit": "on",  # Whatever the server's default: an ack follows a synced commit.
    "statement_timeout": "10s",
    "plan_cache_mode": "force_generic_plan",
    # A query plan is cached while the log is still empty, and must stay fast when it is large.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
}


async def open_pool(url: str) -> asyncpg.Pool:
    return await postgres.retry_during_startup(
        partial(_open, url), "Purrlink", "PURRALLEL_LINK_DATABASE"
    )


async def _open(url: str) -> asyncpg.Pool:
    await postgres.create(url)
    async with postgres.open_connection(url) as db:
        if await db.fetchval("SHOW fsync") != "on":
            raise Unavailable("Postgres has fsync off, so nothing would be durable. Turn it on.")
        migrated = await postgres.get_schema_version(db)
        if migrated and await db.fetchval("SELECT to_regclass('counters') IS NULL"):
            raise Unavailable("That database is in use by something else. Give Purrlink its own.")
    await postgres.migrate(url, Path(__file__).with_name("migrations"))
    pool: asyncpg.Pool = await asyncpg.create_pool(
        url,
        min_size=1,
        max_size=8,
        reset=_skip_reset,
        server_settings=_SETTINGS,
        timeout=10,
        command_timeout=15,
    )
    return pool


async def _skip_reset(_connection: asyncpg.Connection) -> None:
    """Skip the pool's reset of a released connection: no query changes its session's state."""
