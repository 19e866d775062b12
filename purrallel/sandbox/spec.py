"""A sandbox's inputs and results."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO

from purrallel.models.errors import Unavailable
from purrallel.models.goals.spec import Caps
from purrallel.models.results.evidence import RunProgress


class SandboxUnavailableError(Unavailable):
    """Commands cannot be confined on this machine, and so none is run."""


class StoppedError(Exception):
    """The caller asked for the run to stop, and all of its processes are gone."""


class Access(Enum):
    READ = auto()
    WRITE = auto()
    EPHEMERAL = auto()  # It can be written to, and the source never changes.
    OVERLAY = auto()  # Like EPHEMERAL, but too large to copy: read-only without overlayfs.
    SEALED = auto()  # Like READ, but other mounts may lie in it at paths that the source lacks.


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    access: Access = Access.READ
    masks_file: bool = False
    """Whether it only hides a file of the work tree, which must still be there afterwards."""


@dataclass(frozen=True)
class SandboxSpec:
    command: str
    cwd: Path
    home: Path
    variables: Mapping[str, str]
    mounts: Sequence[Mount]
    links: Mapping[Path, str]
    directory: Path
    """The host directory for all that the sandbox writes. The disk cap limits its growth."""
    caps: Caps
    timeout: float
    stdin: Path | None = None
    home_files: Mapping[str, str] = field(default_factory=dict)
    """The text of the files that the fresh home starts with, by their paths in it."""


@dataclass(frozen=True)
class RunControl:
    """How the caller stops a sandbox, receives its output, and knows when it is gone."""

    stop: threading.Event
    on_output: Callable[[bytes], None]
    lock: BinaryIO
    """A locked file, which stays open for as long as any of the sandbox's processes lives."""
    get_paused_seconds: Callable[[], float] = lambda: 0
    """The seconds so far that do not count towards the timeout."""
    running: list[Callable[[], RunProgress]] = field(default_factory=list)
    """For each run of a check that is under way, a function that tells how far it has got."""
    on_load: Callable[[int], None] | None = None
    """Is told, several times a second, how many of the sandbox's threads want a core."""
    on_idle: Callable[[int | None], None] = lambda _seconds: None
    """Receives `Watchdog.idle_seconds` several times a second."""

    def write_heading(self, heading: str) -> None:
        self.on_output(f"\n── {heading}\n".encode())


@dataclass(frozen=True)
class ExitStatus:
    code: int
    exceeded_cap: str | None
    """The cap that ended the run, in words."""
    output: str
    """The end of what it printed."""
