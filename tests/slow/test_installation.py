"""Installed away from this checkout, as users install it."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from purrallel.sandbox.workspace.scratch import remove_tree
from tests.support.cli import Cli
from tests.support.installation import copy_source, install
from tests.support.programs.conda_forge import install_conda_packages
from tests.support.repos import BILLS, FIX, Repo

NOBODY = 65534


@pytest.fixture
def install_root():
    """A directory that, unlike pytest's, another user can be given access to."""
    directory = Path(tempfile.mkdtemp(prefix="purrallel-install-")).resolve()
    yield directory
    remove_tree(directory)


def assert_goal_and_demo_run(place, prepare_user):
    repo = Repo.create(place / "bills", BILLS)
    repo.script("my-agent", f"{FIX}mkdir shut; touch shut/in; chmod 000 shut/in shut")
    cli = Cli(
        repo.path,
        (*prepare_user(), place / "app/bin/purrallel"),
        PATH=f"{place / 'app/bin'}:/usr/bin:/bin",
        PURRALLEL_HOME=str(place / "stack"),
        TMPDIR=str(place),
    )
    try:
        assert cli.run("./my-agent").expect(0).json["evidence"] == "proved"

        demo = cli("demo").expect(0).out
        assert "shell scripts, not models" in demo
        assert demo.index("rejected") < demo.index("Delivered") < demo.index("is pseudo-tested")
        assert cli("status", "--json").json["services"]["temporal"]["url"] in demo
    finally:
        cli("down").expect(0)


def test_from_a_git_url_as_an_ordinary_user(tmp_path, install_root, monkeypatch):
    """A wheel is made of it, so whatever a wheel would lack is missed here."""
    install(copy_source(tmp_path / "purrallel"), install_root / "app")

    def prepare_unprivileged_user():
        if os.geteuid() != 0:
            return ()
        # This Python may live under root's home, so the user gets a copy of it.
        python = Path(sys.executable).resolve()
        if not all(directory.stat().st_mode & 1 for directory in python.parents):
            ignored = shutil.ignore_patterns("site-packages", "test", "__pycache__")
            shutil.copytree(sys.base_prefix, install_root / "python", symlinks=True, ignore=ignored)
            monkeypatch.setenv("LD_LIBRARY_PATH", str(install_root / "python/lib"))
            for link in (install_root / "app/bin").glob("python*"):
                link.unlink()
            copy = install_root / "python/bin" / python.name
            subprocess.run([copy, "-m", "venv", "--without-pip", install_root / "app"], check=True)
        monkeypatch.setenv("PURRALLEL_CACHE", str(install_root / "cache"))
        monkeypatch.setenv("HOME", str(install_root))
        subprocess.run(["chown", "-Rh", f"{NOBODY}:{NOBODY}", install_root], check=True)
        return ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")

    assert_goal_and_demo_run(install_root, prepare_unprivileged_user)


def test_pip_upgrades_a_wheel_to_a_later_commit_from_a_git_url(tmp_path):
    source = copy_source(tmp_path / "purrallel")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "app"], check=True)
    pip = Cli(tmp_path, (tmp_path / "app/bin/pip",))
    pip("wheel", "--no-deps", source.path).expect(0)
    pip("install", "--no-deps", *tmp_path.glob("purrallel-*.whl")).expect(0)
    assert source.git("rev-parse", "HEAD")[:7] in pip("show", "purrallel").out

    source.git("commit", "--allow-empty", "--message", "A later commit")
    pip("install", "--no-deps", "--upgrade", f"git+file://{source.path}").expect(0)

    assert source.git("rev-parse", "HEAD")[:7] in pip("show", "purrallel").out


def test_make_install_fetches_python_where_python3_is_another_version(tmp_path):
    source = copy_source(tmp_path / "purrallel")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(install_conda_packages("python=3.10") / "python3")
    (tmp_path / "bin/python3.14").symlink_to("/bin/false")
    make = Cli(source.path, ("make",), HOME=str(tmp_path), PATH=f"{tmp_path}/bin:/usr/bin:/bin")

    result = make("install").expect(0)

    assert "Fetching Python 3.14" in result.err
    assert f"Installed purrallel 0.2.dev1+g{source.git('rev-parse', 'HEAD')[:7]}" in result.out
