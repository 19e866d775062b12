"""A project's installations and build caches on this host. An entry appears whole, never changes,
and is only ever mounted under a throwaway layer."""

import contextlib
from pathlib import Path


def is_ready(entry: Path) -> bool:
    """Say whether an entry exists. If it does, mark it as used, so that it is not pruned."""
    try:
        (entry / "used").touch()
    except FileNotFoundError:
        return False
    return True


def publish(draft: Path, entry: Path) -> None:
    (draft / "used").touch()
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.suppress(OSError):  # Another run published the same entry first.
        draft.rename(entry)
