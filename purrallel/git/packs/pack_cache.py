"""This machine's copies of a project's stored packs, each with its index.

A step uses hard links to them, so a copy may be deleted at any time.
"""

import contextlib
import os
import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from purrallel.models.ids import Digest, derive_project_id
from purrallel.models.snapshots import Base, Pack
from purrallel.support.files import open_atomic

DIRECTORY_NAME = "packs"
_LAST_CHECKED = "last-checked.json"


@dataclass(frozen=True)
class PackCache:
    directory: Path

    @classmethod
    def from_checkout(cls, home: Path, checkout: str) -> Self:
        return cls(home / DIRECTORY_NAME / derive_project_id(checkout))

    def link(self, digest: Digest, objects: Path, fetch: Callable[[Digest, Path], None]) -> None:
        """Hard-link a pack into `objects`. On a cache miss, `fetch` writes and indexes it."""
        (objects / "pack").mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(OSError):
            os.utime(self.directory / digest)
            _link(digest, self.directory / digest, objects)
            return

        # The step's own copy comes first, since a clean-up may remove the cache's at once.
        fetch(digest, path := objects / f"pack/pack-{digest}.pack")
        with path.open("rb") as file:
            os.fsync(file.fileno())  # Later goals share it, so a power cut must not leave half.
        temporary = self.directory / f"draft-{uuid.uuid4().hex}"
        try:
            (temporary / "pack").mkdir(parents=True)
            _link(digest, objects, temporary)
            temporary.rename(self.directory / digest)
        except OSError:  # Another step was quicker.
            shutil.rmtree(temporary, ignore_errors=True)

    def read_last_checked(self) -> tuple[Pack, ...]:
        """Return the packs that `purrallel check` last used, if all of them are still here."""
        try:
            base = Base.model_validate_json((self.directory / _LAST_CHECKED).read_bytes())
            for digest in base.packs:
                os.utime(self.directory / digest)
        except OSError, ValidationError:
            return ()
        return base.contents

    def record_checked(self, base: Base) -> None:
        with open_atomic(self.directory / _LAST_CHECKED) as file:
            file.write(base.model_dump_json().encode())


def _link(digest: Digest, source: Path, target: Path) -> None:
    for name in (f"pack/pack-{digest}.pack", f"pack/pack-{digest}.idx"):
        with contextlib.suppress(FileExistsError):
            (target / name).hardlink_to(source / name)
