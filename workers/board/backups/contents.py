"""What a backup holds: a tar file of dumps and blobs, with a manifest as its last member."""

import os
import subprocess
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

import asyncpg

from purrallel.domain import postgres
from purrallel.host import binaries
from purrallel.host.settings import Settings
from purrallel.models.errors import Unavailable
from purrallel.models.ids import Digest
from purrallel.support.model import Model
from purrallel.support.text import to_one_line
from purrallel.workers.board.settings import PREFIX

FORMAT = 1
MANIFEST = "manifest.json"
BOARD, LINK = "databases/furrboard", "databases/purrlink"
TABLES = "pg_tables WHERE schemaname = 'public'"
HOME_DIRECTORIES = ("secrets", "trusted", "outputs")
"""The directories that only an embedded stack's backup has."""


class Manifest(Model):
    format: int
    at: datetime
    board_key: str
    """The public key derived from the board's secret. A restore needs the same secret."""
    files: dict[str, Digest]


def is_cluster() -> bool:
    return f"{PREFIX}DATABASE" in os.environ


def get_link_database(board_database: str) -> str | None:
    if is_cluster():
        return os.environ.get("PURRALLEL_LINK_DATABASE")
    return f"{board_database.rpartition('/')[0]}/purrlink"


def run(program: str, database: str, *arguments: str | Path) -> None:
    """Run a Postgres program. The password goes in a variable, since arguments are public."""
    parts = urlsplit(database)
    password = {"PGPASSWORD": unquote(parts.password)} if parts.password else {}
    url = database.replace(f":{parts.password}@", "@", 1) if password else database
    path = binaries.get_program_path(Settings.read(), program)
    done = subprocess.run(
        [path, f"--dbname={url}", "--no-owner", "--no-acl", *arguments],
        env=os.environ | password,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise Unavailable(f"{to_one_line(done.stderr, 500)} Fix that, and try again.")


async def count_rows(database: str, table: str) -> int:
    """Count a table's rows. Return 0 if the database does not exist yet."""
    try:
        async with postgres.open_connection(database) as db:
            return int(await db.fetchval(f"SELECT count(*) FROM {table}"))
    except asyncpg.InvalidCatalogNameError:
        return 0
    except postgres.UNAVAILABLE as error:
        raise Unavailable(f"Postgres cannot be used ({error}). Check that it runs.") from None
