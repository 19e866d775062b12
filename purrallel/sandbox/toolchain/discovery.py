"""Finds the directories that the programs on the submitter's `PATH` need in order to run."""

import copy
import functools
import os
import stat
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from purrallel.ecosystems.package_registries import extract_paths, get_certificate_variables
from purrallel.ecosystems.registry import is_library_directory, list_toolchains
from purrallel.models.goals.resolved_spec import Shell, ValidationConfig
from purrallel.sandbox.toolchain.exposure import Exposure
from purrallel.sandbox.toolchain.programs import (
    find_dependency_directory,
    find_installation,
    read_shebang,
)

# An installation is shown part by part, since its top may hold a `pip.conf` with a password.
_PARTS: tuple[str, ...] = ("bin", "lib", "lib64", "libexec", "include", "ssl")
_PARTS += tuple(name for toolchain in list_toolchains() for name in toolchain.environments)
_PROGRAM_DIRECTORIES = {"bin", "sbin", "shims"}
_SELF_CONTAINED = {Path("/usr/bin"), Path("/usr/sbin")}
_SOURCED_SCRIPTS = ("activate", "deactivate")
_MAX_PROGRAM_MOUNTS = 200


def get_shell(spec: ValidationConfig) -> Shell:
    """A cluster goal gets the programs and the certificates of the worker that it runs on."""
    if not spec.cluster:
        return spec.shell
    path, trusted = tuple(filter(os.path.isabs, os.get_exec_path())), get_certificate_variables()
    return spec.shell.model_copy(update={"path": path, "variables": trusted})


