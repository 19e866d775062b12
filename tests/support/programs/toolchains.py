"""Toolchains, runners and package managers at pinned versions, installed once into the cache."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from purrallel.host import binaries
from purrallel.host.settings import Settings
from purrallel.support.files import lock_file
from tests.support.programs import debian
from tests.support.programs.conda_forge import install_conda_packages


@cache
def install_node():
    return install_conda_packages("nodejs=26")


@cache
def install_go():
    return install_conda_packages("go-nocgo=1.26.3")


@cache
def install_rust():
    return install_conda_packages("rust=1.96.0")


@cache
def install_js_runners():
    return _install_from_npm("jest@30.5.2", "vitest@5.1.2", "mocha@12.0.3")


@cache
def install_pnpm():
    return _install_from_npm("pnpm@12.31.0") / ".bin"


@cache
def install_turbo():
    return _install_from_npm("turbo@2.11.20") / ".bin"


@cache
def install_task_tools():
    packages = ("nx@24.2.1", "lerna@10.1.3", "npm-run-all2@9.1.0", "concurrently@10.1.0")
    return _install_from_npm(*packages) / ".bin"


@cache
def install_uv():
    return _install_from_pypi("uv", "0.14.1")


@cache
def install_poetry():
    return _install_from_pypi("poetry", "2.5.4")


@cache
def install_yarn():
    return _install_from_npm("yarn@1.22.22") / ".bin"


@cache
def install_yarn_berry():
    return _install_from_npm("@yarnpkg/cli-dist@4.19.0") / ".bin"


@cache
def install_bun():
    return _install_from_npm("bun@1.5.0") / ".bin"


@cache
def install_tox():
    return _install_from_pypi("tox", "4.71.1")


@cache
def install_nox():
    return _install_from_pypi("nox", "2026.12.24")


@cache
def install_cmake():
    """Return the directory of the host's CMake if it has a compiler, or else conda-forge's."""
    return _find_on_host("ctest", "cc", "make") or install_conda_packages(
        "cmake", "c-compiler", "make"
    )


@cache
def install_maven():
    return _find_on_host("mvn", "javac") or install_conda_packages("maven", "openjdk=17")


@cache
def install_gradle():
    # The first package names the directory, and Java ends a `-javaagent` path at a `=`.
    return install_conda_packages("gradle", "gradle=9.3.1", "openjdk=17")


@cache
def install_maven_repo():
    """Debian's libraries and plugins for Maven, as a repository with no links in it."""
    plugins = ("libmaven-compiler-plugin-java", "libmaven-resources-plugin-java")
    with _lock_cache_directory("maven-repository") as (directory, is_empty):
        if is_empty:
            root = debian.unpack(
                directory, *plugins, "libsurefire-java", "junit4", all_dependencies=True
            )
            source, copy = root / "usr/share/maven-repo", directory / "repository"
            for file in filter(Path.is_file, source.rglob("*")):
                (path := copy / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, path)
            shutil.rmtree(root)
    return directory / "repository"


def _find_on_host(*programs):
    return all(map(shutil.which, programs)) and Path(shutil.which(programs[0])).parent


def prepare_env(name, repo):
    """Return the environment variables for the toolchain `name`. Node includes Jest, Vitest and
    Mocha."""
    if name is None:
        return {}
    programs = {"node": install_node, "go": install_go, "rust": install_rust}[name]()
    variables = {"PATH": prepend_path(programs)}
    if name == "node":
        (repo.path / "node_modules").symlink_to(install_js_runners())
    elif name == "go":
        variables |= {"CGO_ENABLED": "0", "GOPROXY": "off"}
    else:
        linker = f"-Clinker={next(programs.glob('*-linux-gnu-gcc'))}"
        variables |= {"RUSTFLAGS": linker, "RUSTDOCFLAGS": linker}
    return variables


def prepend_path(*directories):
    return os.pathsep.join(map(str, [*directories, os.environ["PATH"]]))


@contextmanager
def _lock_cache_directory(name):
    """Yield the locked cache directory for `name`, and whether it is not yet populated."""
    directory = Settings().cache / f"test-{name}"
    directory.mkdir(parents=True, exist_ok=True)
    with lock_file(directory.with_name(f"{directory.name}.lock")):
        yield directory, not binaries.get_marker_path(directory).exists()
        binaries.get_marker_path(directory).touch()


def _install_from_npm(*packages):
    with _lock_cache_directory("-".join(packages).replace("/", "-")) as (directory, is_empty):
        if is_empty:
            options = ["--prefix", directory, "--no-package-lock", "--no-audit", "--no-fund"]
            install = [install_node() / "npm", "install", *options, *packages]
            subprocess.run(
                install, env=os.environ | {"PATH": prepend_path(install_node())}, check=True
            )
    return directory / "node_modules"


def _install_from_pypi(name, version):
    """Install `name` in its own virtual environment, and return a directory with a symlink to
    it."""
    with _lock_cache_directory(f"{name}-{version}") as (directory, is_empty):
        if is_empty:
            subprocess.run(
                [sys.executable, "-m", "venv", "--clear", directory / "venv"], check=True
            )
            install = [directory / "venv/bin/pip", "install", "--quiet", f"{name}=={version}"]
            subprocess.run(install, check=True)
            (directory / "bin").mkdir(exist_ok=True)
            (directory / "bin" / name).unlink(missing_ok=True)
            (directory / "bin" / name).symlink_to(directory / "venv/bin" / name)
    return directory / "bin"
