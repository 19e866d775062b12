"""Finding the programs that a goal's commands run, and copying those that the base lacks."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from purrallel.ecosystems.registry import list_toolchains
from purrallel.ecosystems.shell_parser import parse_calls
from purrallel.ecosystems.tools import Call
from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput
from purrallel.models.goals.resolved_spec import Program
from purrallel.models.ids import Digest
from purrallel.models.states import Role
from purrallel.support.files import hash_file
from purrallel.support.text import to_one_line
from purrallel.support.units import MIB, format_size

MAX_PROGRAM_BYTES = 512 * MIB
SYSTEM_DIRECTORIES = [
    Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "nix/store")
]
"""The directories that are mounted in every sandbox."""

TOOL_NAME = "purrallel-tool"
"""The program that an agent's sandbox has on its PATH, and the host does not."""

Runner = Literal[Role.PROPOSER, Role.VALIDATOR, Role.PROMOTER]

_DYNAMIC_COMMAND = re.compile(r"\|\||\(\)|\bPATH=")  # A fallback, a function, or a PATH of its own.
_KINDS = {Role.PROPOSER: "agent", Role.VALIDATOR: "check", Role.PROMOTER: "tool"}


def find_installation(program: Path) -> Path | None:
    """Return the installation, such as a venv, whose `bin` directory contains `program`."""
    prefix = program.parent.parent
    markers = (marker for rules in list_toolchains() for marker in rules.markers)
    matches = (glob.glob(pattern, root_dir=prefix) for pattern in markers)  # noqa: PTH207 (far quicker)
    return prefix if program.parent.name == "bin" and any(matches) else None


def find_dependency_directory(program: Path) -> Path | None:
    """Return the outermost directory such as `node_modules` that contains `program`."""
    names = {name for rules in list_toolchains() for name in rules.dependency_directories}
    return next((parent for parent in reversed(program.parents) if parent.name in names), None)


def read_shebang(script: Path) -> Path | None:
    """Return the program that a script's `#!` line names."""
    try:
        with script.open("rb") as file:
            match = re.match(rb"#!\s*(/[^\s\0]+)", file.read(512))
    except OSError:
        return None
    return Path(os.fsdecode(match[1])) if match else None


@dataclass
class ProgramCollector:
    checkout: Checkout
    tracked: Collection[str]
    directory: Path
    in_image: bool = False
    copied: list[Program] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    files: dict[Digest, Path] = field(default_factory=dict)
    scripts: dict[Path, Path] = field(default_factory=dict)
    """The copy of each file that a command names, by its path in the sandbox."""

    def add(
        self, command: str, role: Runner, *, may_be_generated: bool = False, kind: str = ""
    ) -> None:
        """Copy the untracked scripts of `command`, and raise if its first program is missing,
        unless it `may_be_generated` by an earlier command."""
        kind = kind or _KINDS[role]
        label = f"The {kind} `{to_one_line(command, 80)}`"
        _check_syntax(command, label)
        parsed = parse_calls(command)
        for call in parsed:
            for word in filter(None, (call.program if "/" in call.program else None, call.script)):
                self._add_file(self._resolve_paths(word, call), role)
        if may_be_generated:
            return
        # Only the first call must exist now. It may create the others, or decide if they run.
        if parsed and re.match(r"\s*[\w./~'\"]", command) and not _DYNAMIC_COMMAND.search(command):
            is_provided = role is Role.PROPOSER and parsed[0].program == TOOL_NAME
            if not is_provided:
                self._require(parsed[0], label)

    def _resolve_paths(self, word: str, call: Call) -> tuple[Path, Path]:
        """Return where the sandbox will look for a file, and where the file is now."""
        word = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/)", lambda _: str(Path.home()), word)
        inside = Path(
            os.path.normpath(
                self.checkout.root / self.checkout.subdirectory / call.directory / word
            )
        )
        # With --repo, a relative path may well be meant from where the user is.
        return inside, inside if os.path.lexists(inside) else Path(word).absolute()

    def _is_in_base(self, path: Path) -> bool:
        root = self.checkout.root
        # A parent is itself tracked when it is a submodule or a link.
        return any(
            parent.is_relative_to(root) and str(parent.relative_to(root)) in self.tracked
            for parent in (path, *path.parents)
        )

    def _add_file(self, paths: tuple[Path, Path], role: Runner) -> None:
        path, source = paths
        if self._is_in_base(path) or not os.path.isfile(source):  # noqa: PTH113 (never raises)
            return
        if not path.is_relative_to(self.checkout.root) and any(
            map(path.is_relative_to, SYSTEM_DIRECTORIES)
        ):
            return
        # A package manager's programs work only where they lie, and come with their directory.
        if find_dependency_directory(path) and path.is_relative_to(self.checkout.root):
            return
        if path == source and (find_installation(path) or find_installation(path.resolve())):
            self.tools.append(str(path))
            return

        if source.stat().st_size > MAX_PROGRAM_BYTES:
            raise BadInput(
                f"{source} is over the limit of {format_size(MAX_PROGRAM_BYTES)}. Put it on PATH."
            )
        copy = self.directory / f"program-{len(self.copied)}"
        shutil.copyfile(source, copy)
        digest = hash_file(copy)
        self.files[digest] = self.scripts[path] = copy
        if (program := Program(path=str(path), digest=digest, role=role)) not in self.copied:
            self.copied.append(program)
        if shebang := read_shebang(copy):
            self.tools.append(str(shebang))

    def _require(self, call: Call, label: str) -> None:
        for word in filter(None, (call.program, call.script)):
            if re.search(r"[$`*?{]", word):
                continue
            if "/" in word or word is call.script:
                path, source = self._resolve_paths(word, call)
                if self.in_image and not path.is_relative_to(self.checkout.root):
                    continue
                if not (self._is_in_base(path) or os.path.lexists(source)):
                    raise BadInput(f"{label} cannot start: {path} does not exist. Check the path.")
            elif self.in_image:
                continue
            elif not shutil.which(word) and not _run_shell("-c", 'command -v "$0"', word).stdout:
                raise BadInput(
                    f"{label} cannot start: {word} was not found on PATH. "
                    "Install it, or activate the environment that has it."
                )


def _check_syntax(command: str, label: str) -> None:
    if (parsed := _run_shell("-n", "-c", command)).returncode:
        stderr = parsed.stderr.decode(errors="replace").strip()
        raise BadInput(f"{label} is not a valid command for sh ({stderr}). Check its quoting.")


def _run_shell(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["/bin/sh", *arguments], capture_output=True, stdin=subprocess.DEVNULL)
