"""A Postgres with no stack around it, and a new database in it for each test."""

import asyncio
import signal
import subprocess
import uuid
from contextlib import contextmanager

import asyncpg

from purrallel.domain.store import database
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.sandbox.workspace.scratch import remove_tree
from purrallel.workers.stack import postgres
from purrallel.workers.stack.ports import allocate_port

# `fsync` stays on, since Purrlink refuses to start without it.
_FAST_OPTIONS = ("--full_page_writes=off", "--autovacuum=off", "--scram_iterations=1")


@contextmanager
def start_postgres(directory):
    """Yield the address of a new server, which has a migrated database named `template`."""
    home, settings, port = Home(directory), Settings(), allocate_port()
    home.create()
    home.make_secret("postgres")
    postgres.initialize(home, settings)
    with home.get_log_path("postgres").open("w") as log:
        server = subprocess.Popen(
            [*postgres.build_command(home, settings, port), *_FAST_OPTIONS], stderr=log
        )
    try:
        asyncio.run(
            _prepare(
                url := postgres.get_url(home, port), home.get_secret_path("postgres").read_text()
            )
        )
        yield url
    finally:
        server.send_signal(signal.SIGQUIT)
        server.wait()
        remove_tree(directory / "postgres")


async def _prepare(server, password):
    await database.prepare(f"{server}/template")
    # Rehash the password with one SCRAM iteration, so that later connections are fast.
    await _execute(server, f"ALTER ROLE purrallel PASSWORD '{password}'")


async def clone_template(server):
    name = f"test_{uuid.uuid4().hex}"
    await _execute(server, f'CREATE DATABASE {name} TEMPLATE "template"')
    return f"{server}/{name}"


async def _execute(server, statement):
    db = await asyncpg.connect(f"{server}/postgres")
    await db.execute(statement)
    await db.close()
