"""Real changes: from one published release of a library to the next, tests included."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from purrallel.host.settings import Settings
from tests.support.programs import toolchains

PYTEST = ".venv/bin/python -m pytest -q"


@dataclass(frozen=True)
class Release:
    registry: str
    name: str
    old: str
    new: str
    check: str = PYTEST
    test_dependencies: str = ""
    """Python packages that its tests need."""

    @property
    def title(self):
        return f"{self.name} {self.old} to {self.new}"

    @property
    def install(self):
        """The command with which the library's developer would install its dependencies."""
        if self.registry in ("go", "rust"):
            return "true"
        if self.registry == "npm":
            return "npm install --no-audit --no-fund --no-package-lock --ignore-scripts"
        uv = shlex.quote(str(toolchains.install_uv() / "uv"))
        create_venv = f"{uv} venv --allow-existing --python {shlex.quote(sys.executable)} .venv"
        return (
            f"{create_venv} && {uv} pip install --python .venv -e . "
            f"pytest==8.3.5 {self.test_dependencies}"
        )

    def unpack(self, version, directory):
        """Unpack a release, without the generated files that its repository would not hold."""
        if self.registry == "go":
            module = _run_command(
                toolchains.install_go(), "go", "mod", "download", "-json", f"{self.name}@{version}"
            )
            source = json.loads(module)["Dir"]
            shutil.copytree(source, directory, copy_function=shutil.copyfile, dirs_exist_ok=True)
            subprocess.run(["chmod", "-R", "u+w", directory], check=True)
            return
        unpacked = directory.with_name(f"{directory.name}-unpacked")
        with tarfile.open(self._fetch(version)) as archive:
            archive.extractall(unpacked, filter="data")
        ignored = shutil.ignore_patterns("*.egg-info", "__pycache__")
        shutil.copytree(next(unpacked.iterdir()), directory, ignore=ignored, dirs_exist_ok=True)
        shutil.rmtree(unpacked)

    def _fetch(self, version):
        if self.registry == "rust":
            _run_command(
                toolchains.install_rust(),
                "cargo",
                "info",
                "--registry=crates-io",
                f"{self.name}@{version}",
            )
            cargo = Path(os.environ.get("CARGO_HOME", "~/.cargo")).expanduser()
            return next(cargo.glob(f"registry/cache/*/{self.name}-{version}.crate"))
        directory = Settings().cache / "releases" / f"{self.registry}-{self.name}-{version}"
        directory.mkdir(parents=True, exist_ok=True)
        if not any(directory.iterdir()):
            pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", self.name]
            commands = {
                "pypi": [*pip, f"{self.name}=={version}"],
                "npm": ["npm", "pack", "--ignore-scripts", f"{self.name}@{version}"],
            }
            subprocess.run(commands[self.registry], cwd=directory, check=True, capture_output=True)
        return next(directory.iterdir())


def _run_command(programs, *command):
    variables = os.environ | {"PATH": toolchains.prepend_path(programs)}
    return subprocess.run(command, cwd="/", env=variables, check=True, capture_output=True).stdout


def _list_releases(registry, name, versions, *rest, **more):
    return [Release(registry, name, *pair, *rest, **more) for pair in pairwise(versions.split())]


# A release is listed before its result is known, and is never taken off the list.
RELEASES = [
    Release("pypi", "six", "1.16.0", "1.17.0"),
    Release("pypi", "toolz", "0.12.1", "1.0.0", f"{PYTEST} --doctest-modules toolz"),
    Release("pypi", "cachetools", "5.3.3", "5.4.0", ".venv/bin/python -m unittest"),
    Release("pypi", "itsdangerous", "2.1.2", "2.2.0", test_dependencies="freezegun"),
    Release("pypi", "inflection", "0.4.0", "0.5.1"),
    Release("pypi", "sqlparse", "0.5.0", "0.5.1"),
    Release("pypi", "parse", "1.20.1", "1.20.2", test_dependencies="pytest-cov"),
    Release("pypi", "tabulate", "0.8.10", "0.9.0"),
    Release("pypi", "pathspec", "0.11.2", "0.12.1", ".venv/bin/python -m unittest"),
    Release("pypi", "isodate", "0.6.1", "0.7.2"),
    Release("pypi", "blinker", "1.7.0", "1.8.2", test_dependencies="pytest-asyncio"),
    Release("pypi", "schema", "0.7.5", "0.7.7", test_dependencies="mock"),
    Release("pypi", "h11", "0.14.0", "0.16.0"),
    Release("pypi", "semver", "3.0.2", "3.0.4", test_dependencies="pytest-cov"),
    Release("pypi", "colorama", "0.4.5", "0.4.6", test_dependencies="mock"),
    Release("npm", "minimist", "1.2.7", "1.2.8", "npm run tests-only"),
    Release("npm", "reusify", "1.0.4", "1.1.0", "npx tape test.js"),
    Release("npm", "fastq", "1.17.1", "1.18.0", "npx tape test/test.js test/promise.js"),
    Release(
        "npm",
        "process-warning",
        "4.0.1",
        "5.0.0",
        "node --test test/emit-*.test.js test/index.test.js",
    ),
    Release("npm", "json-schema-traverse", "0.4.1", "1.0.0", "npm run test-spec"),
    *_list_releases(
        "pypi", "cachetools", "5.4.0 5.5.0 5.5.1 5.5.2", ".venv/bin/python -m unittest"
    ),
    *_list_releases("pypi", "sqlparse", "0.5.1 0.5.2 0.5.3"),
    *_list_releases("pypi", "parse", "1.19.1 1.20.0 1.20.1", also="pytest-cov"),
    *_list_releases("pypi", "six", "1.15.0 1.16.0"),
    *_list_releases("pypi", "inflection", "0.3.1 0.4.0"),
    *_list_releases("pypi", "blinker", "1.8.2 1.9.0", also="pytest-asyncio"),
    *_list_releases("pypi", "toolz", "0.12.0 0.12.1", f"{PYTEST} toolz"),
    *_list_releases("pypi", "pathspec", "0.11.1 0.11.2", ".venv/bin/python -m unittest"),
    *_list_releases("pypi", "semver", "3.0.1 3.0.2", also="pytest-cov"),
    *_list_releases("pypi", "iniconfig", "2.0.0 2.1.0"),
    *_list_releases("pypi", "cachetools", "5.2.1 5.3.0 5.3.1", ".venv/bin/python -m unittest"),
    *_list_releases("pypi", "sqlparse", "0.4.3 0.4.4"),
    *_list_releases("pypi", "itsdangerous", "2.1.0 2.1.1 2.1.2", also="freezegun"),
    *_list_releases("pypi", "blinker", "1.6.3 1.7.0", also="pytest-asyncio"),
    *_list_releases(
        "npm", "fastq", "1.18.0 1.19.0 1.19.1", "npx tape test/test.js test/promise.js"
    ),
    *_list_releases("go", "github.com/google/uuid", "v1.4.0 v1.5.0 v1.6.0", "go test ./..."),
    *_list_releases(
        "go", "github.com/Masterminds/semver/v3", "v3.2.0 v3.2.1 v3.3.0", "go test ./..."
    ),
    *_list_releases("rust", "strsim", "0.10.0 0.11.0 0.11.1", "cargo test --lib --tests"),
    *_list_releases("rust", "shlex", "1.1.0 1.2.0", "cargo test --lib --tests"),
]
