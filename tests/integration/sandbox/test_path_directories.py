"""Of a directory on `PATH`, a sandbox sees only the programs."""

import venv

import pytest

from tests.support.programs.toolchains import prepend_path
from tests.support.repos import Repo
from tests.support.validator import Validator


@pytest.mark.parametrize("kind", ["plain", "large", "venv"])
def test_files_that_are_not_programs_are_not_readable(tmp_path, kind):
    directory = Repo(tmp_path / "tools/bin")
    if kind == "venv":
        venv.create(directory.path.parent, symlinks=True)
    else:
        directory.write({"notes.txt": "path-secret", "keys/deploy": "path-secret"})
    for index in range(201 if kind == "large" else 1):
        directory.script(f"tool-{index}", "echo it-ran")
    directory.write({"token": "path-secret"})
    (directory.path / "token").chmod(0o600)
    (directory.path / "tool-0").chmod(0o700)

    check = f"cd {directory.path}; cat token notes.txt keys/deploy; tool-0"
    validator = Validator(
        tmp_path, {"README": ""}, check, shell={"PATH": prepend_path(directory.path)}
    )

    assert b"it-ran" in validator.captured_output
    assert b"path-secret" not in validator.captured_output
