"""Starts a goal's services, and returns once they are ready. They end with the sandbox."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO, List, Optional, Set
from urllib.parse import SplitResult, unquote, urlsplit

TIMEOUT = 60
STABLE_SECONDS = 0.5
CANNOT_START = 126
PACKAGED = ("lib/postgresql/*/bin", "pgsql-*/bin")


class ServiceError(Exception):
    pass


def get_addresses(scheme: str) -> List[SplitResult]:
    """Return the addresses at which the goal's variables and copied files expect a service."""
    listed = os.environ.get("PURRALLEL_SERVICE_ADDRESSES", "").split()
    return [urlsplit(url) for url in listed if url.startswith(scheme)]


def run(log: IO[bytes], *command: str) -> None:
    if code := subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log):
        raise ServiceError(f"{Path(command[0]).name} exited {code}")


def start_postgres(log: IO[bytes]) -> None:
    installed = [str(e) for glob in PACKAGED for e in sorted(Path("/usr").glob(glob), reverse=True)]
    fallback = os.environ.get("PURRALLEL_SPARE_POSTGRES", "")
    initdb = shutil.which("initdb", path=":".join([*os.get_exec_path(), *installed, fallback]))
    if initdb is None:
        raise ServiceError("initdb was not found. Install PostgreSQL, or put it on PATH")
    programs, data = Path(initdb).resolve().parent, tempfile.mkdtemp()

    urls, env = get_addresses("postgres"), os.environ
    port = str(next((url.port for url in urls if url.port), env.get("PGPORT", 5432)))
    options = f"-p {port} -k /tmp -c fsync=off -c dynamic_shared_memory_type=mmap"
    run(log, initdb, "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
    run(log, f"{programs}/pg_ctl", "start", "--wait", "-D", data, "-o", options)

    users = {"agent", env.get("PGUSER"), *(url.username for url in urls)}
    databases = {env.get("PGDATABASE"), *users, *(url.path[1:] for url in urls)}
    statements = [f"CREATE ROLE {item} SUPERUSER LOGIN" for item in quote_names(users)]
    statements += [f"CREATE DATABASE {item}" for item in quote_names(databases)]
    connection = ["-h", "/tmp", "-p", port, "-U", "postgres", "-d", "postgres"]
    run(log, f"{programs}/psql", *connection, *(f"--command={item}" for item in statements))


def quote_names(names: Set[Optional[str]]) -> List[str]:
    plain = {unquote(name) for name in names if name} - {"postgres", "template1"}
    return ['"{}"'.format(name.replace('"', '""')) for name in sorted(plain)]


def start_redis(log: IO[bytes]) -> None:
    server = shutil.which("redis-server") or shutil.which("valkey-server")
    if server is None:
        raise ServiceError("redis-server was not found. Install it, or put it on PATH")
    url = next(iter(get_addresses("redis")), urlsplit(""))
    options = ["--port", str(url.port or 6379), "--save", "", "--dir", tempfile.mkdtemp()]
    options += ["--requirepass", unquote(url.password)] if url.password else []
    start_and_wait(log, [server, *options])


def start_and_wait(log: IO[bytes], command: List[str]) -> None:
    """Start a service, and wait until it exits 0, or listens and has stopped starting programs."""
    before, deadline = list_listeners(), time.monotonic() + TIMEOUT
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    seen, since = None, 0.0
    while process.poll() is None:
        now = (list_listeners() - before, set(Path("/proc").glob("[0-9]*")))
        if now != seen:
            seen, since = now, time.monotonic()
        if now[0] and time.monotonic() - since > STABLE_SECONDS:
            return
        if time.monotonic() > deadline:
            if now[0]:
                return
            raise ServiceError(f"in {TIMEOUT} s it neither listened on a socket nor exited")
        time.sleep(0.02)
    if process.returncode:
        raise ServiceError(f"it exited {process.returncode}")


def list_listeners() -> Set[str]:
    sockets = set()
    for table, state in (("tcp", "0A"), ("tcp6", "0A"), ("unix", "00010000")):
        if (path := Path("/proc/net", table)).exists():
            rows = map(str.split, path.read_text().splitlines())
            sockets |= {row[6 if table == "unix" else 1] for row in rows if row[3] == state}
    return sockets


def main() -> None:
    os.environ.pop("PURRALLEL_REPORTS", None)  # A service's own tests are not the check's.
    for service in sys.argv[1:]:
        with tempfile.NamedTemporaryFile(
            "ab+", prefix="service-", suffix=".log", delete=False
        ) as log:
            try:
                if known := {"postgres": start_postgres, "redis": start_redis}.get(service):
                    known(log)
                else:
                    start_and_wait(log, ["/bin/sh", "-c", service])
            except (ServiceError, OSError) as error:
                log.seek(max(log.seek(0, os.SEEK_END) - 2000, 0))
                print(log.read().decode(errors="replace"), end="")
                print(f"The service `{service}` did not start: {error}.")
                sys.exit(CANNOT_START)


if __name__ == "__main__":
    main()
