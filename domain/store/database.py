"""Connecting to Furrboard's database, and bringing it up to date."""

from functools import partial
from pathlib import Path

from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from purrallel.domain import postgres

# These stop a frozen board from keeping its locks, and another from waiting on them for ever.
_SERVER_SETTINGS = {
    "idle_in_transaction_session_timeout": "15s",
    "lock_timeout": "20s",
    "jit": "off",
}


def connect(url: str) -> AsyncEngine:
    return create_async_engine(
        "postgresql+asyncpg://",
        pool_size=16,
        max_overflow=0,
        # asyncpg gets the whole address, because SQLAlchemy misreads `sslmode` and socket paths.
        connect_args={"dsn": url, "server_settings": _SERVER_SETTINGS, "timeout": 10},
    )


async def create(url: str) -> None:
    """Create a database unless it exists, giving a server that is still starting a while."""
    await postgres.retry_during_startup(partial(postgres.create, url), "Furrboard", "its address")


async def prepare(url: str) -> None:
    """Create the database if it is new, and run the migrations that it has not had."""
    await create(url)
    await postgres.migrate(url, Path(__file__).with_name("migrations"))
