"""The directory that one step works in, with a lock that shows whether anything still uses it.

The worker holds the lock, and so does each sandbox that it starts. Whoever can take the lock
therefore *knows* that all of those processes are gone. A container belongs to its engine and
cannot hold a lock, so it is listed in the lock's file until it is known to have been removed.
"""

import contextlib
import os
import subprocess
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from purrallel.sandbox.host import Host
from purrallel.sandbox.oci import container_reaper
from purrallel.support.files import try_lock

CLAIM_FILE = "claim.json"
_UNSAVED_MARKER = "has-unsaved-changes"
_SECRET_FILES = ("marks", "*/copy-*")
"""The harness's own copies of the goal's secrets, which must not outlive the goal."""


@dataclass(frozen=True)
class Scratch:
    directory: Path
    lock: BinaryIO

    @classmethod
    def create(cls, root: Path, name: str) -> Self:
        directory = root / f"{name}-{uuid.uuid4().hex[:8]}"
        hidden = directory.with_name(
            f".{directory.name}"
        )  # Until it is locked, it looks abandoned.
        hidden.mkdir(parents=True)
        (hidden / "begun").touch()
        lock = try_lock(hidden / "lock")
        assert lock is not None
        return cls(hidden.rename(directory), lock)

    @classmethod
    def iter_abandoned(cls, root: Path) -> Iterator[Self]:
        for directory in sorted(root.glob("[!.]*")):
            try:
                lock = try_lock(directory / "lock")
                is_unused = lock is not None and container_reaper.remove_listed(directory / "lock")
            except OSError:  # Its owner has just removed it.
                continue
            if lock and is_unused:
                yield cls(directory, lock)
            elif lock:
                lock.close()

    @staticmethod
    def get_oldest_start_time(root: Path) -> float:
        """Return when the oldest step that still runs began, or the present time if none runs."""
        times = [time.time()]
        for path in root.glob("[!.]*/lock"):
            with contextlib.suppress(FileNotFoundError):
                if lock := try_lock(path, shared=True):
                    lock.close()
                else:
                    times.append(path.with_name("begun").stat().st_mtime)
        return min(times)

    def remove(self) -> None:
        """Delete the directory, or move it to `Host.unsaved` after `mark_unsaved`."""
        if (self.directory / _UNSAVED_MARKER).exists():
            (target := _get_unsaved_path(self.directory)).parent.mkdir(mode=0o700, exist_ok=True)
            for pattern in _SECRET_FILES:
                for path in self.directory.glob(pattern):
                    remove_tree(path)
            self.directory.rename(target)
        else:
            remove_tree(self.directory)
        self.lock.close()


def mark_unsaved(directory: Path) -> Path:
    """Protect a scratch `directory` with unstored changes from deletion. Return its future path."""
    (directory / _UNSAVED_MARKER).touch()
    return _get_unsaved_path(directory)


def mark_saved(directory: Path) -> None:
    (directory / _UNSAVED_MARKER).unlink(missing_ok=True)


def _get_unsaved_path(directory: Path) -> Path:
    return Host(directory.parents[1]).unsaved / directory.name


def remove_tree(directory: Path) -> None:
    """Remove what a sandbox left, however deep it is nested and whatever its permissions."""
    for command in (["rm", "-rf"], ["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        if os.path.lexists(directory):
            subprocess.run([*command, "--", directory], capture_output=True)


def copy_tree(source: Path, target: Path, *, times: bool = True) -> None:
    """Copy files that a sandbox may have written. Links are copied, and never followed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    preserve = f"--preserve=mode{',timestamps' * times}"
    subprocess.run(["cp", "-RPT", preserve, "--reflink=auto", "--", source, target], check=True)
