"""Hashing `find`'s listing of directories. Listing a large Python installation is slow, so
concurrent steps share one listing."""

import functools
import hashlib
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from purrallel.models.ids import Digest


@dataclass
class _Listing:
    lock: threading.Lock = field(default_factory=threading.Lock)
    start_time: float = float("-inf")
    digest: Digest = ""


def hash_listing(directories: Sequence[Path], tests: Sequence[str], stamp: str) -> Digest:
    """The listing always begins after this call does, so it shows every earlier change."""
    if not directories:
        return ""
    request_time = time.monotonic()
    command = ("find", "-H", *map(str, directories), *tests, "-printf", f"{stamp}\\0")
    with (latest := _get_latest(command)).lock:
        if latest.start_time <= request_time:
            start_time = time.monotonic()
            # It fails for a directory that is missing or unreadable, as it would be in a sandbox.
            listed = subprocess.run(command, capture_output=True, check=False).stdout
            latest.digest = hashlib.sha256(b"\0".join(sorted(listed.split(b"\0")))).hexdigest()
            latest.start_time = start_time
        return latest.digest


@functools.lru_cache(maxsize=256)
def _get_latest(_command: tuple[str, ...]) -> _Listing:
    return _Listing()
