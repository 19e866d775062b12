"""Purrlink's tests share the board's database and Purrlink's, and empty them for each test."""

import asyncio

import asyncpg
import pytest

from purrallel.domain.store import database
from purrallel.transport.purrlink.database import open_pool
from tests.support.link import start_link_cluster

_DELETE_ALL_ROWS = """
SET session_replication_role = replica;  -- No trigger objects.
DO $$ DECLARE name text; BEGIN
    FOR name IN SELECT tablename FROM pg_tables
        WHERE schemaname = 'public' AND tablename <> 'alembic_version'
    LOOP EXECUTE format('DELETE FROM %I', name); END LOOP;
END $$
"""


@pytest.fixture(scope="session")
def board_database(postgres_server):
    async def prepare(url):
        await database.prepare(url)
        # As two nodes that start together would.
        for pool in await asyncio.gather(open_pool(f"{url}_link"), open_pool(f"{url}_link")):
            await pool.close()

    asyncio.run(prepare(url := f"{postgres_server}/beside"))
    return url


@pytest.fixture
async def database_url(board_database):
    for url in (board_database, f"{board_database}_link"):
        db = await asyncpg.connect(url)
        await db.execute(_DELETE_ALL_ROWS)
        await db.close()
    return board_database


@pytest.fixture
async def cluster(database_url, tmp_path):
    async with start_link_cluster(database_url, tmp_path) as link_cluster:
        yield link_cluster


@pytest.fixture
async def node(cluster):
    return await cluster.node()
