"""The programs that the embedded stack fetches, and where all homes share them."""

import hashlib
from pathlib import Path

from purrallel.host import processes
from purrallel.host.settings import Settings
from purrallel.support.text import Notify

PINNED = ("temporalio-cli==1.7.0", "postgresql==18.6", "bubblewrap==0.11.1")


def get_prefix(settings: Settings) -> Path:
    return settings.cache / f"tools-{hashlib.sha256(str(PINNED).encode()).hexdigest()[:8]}"


def get_program_path(settings: Settings, name: str) -> Path:
    return get_prefix(settings) / "bin" / name


def get_marker_path(directory: Path) -> Path:
    """Return the marker file that is written once `directory` is fully installed."""
    return directory / "complete"


def ensure_installed(notify: Notify) -> Path:
    if not get_marker_path(directory := get_prefix(Settings.read())).exists():
        notify("Fetching Temporal, Postgres and bubblewrap from conda-forge (once)")
        processes.run_subprocess("provision")
    return directory
