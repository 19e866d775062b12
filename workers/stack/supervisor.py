"""The supervisor: it starts the stack's services, and recovers and restarts any that exits."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import structlog

from purrallel.client.stack import health, lifecycle, listeners
from purrallel.host import binaries, processes
from purrallel.host.home import PORTS, ROLES, Home, Process, StackState
from purrallel.host.settings import Settings
from purrallel.models.errors import PurrallelError, Unavailable
from purrallel.support.files import try_lock
from purrallel.workers.stack import link, postgres, temporal
from purrallel.workers.stack.ports import allocate_port, is_free, is_listening

log = structlog.get_logger()

_STARTUP_TIMEOUT = 120
_MAX_LOG_BYTES = 32 * 1024**2
_STARTUP_WINDOW = 30
"""A service that fails within this many seconds of being spawned has failed to start."""
_SIGNAL_EXIT_CODE_BASE = 128
_RESTORE_HINT = " If its files are damaged, `purrallel restore` a backup into a new home."


@dataclass
class Supervisor:
    home: Home
    settings: Settings
    state: StackState
    children: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)
    started: dict[str, float] = field(default_factory=dict)
    temporal_is_new: bool = False
    """Whether Temporal's database was set aside at its last start."""

    def start(self) -> None:
        for name in (*ROLES, "postgres", "link", "board"):
            self.home.make_secret(name)
        link.build_settings(self.home)  # A bad one fails the start now, where the user sees it.
        binaries.ensure_installed(self._report_progress)

        self._report_progress("Starting Temporal and Postgres")
        self._recover("temporal")
        self._spawn("temporal")
        postgres.initialize(self.home, self.settings)
        self._recover("postgres")
        self._spawn("postgres")
        self._report_progress("Starting Furrboard and the workers")
        self._spawn("board")
        self._spawn("worker")
        self._await_listening("board")  # It listens once it has reached Postgres and Temporal.
        self._spawn("link")  # Last, and not waited for: no goal needs it, and its clients retry.
        self.state.phase = "ready"
        self.home.save(self.state)

    def watch(self) -> None:
        """Keep the services running, until asked to stop or until the home is deleted."""
        while self.home.supervisor_lock.exists():
            time.sleep(0.25)
            for name in self.children:
                with contextlib.suppress(OSError):  # A full disk must not end the stack.
                    self._ensure_running(name)
            with contextlib.suppress(OSError):
                self._refresh_state()

    def _refresh_state(self) -> None:
        """Write the state again if it is lost or old, since clients find the services by it."""
        record = self.home.read_state()
        is_current = record and record.services == self.state.services
        if not is_current and self.home.supervisor_lock.exists():
            self.home.save(self.state)

    def _ensure_running(self, name: str) -> None:
        child = self.children[name]
        # One that dies at once is started again only every two seconds.
        if child.poll() is not None and time.monotonic() > self.started[name] + 2:
            self._recover(name)
            self._spawn(name)
            log.warning("restarted", service=name, exit_code=child.returncode)
        self._trim_log(name)

    def _recover(self, name: str) -> bool:
        """Remove what blocks a stopped service from starting. Return whether a retry may
        succeed."""
        if name == "postgres":
            postgres.unlock(self.home)
        if name == "temporal":
            lifecycle.stop_service(self.state, name)  # The server outlives a relay that was killed.
            return self._replace_temporal_database()
        return self._move_port(name)

    def _move_port(self, name: str) -> bool:
        ports = self.state.ports
        if name not in PORTS or is_free(ports[name]):
            return False
        old_port, ports[name] = ports[name], allocate_port()
        self._report_progress(
            f"Another program has taken port {old_port}, so {name} moves to {ports[name]}"
        )
        if name == "link":
            self._restart("board")  # It reads Purrlink's address at startup.
        return True

    def _replace_temporal_database(self) -> bool:
        """Replace it if it is corrupt, or Temporal cannot start on it. Furrboard is
        authoritative."""
        child = self.children.get("temporal")
        failed = child and 0 < child.returncode < _SIGNAL_EXIT_CODE_BASE
        refused = failed and time.monotonic() < self.started["temporal"] + _STARTUP_WINDOW
        if refused and self.temporal_is_new:
            return False  # The database is not the cause, then.
        self.temporal_is_new = bool(refused) or temporal.is_corrupt(self.home)
        if self.temporal_is_new:
            aside = temporal.archive_database(self.home)
            self._report_progress(
                f"Temporal's database cannot be used, so it is now in {aside}. Goals go on."
            )
            self._restart("board")  # It sets up the namespace as it starts.
        return self.temporal_is_new

    def _restart(self, *names: str) -> None:
        for name in self.children.keys() & names:
            lifecycle.stop_service(self.state, name)
            self.children[name].wait()  # Its last thread may still hold its port.
            self._move_port(name)
            self._spawn(name)

    def _report_progress(self, message: str) -> None:
        log.info("progress", message=message)
        if self.state.phase == "starting":
            self.state.progress.append(message)
        self.home.save(self.state)

    def _spawn(self, name: str) -> None:
        self.home.create()  # In case one of its directories has been deleted.
        if name == "temporal":
            process = self._spawn_temporal()
        elif name == "postgres":
            process = self._start_child(name, postgres.build_command(self.home, self.settings))
        else:
            command = processes.build_argv("embedded-link" if name == "link" else name)
            process = self._start_child(name, command)
        self.state.services[name] = process
        self.home.save(self.state)

    def _spawn_temporal(self) -> Process:
        """Start the server behind its relay. Return the server, whose exit also ends the relay."""
        read_fd, write_fd = os.pipe()
        with os.fdopen(read_fd, "rb") as pid_pipe:
            try:
                command = temporal.build_relay_command(self.home, self.settings, write_fd)
                relay = self._start_child("temporal", command, pass_fds=[write_fd])
            finally:
                os.close(write_fd)
            try:
                return processes.identify(int(pid_pipe.readline()))
            except ValueError, psutil.Error:  # The server did not start, or has exited.
                return relay

    def _start_child(
        self, name: str, command: Sequence[str | Path], pass_fds: Sequence[int] = ()
    ) -> Process:
        variables = os.environ | (temporal.VARIABLES if name == "temporal" else {})
        if name != "worker":  # Only the worker's gateways reach beyond loopback.
            variables = {k: v for k, v in variables.items() if not k.lower().endswith("_proxy")}
        with self.home.get_log_path(name).open("ab") as file:
            child = subprocess.Popen(
                command,
                cwd=self.home.root,
                env=variables,
                stdout=file,
                stderr=file,
                pass_fds=pass_fds,
            )
        self.children[name], self.started[name] = child, time.monotonic()
        return processes.identify(child.pid)

    def _await_listening(self, service: str) -> None:
        deadline = time.monotonic() + _STARTUP_TIMEOUT
        while not (is_listening(self.state.ports[service]) and listeners.find(self.state, service)):
            for name, child in self.children.items():
                if child.poll() is not None:
                    if not self._recover(name):
                        raise self._build_start_error(name)
                    self._spawn(name)
            if time.monotonic() > deadline:
                raise self._build_start_error(service)
            time.sleep(0.05)

    def _build_start_error(self, name: str) -> Unavailable:
        hint = _RESTORE_HINT if name == "postgres" else ""
        return Unavailable(
            f"{name} did not start. {health.format_last_error(self.home, name)}{hint}"
        )

    def _trim_log(self, name: str) -> None:
        path = self.home.get_log_path(name)
        if path.exists() and path.stat().st_size > _MAX_LOG_BYTES:
            path.with_suffix(".old").write_bytes(path.read_bytes())
            os.truncate(path, 0)


def main() -> None:
    home = Home.resolve()
    # Commands test this lock by taking it for a moment, so try more than once.
    for _ in range(20):
        if lock := try_lock(home.supervisor_lock):
            break
        time.sleep(0.05)
    else:
        raise Unavailable(f"Another supervisor runs the stack in {home.root}.")

    last = home.read_state()
    if last:
        lifecycle.stop_services(last)  # In case they outlived a supervisor that was killed.
    state = StackState(
        supervisor=processes.identify(os.getpid()),
        build=lifecycle.get_build_id(),
        # Reuse the last run's ports where they are free, so that addresses stay the same.
        ports={name: allocate_port(last.ports.get(name) if last else None) for name in PORTS},
    )
    supervisor = Supervisor(home, Settings.read(), state)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Raises KeyboardInterrupt.
    try:
        home.save(state)
        supervisor.start()
        supervisor.watch()
    except (PurrallelError, OSError) as error:
        state.error = str(error)
        log.error("stack_failed", why=state.error)
    except KeyboardInterrupt:
        log.info("stopping")
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        state.phase = "failed" if state.error else "stopped"
        with lock:
            try:
                if home.supervisor_lock.exists():
                    home.save(state)
            finally:
                lifecycle.stop_services(state)
