"""Creating and migrating a database. Furrboard and Purrlink each do that to their own, at start."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import asyncpg
from asyncpg.exceptions._base import InterfaceError, InternalClientError, PostgresError

from purrallel.models.errors import Unavailable
from purrallel.support.backoff import Backoff
from purrallel.support.text import to_one_line

UNAVAILABLE = (OSError, PostgresError, InterfaceError, InternalClientError)
"""What a query raises when the database is down or slow. A timeout is an `OSError`."""
_STARTING = (OSError, asyncpg.CannotConnectNowError, asyncpg.PostgresConnectionError)


async def retry_during_startup[T](
    operation: Callable[[], Awaitable[T]], service: str, setting: str
) -> T:
    """Call `operation`, and retry for up to a minute while the server is starting."""
    backoff = Backoff(0.05, 0.1, timeout=60)
    while True:
        try:
            return await operation()
        except UNAVAILABLE as error:
            if not isinstance(error, _STARTING) or not await backoff.wait():
                raise Unavailable(
                    f"{service}'s database cannot be used ({to_one_line(str(error), 300)}). "
                    f"Check {setting}, and that Postgres runs."
                ) from None


@contextlib.asynccontextmanager
async def open_connection(url: str, **options: Any) -> AsyncIterator[asyncpg.Connection]:
    db = await asyncpg.connect(url, timeout=10, **options)
    try:
        yield db
    finally:
        await db.close()


async def create(url: str) -> None:
    """Create a database unless it exists."""
    with contextlib.suppress(asyncpg.InvalidCatalogNameError):
        async with open_connection(url):
            return
    async with open_connection(url, database="postgres") as db:
        with contextlib.suppress(asyncpg.DuplicateDatabaseError, asyncpg.UniqueViolationError):
            await db.execute(f'CREATE DATABASE "{urlsplit(url).path[1:]}"')


async def get_schema_version(db: asyncpg.Connection) -> str:
    """Return the number of the last migration that a database has had, or "" if it has had none."""
    with contextlib.suppress(asyncpg.UndefinedTableError):
        return str(await db.fetchval("SELECT version_num FROM alembic_version") or "")
    return ""


async def migrate(url: str, migrations: Path) -> None:
    """Upgrade a database with the Alembic scripts in the directory `migrations`."""
    latest = max(path.name[:4] for path in migrations.glob("versions/[0-9]*.py"))
    async with open_connection(url) as db:
        if await get_schema_version(db) == latest:
            return

    # Imported here, since they are large and slow to load, and most starts do not migrate.
    import sqlalchemy as sa
    from alembic import command, config, util
    from sqlalchemy.ext.asyncio import create_async_engine

    def run(connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(0)))  # One process at a time.
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(migrations).replace("%", "%%"))
        command.upgrade(settings, "head")

    # The timeout stops a process that froze while migrating from keeping the others waiting.
    timeouts = {"idle_in_transaction_session_timeout": "15s"}
    options = {"dsn": url, "server_settings": timeouts, "timeout": 10}
    engine = create_async_engine("postgresql+asyncpg://", connect_args=options)
    try:
        async with engine.begin() as connection:
            await connection.run_sync(run)
    except util.CommandError as error:
        raise Unavailable(
            f"This database was written by a later Purrallel ({error}). Upgrade Purrallel."
        ) from None
    finally:
        await engine.dispose()
