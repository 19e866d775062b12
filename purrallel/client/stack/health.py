"""Whether each of the embedded stack's services works. A live process does not show that."""

import os
import re
import time

import httpx2

from purrallel.client.stack import listeners
from purrallel.host import processes
from purrallel.host.home import PORTS, SERVICES, Home, StackState
from purrallel.models.errors import Unavailable
from purrallel.support.text import to_one_line

_HEARTBEAT_TIMEOUT = 60  # A worker writes a heartbeat every 20 s.
_LOG_TAIL = 8192


def find_problems(home: Home) -> dict[str, str]:
    """Say what is wrong with each service that does not work, such as "is frozen"."""
    state = home.read_state()
    problems = {name: _check_service(home, state, name) for name in SERVICES}
    if state and not problems["board"]:
        problems |= {
            name: problems[name] or problem for name, problem in _probe_board(state).items()
        }
    return {name: problem for name, problem in problems.items() if problem}


def wait_until_healthy(home: Home, timeout: float) -> None:
    """Raise unless every service is healthy within `timeout` seconds, which covers a restart."""
    deadline = time.monotonic() + timeout
    while problems := find_problems(home):
        if time.monotonic() > deadline:
            name, problem = next(iter(problems.items()))
            raise Unavailable(
                f"The service {name} {problem}. {format_last_error(home, name)} "
                "To start the whole stack afresh, run `purrallel down` and `purrallel up`."
            )
        time.sleep(0.2)


def format_last_error(home: Home, service: str) -> str:
    """Quote the line of a service's log that most likely says why it stopped."""
    try:
        with (path := home.get_log_path(service)).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL))
            lines = file.read().decode(errors="replace").strip().splitlines()
    except OSError:
        lines = []
    # Postgres goes on to log its shutdown, and the clients that it turned away.
    fatal_lines = [
        line for line in lines[-8:] if re.search(r"(PANIC|FATAL): +(?!the database)", line)
    ]
    return (
        f"{path} says: {to_one_line((fatal_lines or lines)[-1], 400)}"
        if lines
        else "Its log is empty."
    )


def _check_service(home: Home, state: StackState | None, name: str) -> str | None:
    process = state.services.get(name) if state else None
    if process is None or not processes.is_alive(process):
        return "is not running"
    if processes.is_suspended(process):
        return "is frozen"
    if name in PORTS and not listeners.find(state, name):
        return "is not listening"
    if name == "worker":
        heartbeat_time = home.heartbeat_path.stat().st_mtime if home.heartbeat_path.exists() else 0
        if heartbeat_time < time.time() - min(_HEARTBEAT_TIMEOUT, processes.get_uptime(process)):
            return "is not taking work"
    return None


def _probe_board(state: StackState) -> dict[str, str]:
    try:
        with httpx2.Client(trust_env=False, verify=False, timeout=5) as http:
            probes = http.get(f"{state.get_url('board')}/health/ready").json()
        return {name: probes[name] for name in ("postgres", "temporal") if probes[name] != "ok"}
    except httpx2.HTTPError, ValueError, LookupError, TypeError:
        return {"board": "does not answer"}
