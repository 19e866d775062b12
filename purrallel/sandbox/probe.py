"""Tests whether this machine can run a sandbox."""

import sys

from purrallel.host.home import Home
from purrallel.sandbox import bubblewrap as program
from purrallel.sandbox.host import Host
from purrallel.sandbox.oci import engines
from purrallel.sandbox.spec import SandboxUnavailableError


def probe_sandbox() -> str:
    """Return a description of the sandbox, or raise `SandboxUnavailableError`."""
    if not sys.platform.startswith("linux"):
        hint = "Other goals need Linux: see docs/macos-and-windows.md in Purrallel's repository."
        try:
            return f"{engines.find().path}, for goals that name an image. {hint}"
        except SandboxUnavailableError as error:
            raise SandboxUnavailableError(
                f"{error}\nThat is for goals that name an image. {hint}"
            ) from None

    # Most goals need no engine, so it is located and not run, which could start its daemon.
    engine = f"engine for images: {engines.locate() or 'none found'}"
    try:
        bubblewrap = program.find(Host(Home.resolve().root).scratch)
    except SandboxUnavailableError as error:
        raise SandboxUnavailableError(
            f"{error}\nGoals that name an image do without it ({engine})."
        ) from None
    return f"{bubblewrap.path} (overlays: {bubblewrap.overlays}); {engine}"
