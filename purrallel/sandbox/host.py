"""A worker's directories."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from purrallel.host import disk_usage
from purrallel.support.units import MIB

MIN_FREE_BYTES = 32 * MIB


@dataclass(frozen=True)
class Host:
    root: Path

    @property
    def scratch(self) -> Path:
        return self.root / "work"

    @property
    def unsaved(self) -> Path:
        """Where a workspace goes, for a person to look at, when its work could not be stored."""
        return self.root / "unsaved"

    @property
    def install_caches(self) -> Path:
        """Installations and build caches."""
        return self.root / disk_usage.PACKAGE_CACHE_NAME

    @property
    def runs(self) -> Path:
        """The result cache of `purrallel check`. Goals' results are on the board."""
        return self.root / "runs"

    @property
    def is_full(self) -> bool:
        return shutil.disk_usage(self.root).free < MIN_FREE_BYTES
