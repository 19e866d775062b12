"""Finding a bubblewrap that works here, and saying what to do when there is none."""

import functools
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from purrallel.host import binaries
from purrallel.host.settings import Settings
from purrallel.sandbox.spec import SandboxUnavailableError
from purrallel.sandbox.workspace.scratch import remove_tree
from purrallel.support.text import to_one_line

ISOLATION = ["--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000"]
ISOLATION += ["--cap-drop", "ALL", "--die-with-parent", "--new-session", "--hostname", "sandbox"]

Overlays = Literal["on disk", "in memory", "copies"]


@dataclass(frozen=True)
class Bubblewrap:
    path: Path
    overlays: Overlays


@functools.cache
def find(scratch_root: Path) -> Bubblewrap:
    """Find bubblewrap. The system's comes first, since security profiles name that one."""
    if not sys.platform.startswith("linux"):
        raise SandboxUnavailableError(
            "The sandbox needs Linux, and nothing is run without one. Use a Linux virtual machine, "
            "as docs/macos-and-windows.md in Purrallel's repository describes. Or install podman "
            'or docker, and name an image in the goal or purrallel.toml: image = "NAME@sha256:…"'
        )
    settings = Settings.read()
    fetched = binaries.get_program_path(settings, "bwrap")
    first = _probe(Path(settings.bwrap or shutil.which("bwrap") or fetched), scratch_root)
    if first.overlays == "copies" and not settings.bwrap and _try_sandbox(fetched) is None:
        return _probe(fetched, scratch_root)
    return first


def require_working(scratch_root: Path) -> None:
    """Start a sandbox now. The host's rules may have changed since bubblewrap was found."""
    if failure := _try_sandbox(path := find(scratch_root).path):
        raise SandboxUnavailableError(_format_startup_error(path, failure))


def _probe(path: Path, scratch_root: Path) -> Bubblewrap:
    if failure := _try_sandbox(path):
        raise SandboxUnavailableError(_format_startup_error(path, failure))

    scratch_root.mkdir(parents=True, exist_ok=True)
    directory = Path(tempfile.mkdtemp(prefix=".probe-", dir=scratch_root))
    lower, upper, work = parts = [directory / name for name in ("lower", "upper", "work")]
    for part in parts:
        part.mkdir()
    try:
        if _try_sandbox(path, "--overlay-src", lower, "--overlay", upper, work, lower) is None:
            return Bubblewrap(path, "on disk")
        in_memory = _try_sandbox(path, "--overlay-src", lower, "--tmp-overlay", lower) is None
        return Bubblewrap(path, "in memory" if in_memory else "copies")
    finally:
        remove_tree(directory)


def _try_sandbox(path: Path, *extra_args: str | Path) -> str | None:
    """Run `true` in a sandbox. Returns what went wrong, if anything did."""
    mounts = ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    try:
        result = subprocess.run(
            [path, *ISOLATION, *mounts, *extra_args, "/bin/sh", "-c", "true"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    failure = to_one_line(result.stderr.decode(errors="replace"), 300)
    return (failure or f"exit {result.returncode}") if result.returncode else None


def _format_startup_error(path: Path, failure: str) -> str:
    return (
        f"The sandbox cannot start, and nothing is run without it. "
        f"bubblewrap ({path}) said: {failure}\n"
        "It needs unprivileged user namespaces. Where AppArmor restricts them, as on Ubuntu 24.04, "
        "put this in /etc/apparmor.d/purrallel, and run `sudo systemctl reload apparmor`:\n"
        f"  abi <abi/4.0>,\n  profile purrallel {path} flags=(unconfined) {{ userns, }}\n"
        "Elsewhere, try `sudo sysctl user.max_user_namespaces=15000`; a container must allow them "
        "too. Then run `purrallel down` and `purrallel doctor`."
    )
