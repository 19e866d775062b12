"""The private copies of the installation that the stack runs from."""

import os
import subprocess
from pathlib import Path

import pytest

from purrallel.client.stack import runtimes
from purrallel.host import processes

PRINT_MODULE_PATHS = """
import importlib.util
for name in ("purrallel.workers", "purrallel", "temporalio", "socksio", "greenlet"):
    print(importlib.util.find_spec(name).origin)
"""
HOLD_RUNTIME = """
from purrallel.client.stack import runtimes
with runtimes.lock_current_runtime():
    input("locked\\n")
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("runtimes")


@pytest.fixture(scope="module")
def python(root):
    return runtimes.prepare_runtime(root)


def test_modules_and_transitive_dependencies_load_from_the_copy(root, python):
    paths = subprocess.check_output([python, "-P", "-c", PRINT_MODULE_PATHS], text=True).split()

    assert [Path(path).is_relative_to(root) for path in paths] == [True] * 5
    assert list(root.glob("*/playwright")) == []


def test_a_damaged_copy_is_repaired(root, python):
    (truncated,) = root.glob("*/httpx2/_client.py")
    (deleted,) = root.glob("*/lib/*/site-packages/workers/__main__.py")
    expected = [truncated.read_bytes(), deleted.read_bytes()]
    truncated.write_bytes(b"")
    deleted.unlink()

    assert runtimes.prepare_runtime(root) == python
    assert [truncated.read_bytes(), deleted.read_bytes()] == expected


def test_an_old_runtime_is_removed_only_when_no_process_uses_it(root, python):
    (unused := root / "python-unused").mkdir()
    (unused / runtimes._LOCK_NAME).touch()
    for lock in root.glob(f"*/{runtimes._LOCK_NAME}"):
        os.utime(lock, (0, 0))

    command = [python, "-P", "-c", HOLD_RUNTIME]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"locked\n"
        runtimes._remove_unused(root)
        process.communicate(b"\n")

    assert not unused.exists()
    assert python.exists()
    assert len(list(root.glob("dependencies-*"))) == 1


def test_without_a_writable_cache_the_installation_itself_is_used(tmp_path, monkeypatch):
    (tmp_path / "runtimes").touch()
    monkeypatch.setenv("PURRALLEL_CACHE", str(tmp_path))
    notices = []

    assert runtimes.build_command("worker", notify=notices.append) == processes.build_argv("worker")
    assert "Stop it before you install another version" in notices[0]
