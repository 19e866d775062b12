"""Running Purrallel's own processes, and finding them later by pid and start time."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import psutil

from purrallel.host.home import Process
from purrallel.models.errors import BadInput, Unavailable
from purrallel.support.termination import register_cleanup

_PARENT_PIPE_VARIABLE = "PURRALLEL_PARENT_PIPE"
_STOP_TIMEOUT = 10


def build_argv(name: str, *arguments: str) -> list[str]:
    """Return the command for one of Purrallel's processes. It imports nothing from the cwd."""
    return [sys.executable, "-E", "-Xutf8", "-P", "-m", "purrallel.workers", name, *arguments]


def run_subprocess(name: str, *arguments: str) -> str:
    """Run one of Purrallel's processes to its end, and return what it printed."""
    with _start_child(build_argv(name, *arguments), subprocess.DEVNULL, subprocess.PIPE) as process:
        stdout, stderr = process.communicate()
    _require_success(process.returncode, stdout or stderr)
    return stdout.strip()


@contextlib.contextmanager
def _start_child(
    command: list[str], stdin: IO[str] | int, stderr: IO[str] | int
) -> Iterator[subprocess.Popen[str]]:
    """Start a process that ends with the block, or with this process however that ends."""
    read_end, write_end = os.pipe()
    with (
        os.fdopen(read_end),
        os.fdopen(write_end, "w"),
        subprocess.Popen(
            command,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, _PARENT_PIPE_VARIABLE: str(read_end)},
            pass_fds=[read_end],
            # Outside this process group it survives a SIGKILL of the group, and removes its files.
            start_new_session=True,
        ) as process,
        register_cleanup(functools.partial(terminate, identify(process.pid), _STOP_TIMEOUT)),
    ):
        yield process


def terminate_with_parent() -> None:
    """In a process from `_start_child`, raise SIGTERM once the parent's pipe end is closed."""

    def wait_for_parent_exit(descriptor: int) -> None:
        os.read(descriptor, 1)
        signal.pthread_kill(main_thread_id, signal.SIGTERM)

    main_thread_id = threading.get_ident()
    if descriptor := os.environ.pop(_PARENT_PIPE_VARIABLE, None):
        threading.Thread(target=wait_for_parent_exit, args=(int(descriptor),), daemon=True).start()


def _require_success(code: int, output: str) -> None:
    if code < 0:
        raise Unavailable(f"A child process was killed by signal {-code}. Run the command again.")
    if code:
        raise (BadInput if code == 2 else Unavailable)(output.strip())


def identify(pid: int) -> Process:
    # Counted from boot, which unlike the wall clock does not shift.
    started = psutil.Process(pid).create_time() - psutil.boot_time()
    return Process(pid=pid, started=started, boot=_read_boot_id())


@functools.cache
def _read_boot_id() -> str | None:
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return None


def get_uptime(process: Process) -> float:
    return time.time() - psutil.boot_time() - process.started


def get_program(process: Process) -> Path | None:
    """Return `argv[0]` of `process`, or None if it has exited."""
    with contextlib.suppress(psutil.Error, IndexError):
        if is_alive(process):
            return Path(psutil.Process(process.pid).cmdline()[0])
    return None


def is_suspended(process: Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED
    return False


def is_alive(process: Process) -> bool:
    if process.boot not in (None, _read_boot_id()):
        return False
    try:
        same = abs(identify(process.pid).started - process.started) < 0.5
        return same and psutil.Process(process.pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def terminate(
    process: Process, timeout: float, stop_signal: signal.Signals = signal.SIGTERM
) -> None:
    """Send `stop_signal`, and then SIGKILL if `process` is alive after `timeout` seconds."""
    for signal_number in (stop_signal, signal.SIGKILL):
        if not is_alive(process):
            return
        with contextlib.suppress(psutil.Error):
            psutil.Process(process.pid).send_signal(signal_number)
            psutil.Process(process.pid).resume()
        deadline = time.monotonic() + timeout
        while is_alive(process) and time.monotonic() < deadline:
            time.sleep(0.02)
