"""Installing Purrallel from a git URL, away from this checkout, as users do."""

import subprocess
import venv
from pathlib import Path

from purrallel.host.settings import Settings
from tests.support.programs import toolchains
from tests.support.repos import Repo

ROOT = Path(__file__).parents[2]


def copy_source(directory):
    """Create a git repository with this work tree's files, committed or not."""
    names = Repo(ROOT).git("ls-files", "--cached", "--others", "--exclude-standard").splitlines()
    files = {name: (ROOT / name).read_bytes() for name in names if (ROOT / name).is_file()}
    source = Repo.create(directory, files)
    for name in (name for name in names if (ROOT / name).is_symlink()):
        (directory / name).symlink_to((ROOT / name).readlink())
    source.git("add", "--all")
    source.git("commit", "--amend", "--no-edit")
    return source


def install(source, environment, *uv_options):
    """Install `source` into a new virtual environment, as `uv tool install` does."""
    venv.create(environment, symlinks=True)
    options = ["--python", environment / "bin/python", "--constraint", ROOT / "constraints.txt"]
    options += [
        "--cache-dir",
        Settings().cache / "test-uv-downloads",
        "--link-mode=copy",
        *uv_options,
    ]
    requirement = f"git+file://{source.path}"
    subprocess.run(
        [toolchains.install_uv() / "uv", "pip", "install", *options, requirement], check=True
    )
