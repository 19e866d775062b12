"""The embedded Postgres. It needs a password, and also runs under root.

It listens on a socket in its data directory, which no other user can reach or replace.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import psutil

from purrallel.host import binaries, processes
from purrallel.host.home import Home, shorten_socket_directory
from purrallel.host.settings import Settings
from purrallel.models.errors import Unavailable

_SOCKET_NUMBER = 5432


def get_url(home: Home, port: int | None = None) -> str:
    """Return the server's address, for this process and its children.

    It has a port only if `build_command` was given one, or if an earlier version runs the stack.
    """
    password, state = home.get_secret_path("postgres").read_text(), home.read_state()
    if port := port or (state.ports.get("postgres") if state else None):
        return f"postgresql://purrallel:{password}@127.0.0.1:{port}"
    directory = quote(os.fsencode(shorten_socket_directory(home.root / "postgres")), safe="")
    return f"postgresql://purrallel:{password}@{directory}:{_SOCKET_NUMBER}"


def _resolve_program(settings: Settings, name: str) -> list[str | Path]:
    unrooted = (sys.executable, "-I", "-S", str(Path(__file__).with_name("unrooted.py")))
    return [*(unrooted if os.geteuid() == 0 else ()), binaries.get_program_path(settings, name)]


def initialize(home: Home, settings: Settings) -> None:
    """Create the data directory atomically."""
    data, draft = home.root / "postgres", home.root / "postgres.new"
    if data.exists():
        return
    shutil.rmtree(draft, ignore_errors=True)
    options = ["--username=purrallel", f"--pwfile={home.get_secret_path('postgres')}"]
    options += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
    command = [*_resolve_program(settings, "initdb"), "--pgdata", draft, *options]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise Unavailable(f"Postgres could not be set up: {done.stderr.strip()}")
    draft.rename(data)


def unlock(home: Home) -> None:
    """Remove the locks that a hard stop leaves, after ending any server that is still there.

    Postgres would take whichever process now has the pid in a lock for a running server.
    """
    data = home.root / "postgres"
    if not (locks := [*data.glob("postmaster.pid"), *data.glob(".s.PGSQL.*.lock")]):
        return
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.name() == "postgres" and Path(process.cwd()) == data:
                processes.terminate(processes.identify(process.pid), 10, signal.SIGQUIT)
    for lock in locks:
        lock.unlink(missing_ok=True)


def build_command(home: Home, settings: Settings, port: int | None = None) -> list[str | Path]:
    """Return the server's command line. With a `port`, it listens on loopback instead."""
    options = [
        f"listen_addresses={'127.0.0.1' if port else ''}",
        f"unix_socket_directories={'' if port else '.'}",
        f"port={port or _SOCKET_NUMBER}",
        "dynamic_shared_memory_type=mmap",
    ]
    flags = [word for option in options for word in ("-c", option)]
    return [*_resolve_program(settings, "postgres"), "-D", home.root / "postgres", *flags]
