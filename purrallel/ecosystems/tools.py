"""The programs that a check runs: their calls, their settings and their classification."""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from purrallel.ecosystems.files import Files


@dataclass(frozen=True)
class Call:
    """One simple command."""

    program: str
    arguments: tuple[str, ...] = ()
    script: str | None = None
    """The file that an interpreter is given to run."""
    module: str | None = None
    """The module that an interpreter is given to run, as after `python -m`."""
    directory: str = ""
    """The working directory that an earlier `cd` set."""
    is_guess: bool = False
    """Whether this is only one way to read the command. A guess may make a check protect more
    files. It must never make it protect fewer, or get anything refused."""
    prefix: tuple[str, ...] = ()
    """The variable assignments before it, and the options of the programs that launch it."""

    @property
    def words(self) -> list[str]:
        """The call as a command, without its interpreter's own options."""
        given = ["-m", self.module] if self.module else [self.script] if self.script else []
        return [self.program, *given, *self.arguments]

    @property
    def tool(self) -> str:
        """`pytest`, for `python -m pytest`, `.venv/bin/pytest` and `pytest@8` alike."""
        return self.module or PurePosixPath(self.program).name.partition("@")[0] or self.program


class Settings(NamedTuple):
    """Where a tool keeps its settings."""

    files: tuple[str, ...] = ()
    """Globs for the files that are the tool's alone."""
    keys: tuple[str, ...] = ()
    """Its sections or keys in the ecosystem's mixed files, with `/` between a table and a key."""


@dataclass(frozen=True, kw_only=True)
class ToolRules:
    """The part of `CheckRules` that a `Recipe` is built from."""

    test_runners: Set[str] = frozenset()
    """The programs, each with its subcommand if any, that report when they start and can select."""
    linters: Mapping[str, Settings] = field(default_factory=dict)
    """By the program's name, or by the program and its subcommand."""
    compilers: Set[str] = frozenset()
    """The linters that also build what the tests import, and so are never skipped."""
    drivers: Mapping[str, Settings] = field(default_factory=dict)
    """Tools such as `make`, whose settings could make them run anything."""
    transparent: Set[str] = frozenset()
    """Programs that start no linter but those which the recipe shows. Any other program might."""
    inert: Set[str] = frozenset()
    """Programs that run no test of the repository's by themselves."""
    scripts: Callable[[Call, Files], Iterable[tuple[str, str]]] = lambda *_: ()
    """The commands that a call to a driver runs, each with its working directory."""
