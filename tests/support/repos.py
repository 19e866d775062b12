"""Real git repositories and Python environments for the tests to work on."""

import importlib.metadata
import os
import shutil
import subprocess
import venv
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

CHECK = "python -m pytest -q"
QUICK_CHECK = "grep -q 'total % people' bills.py"
"""Like the tests, it fails on the base and passes with the fix, but it takes no time."""
BUGGY = "def split(total, people):\n    return [total // people] * people\n"
FIXED = (
    "def split(total, people):\n"
    "    return [total // people + (at < total % people) for at in range(people)]\n"
)
TESTS = """\
from bills import split


def test_even():
    assert split(90, 3) == [30, 30, 30]


def test_remainder():
    assert sum(split(100, 3)) == 100
"""
BILLS = {"bills.py": BUGGY, "tests/test_bills.py": TESTS}


def write_command(path, text):
    """Return a shell command that writes `text` to `path`."""
    return (
        f"mkdir -p \"$(dirname '{path}')\"; cat > '{path}' <<'END'\n{dedent(text).rstrip()}\nEND\n"
    )


FIX = write_command("bills.py", FIXED)


def build_retry_agent(first_command):
    """Return an agent that runs `first_command` on its first attempt, and `FIX` on later ones."""
    return f'case "$PURRALLEL_ATTEMPT" in *.1) {first_command};; *) {FIX};; esac'


@dataclass
class Repo:
    path: Path

    @classmethod
    def create(cls, path, files, *options):
        path.mkdir(parents=True)
        repo = cls(path)
        repo.git("init", "--initial-branch=main", *options)
        repo.commit(files)
        return repo

    def git(self, *arguments):
        process = subprocess.run(["git", *arguments], cwd=self.path, capture_output=True)
        assert process.returncode == 0, process.stderr.decode()
        return os.fsdecode(process.stdout).removesuffix("\n")

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            data = text if isinstance(text, bytes) else dedent(text).encode()
            (self.path / name).write_bytes(data)

    def script(self, name, text):
        self.write({name: f"#!/bin/sh\n{text}"})
        (self.path / name).chmod(0o755)

    def commit(self, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "A commit")

    def compute_edits(self, changes):
        """Return new contents by path. A change is `(path, old, new)`, `(path, text)` or `(path,
        None)`."""
        texts = {}
        for path, *edit in changes:
            if len(edit) == 2:
                before = texts.get(path) or (self.path / path).read_text()
                assert edit[0] in before
                texts[path] = before.replace(*edit)
            else:
                texts[path] = edit[0] and dedent(edit[0])
        return texts

    def changed(self, branch):
        return self.git("diff", "--name-only", "--no-renames", "HEAD", branch).splitlines()

    def list_delivery_branches(self):
        return self.git("branch", "--list", "purrallel/*", "--format=%(refname:short)").split()


def make_venv(path):
    """A real environment with pytest and ruff, copied from this one so that it needs no network."""
    venv.create(path, symlinks=True)
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments", "ruff"):
        for file in importlib.metadata.files(name):
            (copy := site_packages(path) / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file.locate(), copy)
    launcher = f"#!{path}/bin/python\nimport pytest\nraise SystemExit(pytest.main())\n"
    (path / "bin/pytest").write_text(launcher)
    (path / "bin/pytest").chmod(0o755)


def site_packages(environment):
    return next(environment.glob("lib/python*/site-packages"))
