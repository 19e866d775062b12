"""How much of the disk a home takes."""

import contextlib
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

PACKAGE_CACHE_NAME = "shelves"
_CACHES = ("packs", "runs", "mirrors")
_BATCH_SIZE = 500


class Usage(TypedDict):
    bytes: int
    artifact_bytes: int
    cache_bytes: int


def measure_home(home: Path) -> Usage:
    # The caches come first, so that a pack which a step has linked counts as theirs.
    parts = sorted(home.glob("*"), key=lambda part: part.name not in _CACHES)
    sizes = measure([part for part in parts if part.name != PACKAGE_CACHE_NAME])
    package_bytes = sum(map(measure_cache_entry, home.glob(f"{PACKAGE_CACHE_NAME}/*/*")))
    return Usage(
        bytes=sum(sizes.values()) + package_bytes,
        artifact_bytes=sizes.get(home / "artifacts", 0),
        cache_bytes=sum(sizes.get(home / name, 0) for name in _CACHES) + package_bytes,
    )


def measure_cache_entry(entry: Path) -> int:
    """An installation has very many files, and never changes. So it is measured only once."""
    size_file = entry / "bytes"
    with contextlib.suppress(OSError, ValueError):
        return int(size_file.read_text())
    size = measure([entry]).get(entry, 0)
    with contextlib.suppress(OSError):
        size_file.write_text(str(size))
    return size


def measure(paths: Sequence[Path]) -> dict[Path, int]:
    """Return the bytes that each path takes on the disk. One that is gone is left out."""
    sizes: dict[Path, int] = {}
    for start in range(0, len(paths), _BATCH_SIZE):
        du = ["du", "-sk0", "--", *map(str, paths[start : start + _BATCH_SIZE])]
        stdout = subprocess.run(du, capture_output=True, errors="surrogateescape").stdout
        lines = (line.partition("\t") for line in stdout.split("\0")[:-1])
        sizes |= {Path(path): int(kib) * 1024 for kib, _, path in lines}
    return sizes
