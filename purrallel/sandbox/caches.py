"""Enforces the age and size limits of this machine's caches."""

import contextlib
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from purrallel.git import mirrors
from purrallel.git.packs import pack_cache
from purrallel.host import disk_usage
from purrallel.host.settings import Settings
from purrallel.sandbox.host import Host
from purrallel.sandbox.workspace.scratch import Scratch, remove_tree

HOUR, DAY = 3600, 24 * 3600
_RETAINED_INSTALLATIONS = 8
"""How many of a project's installations and build caches are kept for more than a day."""
_GRACE_SECONDS = 30
"""For how many seconds the cap spares an entry, which the goal's next step is likely to need."""


@dataclass(frozen=True)
class _Entry:
    path: Path
    marker: Path
    """The file or directory that is touched at each use."""
    size: int
    last_used: float
    ttl: float
    """For how long it is kept while nothing uses it."""


def trim_caches(host: Host, period: float = 14 * DAY) -> int:
    """Remove entries unused for `period`, then the least recently used until the rest fit the cap.
    Return the count removed. Entries that a running step may be using are kept."""
    entries = sorted(_list_entries(host, period), key=lambda entry: entry.last_used)
    excess = sum(entry.size for entry in entries) - Settings.read().max_cache_size
    now, busy_since = time.time(), Scratch.get_oldest_start_time(host.scratch)
    (trash := host.root / "trash").mkdir(exist_ok=True)

    removed = 0
    for entry in sorted(entries, key=lambda entry: now - entry.last_used < entry.ttl):
        # A promoter has no scratch directory to show that it is at work on a mirror.
        needed_since = (
            now - HOUR if entry.path.parent.name == mirrors.DIRECTORY_NAME else busy_since
        )
        ttl = min(entry.ttl, _GRACE_SECONDS) if excess > 0 else entry.ttl
        if now - entry.last_used >= ttl and _get_mtime(entry.marker) < needed_since:
            with contextlib.suppress(FileNotFoundError):  # Another worker is at it too.
                entry.path.rename(trash / uuid.uuid4().hex)  # So no step finds half of it.
                removed += 1
            excess -= entry.size
    for path in trash.iterdir():
        remove_tree(path)
    return removed


def _list_entries(host: Host, period: float) -> list[_Entry]:
    paths = [*host.root.glob(f"{pack_cache.DIRECTORY_NAME}/*/*"), *host.runs.glob("*/*")]
    paths += host.root.glob(f"{mirrors.DIRECTORY_NAME}/*")
    sizes = disk_usage.measure(paths)
    entries = [_Entry(path, path, size, _get_mtime(path), period) for path, size in sizes.items()]
    for cache in host.install_caches.glob("*"):
        markers = sorted(
            ((_get_mtime(marker), marker) for marker in cache.glob("*/used")), reverse=True
        )
        for rank, (used, marker) in enumerate(markers):
            ttl = period if rank < _RETAINED_INSTALLATIONS else min(period, DAY)
            size = disk_usage.measure_cache_entry(marker.parent)
            entries.append(_Entry(marker.parent, marker, size, used, ttl))
    return entries


def _get_mtime(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return time.time()
