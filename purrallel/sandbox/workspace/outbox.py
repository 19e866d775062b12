"""A directory in which a sandbox leaves small files for the harness."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from purrallel.sandbox.spec import Access, Mount
from purrallel.sandbox.workspace.workspace import Workspace

OUTBOX = Path("/purrallel/out")


@dataclass(frozen=True)
class Outbox:
    directory: Path

    @classmethod
    def from_workspace(cls, workspace: Workspace) -> Self:
        (directory := workspace.directory / "out").mkdir(parents=True, exist_ok=True)
        return cls(directory)

    @property
    def mount(self) -> Mount:
        return Mount(self.directory, OUTBOX, Access.WRITE)

    def read(self, name: str, max_bytes: int) -> bytes:
        """Return the start of a plain file. A link, a pipe or a directory counts as empty."""
        try:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(self.directory / name, flags), "rb") as file:
                return file.read(max_bytes) or b""
        except OSError:
            return b""

    def read_text(self, name: str, max_bytes: int) -> str:
        return self.read(name, max_bytes).decode("utf-8-sig", "replace")
