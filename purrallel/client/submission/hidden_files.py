"""Copying a goal's hidden files, and making sure that no agent could read the originals."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from purrallel.ecosystems.registry import find_dependency_directories
from purrallel.git.checkout import Checkout
from purrallel.git.git import TreeEntry
from purrallel.models.errors import BadInput
from purrallel.models.goals.resolved_spec import Program
from purrallel.models.goals.spec import CheckSpec
from purrallel.models.ids import Commit
from purrallel.models.states import Role
from purrallel.sandbox.toolchain.programs import (
    MAX_PROGRAM_BYTES,
    SYSTEM_DIRECTORIES,
    ProgramCollector,
)
from purrallel.support.files import hash_file
from purrallel.support.text import Notify
from purrallel.support.units import format_size

_MAX_FILE_COUNT = 500


def collect_hidden_files(
    spec: CheckSpec,
    checkout: Checkout,
    base: Commit,
    copies: list[str],
    directory: Path,
    notify: Notify,
) -> ProgramCollector:
    if spec.hidden_files and not spec.hidden_checks:
        raise BadInput("Only a hidden check can use a hidden file. Add --hidden-check CMD.")
    tree = checkout.git.read_tree(base) if spec.hidden_checks else {}
    (directory := directory / "hidden").mkdir()
    hidden = ProgramCollector(
        checkout, {*tree, *copies}, directory, in_image=spec.is_self_contained
    )

    for argument in spec.hidden_files:
        _copy_hidden(hidden, argument, tree)
    for check in spec.hidden_checks:
        hidden.add(check, Role.VALIDATOR)
        text = check.partition("\n")[0]
        if matches := checkout.git.try_run("grep", "-lF", "-e", text, base, "--", "*.toml"):
            file = matches.partition("\n")[0].partition(":")[2]
            notify(f"Agents can read a hidden check in {file}, which is committed.")
    return hidden


def _copy_hidden(hidden: ProgramCollector, argument: str, tree: Mapping[str, TreeEntry]) -> None:
    checkout = hidden.checkout
    target = Path(
        os.path.normpath(checkout.root / checkout.subdirectory / Path(argument).expanduser())
    )
    source = target if os.path.lexists(target) else Path(argument).absolute()
    if not os.access(source, os.R_OK):
        raise BadInput(f"The hidden file {argument} cannot be read. Check the path.")
    _require_outside_sandboxes(source, checkout)

    files = [file for file in _iter_files(source) if not _is_committed(file, checkout, tree)]
    if not files:
        raise BadInput(
            f"Nothing in {argument} is hidden: it is empty, or in the base, where agents read it. "
            "Keep hidden files out of the repository's commits."
        )
    for file in files:
        if len(hidden.copied) >= _MAX_FILE_COUNT or file.stat().st_size > MAX_PROGRAM_BYTES:
            raise BadInput(
                f"{argument} is over the limit of {_MAX_FILE_COUNT} hidden files of "
                f"{format_size(MAX_PROGRAM_BYTES)}."
            )
        copy = shutil.copyfile(file, hidden.directory / f"file-{len(hidden.copied)}")
        hidden.files[digest := hash_file(copy)] = copy
        path = str(target / file.relative_to(source))
        if all(program.path != path for program in hidden.copied):
            hidden.copied.append(Program(path=path, digest=digest, role=Role.VALIDATOR))


def _iter_files(source: Path) -> Iterator[Path]:
    if source.is_file():
        yield source
    for directory, subdirectories, names in os.walk(source):
        subdirectories[:] = sorted(set(subdirectories) - {".git", "__pycache__"})
        yield from filter(Path.is_file, (Path(directory, name) for name in sorted(names)))


def _is_committed(file: Path, checkout: Checkout, tree: Mapping[str, TreeEntry]) -> bool:
    """Whether the base has exactly this file. An edited tracked file still counts as hidden."""
    entry = tree.get(os.path.relpath(file, checkout.root))
    return entry is not None and checkout.git.read_blob(entry.object) == file.read_bytes()


def _require_outside_sandboxes(source: Path, checkout: Checkout) -> None:
    programs = (Path(path) for path in os.get_exec_path() if Path(path).name in ("bin", "sbin"))
    dependencies = (checkout.root / path for path in find_dependency_directories(checkout))
    for mounted in (*SYSTEM_DIRECTORIES, *programs, *dependencies):
        if source.resolve().is_relative_to(mounted.resolve()):
            raise BadInput(f"Every sandbox sees {mounted}, so {source} is not hidden. Move it.")
