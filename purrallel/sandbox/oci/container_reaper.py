"""Ensures that a container is removed, even if the worker that started it dies.

A container is the engine's child and not the worker's. So a reaper, which is this file run as a
process, holds the scratch lock for it, and removes it once the worker exits. In case the reaper
dies too, the lock file lists the container for the lock's next holder.

It imports only the standard library, to start quickly.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_MAX_TRIES = 300


@contextmanager
def ensure_removal(
    engine: str, name: str, lock: BinaryIO, on_output: Callable[[bytes], None]
) -> Iterator[None]:
    """Run a reaper for a container. This exits only once its removal is confirmed."""
    _record_container(lock, name, engine)
    with subprocess.Popen(
        [sys.executable, "-I", "-S", __file__, engine, name],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        pass_fds=[lock.fileno()],
        start_new_session=True,
    ) as reaper:
        try:
            yield
        finally:
            if not remove(engine, name):
                on_output(f"\nWaiting for {engine} to confirm that {name} is gone.\n".encode())
                while not remove(engine, name):
                    time.sleep(1)
            _record_container(lock, name, None)
            reaper.kill()


def remove_listed(lock: Path) -> bool:
    """Whether all the containers that a lock's file lists are now known to be gone."""
    lines = lock.read_bytes().split(b"\n")[:-1]  # After an unfinished line nothing was started.
    listed = dict(map(json.loads, lines))
    return all(remove(engine, name) for name, engine in listed.items() if engine)


def remove(engine: str, name: str) -> bool:
    """Remove a container, and return whether it is gone. One that never existed counts."""
    try:
        result = subprocess.run(
            [engine, "rm", "--force", "--volumes", name],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=15,
        )
    except OSError, subprocess.TimeoutExpired:
        return False
    return result.returncode == 0


def _record_container(lock: BinaryIO, name: str, engine: str | None) -> None:
    os.write(lock.fileno(), f"{json.dumps([name, engine])}\n".encode())


def _run_reaper(engine: str, name: str) -> None:
    sys.stdin.read()  # Nothing is ever sent: this returns when the worker ends.
    for _ in range(_MAX_TRIES):
        if remove(engine, name):
            return
        time.sleep(1)


if __name__ == "__main__":
    _run_reaper(*sys.argv[1:])