class Toolchain:
    def __init__(self, spec: ValidationConfig, private: Sequence[Path]) -> None:
        shell, checkout = get_shell(spec), Path(spec.checkout)
        self.exposure = Exposure(checkout, [Path(shell.home), Path.home(), *private])
        self.variables = dict(shell.variables)
        self._seen: set[Path] = set()
        self.source_directories: list[Path] = []
        """The path dependencies of which a sandbox gets a snapshot."""

        path, shims, cwd = [], set(), checkout / spec.folder
        ahead = {
            directory: real
            for package in shell.packages
            for directory, real in package.ahead.items()
        }
        for directory in map(Path, shell.path):
            path += [Path(ahead[str(directory)])] if str(directory) in ahead else []
            managers = (
                toolchain.version_manager(directory, shell, cwd) for toolchain in list_toolchains()
            )
            for manager in filter(None, managers):
                shims.add(directory)
                path += manager.path
                self.variables |= manager.variables
                self.exposure.expose(*manager.mounts)
            path.append(directory)
        for prefix in map(Path, shell.installations):
            if find_installation(prefix / "bin/any"):
                self._add_installation(prefix)
            else:
                self.exposure.expose(prefix)
        for directory in path:
            self._add_directory(directory, has_shims=directory in shims)
        self.variables["PATH"] = os.pathsep.join(map(str, path))

        for program in [
            *shell.tools,
            *(name for package in shell.packages for name in package.programs),
        ]:
            self.add_program(Path(program))
        for name in shell.dependencies:
            self._add_interpreters(checkout / name)
        if spec.cluster:
            self.exposure.expose(*map(Path, extract_paths(shell.variables)))
        else:
            self.exposure.expose(
                *(directory for e in list_toolchains() for directory in e.libraries(shell))
            )
            self.exposure.expose(
                *(Path(name) for package in shell.packages for name in package.shown)
            )
            self.exposure.expose(*_list_terminfo_directories(shell))
        for name in shell.path_dependencies:
            self._add_path_dependency(Path(name))

    def copy(self) -> Self:
        clone, exposure = copy.copy(self), self.exposure
        clone.exposure = replace(exposure, paths=set(exposure.paths), links=dict(exposure.links))
        clone._seen = set(self._seen)
        return clone

    def _add_path_dependency(self, path: Path) -> None:
        exposure = self.exposure
        if exposure.resolve_links(path)[-1] != path or exposure.contains_private(path):
            return  # Of a symlink only the links are needed, as its target is listed too.
        if not path.is_dir() or is_library_directory(path):
            exposure.expose(path)
        elif {*exposure.paths, *self.source_directories}.isdisjoint([path, *path.parents]):
            self.source_directories.append(path)

    def _add_directory(self, directory: Path, has_shims: bool) -> None:
        """Show the programs in a directory on `PATH`, and none of its other files."""
        if not os.access(directory, os.R_OK | os.X_OK) or not directory.is_dir():
            return
        real = self.exposure.resolve_links(directory)[-1]
        entries = sorted(os.scandir(real), key=lambda entry: entry.name)
        programs = [entry for entry in entries if _is_program(entry)]
        others = set(entries).difference(programs)
        # The directory is mounted whole if it is part of an installation, or of the system.
        self.exposure.hidden.update(Path(entry) for entry in others if _is_private(entry))

        if prefix := find_installation(real / "any"):
            self._add_installation(prefix)
        elif not has_shims and real not in _SELF_CONTAINED:
            if real.name not in _PROGRAM_DIRECTORIES:  # It may be any directory at all.
                programs = programs[:_MAX_PROGRAM_MOUNTS]
            elif len(programs) > _MAX_PROGRAM_MOUNTS:  # A mount for each would be too slow.
                self.exposure.expose(real)
                self.exposure.hidden.update(Path(e) for e in others if not e.is_symlink())
            for program in programs:
                self.add_program(Path(program))

    def add_program(self, program: Path) -> None:
        if program in self._seen or not os.access(program, os.R_OK):
            return
        self._seen.add(program)
        self.exposure.expose(program)
        for name in self.exposure.resolve_links(program):
            if prefix := find_installation(name):
                self._add_installation(prefix)
        if packages := find_dependency_directory(program.resolve()):
            self.exposure.expose(packages)
        if runs_on := read_shebang(program):
            self.add_program(runs_on)

    def _add_installation(self, prefix: Path) -> None:
        if prefix in self._seen:
            return
        self._seen.add(prefix)
        # Under `~/.local`, `share` is where every application keeps its data.
        shared = prefix.name == ".local" or self.exposure.contains_private(prefix)
        self.exposure.expose(
            *(prefix / part for part in (_PARTS if shared else (*_PARTS, "share")))
        )
        self.exposure.expose(*prefix.glob("*-conda-*"))  # What conda's compilers link against.
        self._add_interpreters(prefix)

    def _add_interpreters(self, prefix: Path) -> None:
        for program in (
            program for toolchain in list_toolchains() for program in toolchain.interpreters(prefix)
        ):
            self.add_program(program)


def _is_program(entry: os.DirEntry[str]) -> bool:
    return os.access(entry, os.X_OK) and entry.is_file()


def _is_private(entry: os.DirEntry[str]) -> bool:
    """Whether `entry` is a regular file that not every user can read. Under a strict umask that
    goes for a venv's `activate` too, which checks may need."""
    if not entry.is_file(follow_symlinks=False) or entry.name.startswith(_SOURCED_SCRIPTS):
        return False
    return not entry.stat().st_mode & stat.S_IROTH


def _list_terminfo_directories(shell: Shell) -> list[Path]:
    """Return where the description of the submitter's `TERM` may be, outside the system."""
    names = ":".join(shell.variables.get(name, "") for name in ("TERMINFO", "TERMINFO_DIRS"))
    return [Path(shell.home, ".terminfo"), *filter(Path.is_absolute, map(Path, names.split(":")))]


def get_toolchain(goal: str, spec: ValidationConfig, private: Sequence[Path]) -> Toolchain:
    """Return a goal's toolchain. Its steps on this worker share one search for ten minutes."""
    cached = _get_cache_slot(goal, int(time.monotonic() // 600))
    if not cached:
        cached.append(Toolchain(spec, private))
    return cached[0].copy()


@functools.lru_cache(maxsize=256)
def _get_cache_slot(_goal: str, _period: int) -> list[Toolchain]:
    return []
