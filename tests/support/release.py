"""Earlier releases from git's history. They run on the current interpreter and dependencies."""

import shutil
import site
import subprocess
import venv
from pathlib import Path

from purrallel.sandbox import pidfd
from tests.support.cli import Cli
from tests.support.repos import site_packages

FIRST_RELEASE = "d9b8992bebb2567a549e9dbd2c66ae5c3ee54295"
LATEST_RELEASE = "862481a4a20f89708eab9900595bf61c57241017"
PACKAGES = ("workers", "workflows", "activities", "transport", "domain", "purrallel")
ROOT = Path(__file__).parents[2]


def install_release(current_cli, directory, commit=LATEST_RELEASE):
    """Install the release in `directory`, and return its CLI, with the same home as
    `current_cli`."""
    python = _install(directory, commit)
    result = Cli(current_cli.cwd, (python, "-P", "-c"))("import workers; print(workers.__file__)")
    assert Path(result.expect(0).out.strip()).is_relative_to(directory)
    return Cli(current_cli.cwd, (python, "-P", "-m", "transport.cli"), **current_cli.variables)


def _install(directory, commit):
    """Return the Python of a new environment that has the release, and none of today's source.

    `PYTHONPATH` would not do, since the stack does not pass it on to its services.
    """
    archive = subprocess.run(["git", "archive", commit, *PACKAGES], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, (
        f"This test needs the release, commit {commit[:7]}, in git's history. In a shallow clone, "
        f"run `git fetch --unshallow`. Git said: {archive.stderr.decode()}"
    )
    venv.create(directory, symlinks=True)
    packages = site_packages(directory)
    subprocess.run(["tar", "-x", "-C", packages], input=archive.stdout, check=True)
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    (packages / "purrallel-0.1.0.dist-info").mkdir()
    (packages / "purrallel-0.1.0.dist-info/METADATA").write_text(
        "Name: purrallel\nVersion: 0.1.0\n"
    )
    # The release needs these two functions, which some builds of Python lack.
    shutil.copy(pidfd.__file__, packages / "release_pidfd.py")
    (packages / "pidfd.pth").write_text(
        "import os, signal, release_pidfd; "
        "os.pidfd_open = lambda pid, flags=0, call=release_pidfd.open_pidfd: call(pid); "
        "signal.pidfd_send_signal = release_pidfd.send_signal"
    )
    return directory / "bin/python"
