"""What the benchmarks run in: Postgres as the stack runs it, the board's API, and TLS."""

import os
import signal
import subprocess
import tempfile
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from purrallel.domain.store import database as board_database
from purrallel.host import binaries, processes
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.transport.purrlink import database
from purrallel.workers.stack import postgres
from purrallel.workers.stack.ports import allocate_port
from tests.support.link import Certificates, start_link_cluster


@dataclass(frozen=True)
class Postgres:
    url: str
    pid: int
    directory: Path


@contextmanager
def start_postgres():
    settings = Settings.read()
    binaries.ensure_installed(print)
    with tempfile.TemporaryDirectory(prefix="purrallel-bench-") as directory:
        os.environ["PURRALLEL_HOME"] = directory  # Where the board makes its signing key.
        home = Home.resolve()
        home.create()
        home.make_secret("postgres")
        postgres.initialize(home, settings)
        port = allocate_port()
        with home.get_log_path("postgres").open("w") as log:
            command = postgres.build_command(home, settings, port)
            server = subprocess.Popen(command, stderr=log)
        try:
            yield Postgres(postgres.get_url(home, port), server.pid, home.root)
        finally:
            processes.terminate(processes.identify(server.pid), 20, signal.SIGQUIT)
            server.wait()


@asynccontextmanager
async def start_cluster(server):
    """Yield a cluster whose nodes will use TLS and find their database already migrated."""
    await board_database.prepare(f"{server.url}/board")

    async with start_link_cluster(f"{server.url}/board", server.directory) as cluster:
        cluster.certificates = Certificates(server.directory)
        await (await database.open_pool(cluster.database)).close()
        yield cluster
