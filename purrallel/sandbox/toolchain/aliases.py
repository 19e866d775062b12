"""Making another checkout of the project lead to the workspace, so that an environment that was
installed there imports the candidate's source."""

from collections.abc import Collection, Iterator
from pathlib import Path


def link_alias(
    alias: Path, target: Path, tree: Path, occupied: Collection[Path]
) -> Iterator[tuple[Path, str]]:
    """Yield the symlinks that make `alias` resolve to `target`, where `tree` is mounted.

    A directory that contains one of the `occupied` paths, such as a venv, is linked entry by entry.
    """
    if alias in occupied:
        return
    if not (inner := {path for path in occupied if path.is_relative_to(alias)}):
        yield alias, str(target)
    elif tree.is_dir() and not tree.is_symlink():
        for entry in tree.iterdir():
            yield from link_alias(alias / entry.name, target / entry.name, entry, inner)
