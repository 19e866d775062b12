"""Starting and stopping the embedded stack, from any command."""

import asyncio
import hashlib
import importlib.metadata
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2

from purrallel.client import replicas
from purrallel.client.stack.listeners import ServiceUrl
from purrallel.host import processes
from purrallel.host.home import SERVICES, Home, StackState
from purrallel.host.settings import Settings
from purrallel.models.errors import Unavailable
from purrallel.models.states import GoalState, Role
from purrallel.support.files import lock_file
from purrallel.support.text import Notify

_START_TIMEOUT = 1200  # The first start downloads programs.
# The stack outlives the shell, so it takes no keys from it: only what it needs to download.
_INHERITED = re.compile(
    r"PATH|HOME|USER|LANG|TZ|TMPDIR|LD_LIBRARY_PATH|XDG_\w+_HOME|SSL_CERT_\w+|PURRALLEL_(?!TOKEN|BOARD_)\w+"
    r"|GIT_CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)|(?i:(https?|all|no)_proxy)"
    r"|DOCKER_(HOST|CONTEXT|CONFIG|CERT_PATH|TLS_VERIFY)|CONTAINER_(HOST|CONNECTION)"
    r"|CONTAINERS_(\w+_)?CONF|XDG_RUNTIME_DIR|DBUS_SESSION_BUS_ADDRESS|OTEL_\w+"
)


def get_build_id() -> str:
    """Return the installed version, with a hash that tells two installs from git apart."""
    package = importlib.metadata.distribution("purrallel")
    sources = sorted(re.findall(r"(?m)^\w+/.*\.py,.*$", package.read_text("RECORD") or ""))
    return f"{package.version}+{hashlib.sha256(str(sources).encode()).hexdigest()[:8]}"


def get_running_state(home: Home) -> StackState | None:
    state = home.read_state()
    return state if state and state.phase == "ready" and home.is_supervised() else None


def ensure(home: Home, notify: Notify) -> StackState:
    """Return the running stack, starting it if need be. Concurrent callers share one."""
    Settings.read()  # A bad setting is reported here, and not from the background.
    home.create()
    with lock_file(home.root / "control.lock"):
        if state := get_running_state(home):
            if not _should_restart(home, state, notify):
                return state
            _stop(home)

        # An earlier command may have left a supervisor that is still starting, or stopping.
        if home.is_supervised() and (state := _await_ready(home, None, notify)):
            return state
        notify(f"Starting Purrallel in {home.root}")
        if state := _await_ready(home, _launch(home, notify), notify):
            return state

    failed = home.read_state()
    raise Unavailable(
        (failed and failed.error)
        or f"The stack did not start. See {home.get_log_path('supervisor')}."
    )


def ensure_board(home: Home, notify: Notify) -> ServiceUrl:
    """Return the address of the home's board, starting the stack if need be."""
    ensure(home, notify)
    return ServiceUrl.from_home(home, "board")


def stop(home: Home) -> bool:
    """Stop the stack, and say whether any of it was running."""
    if home.read_state() is None:
        return False
    with lock_file(home.root / "control.lock"):
        return _stop(home)


def _stop(home: Home) -> bool:
    state = home.require_state()
    was_running = any(map(processes.is_alive, [state.supervisor, *state.services.values()]))
    processes.terminate(state.supervisor, timeout=90)
    stop_services(home.require_state())
    return was_running


def stop_services(state: StackState) -> None:
    """Stop the services, the worker first, so that it can still store its agents' work."""
    for name in reversed(SERVICES):
        stop_service(state, name)


def stop_service(state: StackState, name: str) -> None:
    if service := state.services.get(name):
        # On SIGTERM Postgres would wait for its clients to leave. Temporal waits on any signal,
        # and loses nothing by being killed.
        stop_signal = signal.SIGINT if name == "postgres" else signal.SIGTERM
        processes.terminate(service, 2 if name == "temporal" else 20, stop_signal)


def _launch(home: Home, notify: Notify) -> subprocess.Popen[bytes]:
    from purrallel.client.stack import runtimes  # Most commands find the stack running.

    inherited = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
    settings = Settings.read(home=home.root).model_dump(exclude_none=True, exclude={"token", "url"})
    with home.get_log_path("supervisor").open("ab") as log:
        return subprocess.Popen(
            runtimes.build_command("supervisor", notify=notify),
            cwd=home.root,
            env=inherited | {f"PURRALLEL_{k.upper()}": str(v) for k, v in settings.items()},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def _await_ready(
    home: Home, process: subprocess.Popen[bytes] | None, notify: Notify
) -> StackState | None:
    """Relay the supervisor's progress until it is ready. None if it ends first."""
    deadline, relayed_count = time.monotonic() + _START_TIMEOUT, 0
    while process.poll() is None if process else home.is_supervised():
        state = home.read_state()
        if state and processes.is_alive(state.supervisor):
            for message in state.progress[relayed_count:]:
                notify(message)
            relayed_count = len(state.progress)
            if state.phase == "ready":
                return state
        if time.monotonic() > deadline:
            raise Unavailable(f"The stack is still not up. See {home.get_log_path('supervisor')}.")
        time.sleep(0.05)
    return None


def _should_restart(home: Home, state: StackState, notify: Notify) -> bool:
    """Decide whether to replace a running stack, and `notify` of any difference in version."""
    is_same_build = state.build == get_build_id()
    if python := processes.get_program(state.supervisor):
        # Version 0.1.0 ran its stack from the installation itself, and not from a runtime.
        is_overwritten = not is_same_build and _is_in_this_environment(python)
        if is_overwritten or not python.exists():
            notify("The stack's program files were replaced, so it restarts. Open goals go on.")
            return True
    if is_same_build:
        return False

    try:
        if not _has_running_goal(home):
            notify("Another version ran the stack, so it restarts.")
            return True
        notify("Another version runs the stack. It is replaced once its goals have ended.")
    except httpx2.HTTPError, ValueError, LookupError, TypeError:
        notify(
            "Another version runs the stack. Its board does not answer, and goals may be running, "
            "so it is left running. To replace it now, run `purrallel down`."
        )
    return False


def _is_in_this_environment(python: Path) -> bool:
    return python.parent.resolve() == Path(sys.executable).parent.resolve()


def _has_running_goal(home: Home) -> bool:
    async def query_board() -> bool:
        headers = {"Authorization": f"Bearer {home.read_token(Role.OWNER)}"}
        async with replicas.create_client(
            ServiceUrl.from_home(home, "board"), headers=headers
        ) as http:
            goals = (await http.get("/v1/goals?limit=500")).raise_for_status().json()
        return any(goal["state"] == GoalState.RUNNING for goal in goals)

    with ThreadPoolExecutor() as thread:  # The caller may be inside an event loop.
        return thread.submit(asyncio.run, query_board()).result()
