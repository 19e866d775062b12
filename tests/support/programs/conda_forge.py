"""Programs from conda-forge that only the tests need, installed once into the cache."""

import subprocess
import sys

from purrallel.host import binaries
from purrallel.host.settings import Settings

_INSTALL = """
import os, pathlib, sys, purrallel.workers.stack.provision
purrallel.workers.stack.provision.install(sys.argv[2:], pathlib.Path(sys.argv[1]))
os._exit(0)
"""


def install_conda_packages(*packages):
    """Install `packages` into the cache once, and return their `bin` directory."""
    prefix = Settings().cache / f"test-{packages[0]}"
    if not binaries.get_marker_path(prefix).exists():
        subprocess.run([sys.executable, "-c", _INSTALL, prefix, *packages], check=True)
    return prefix / "bin"
