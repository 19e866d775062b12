"""Restoring a work tree after a partial merge, as when a smudge filter fails.

git cannot do that itself, since it would need the same filter to write the old files.
"""

import contextlib
import os
import shutil
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from purrallel.git.git import Git


@dataclass(frozen=True)
class Backup:
    git: Git
    directory: Path
    stamps: dict[str, tuple[int, int] | None]
    """For each path, what tells whether its file was replaced. It is None if there was no file."""
    new_directories: list[Path]
    staged: set[str]

    @classmethod
    def create(cls, git: Git, paths: Sequence[str], directory: Path) -> Self:
        """Copy `paths`, which a merge is about to write, into `directory`."""
        git = git.with_directory(git.run_text("rev-parse", "--show-toplevel"))
        stamps = {path: _get_stamp(git.directory, path) for path in paths}
        for path in filter(stamps.get, paths):
            _copy_file(git.directory / path, directory / path)
        parents = {git.directory / parent for path in paths for parent in Path(path).parents}
        new = [parent for parent in parents if parent.is_symlink() or not parent.is_dir()]
        return cls(git, directory, stamps, sorted(new, reverse=True), _list_staged(git, stamps))

    def restore(self) -> None:
        root = self.git.directory
        changed = [path for path, stamp in self.stamps.items() if _get_stamp(root, path) != stamp]
        for path in changed:
            if _get_stamp(root, path):
                (root / path).unlink()
        for directory in self.new_directories:
            with contextlib.suppress(OSError):
                directory.rmdir()
        for path in filter(self.stamps.get, changed):
            _copy_file(self.directory / path, root / path)

        if (current := _list_staged(self.git, self.stamps)) != self.staged:
            removals = (f"0 {line.partition(' ')[2]}" for line in current - self.staged)
            entries = [*removals, *(self.staged - current)]
            self.git.run_fields("update-index", "-z", "--index-info", stdin=entries)


def _get_stamp(root: Path, name: str) -> tuple[int, int] | None:
    """Return None unless a file or a link is there, with no link on the way to it."""
    path = root / name
    if any((root / parent).is_symlink() for parent in Path(name).parents[:-1]):
        return None
    if not (path.is_symlink() or os.path.isfile(path)):  # noqa: PTH113 (never raises)
        return None
    return (stat := path.lstat()).st_ino, stat.st_ctime_ns


def _copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)


def _list_staged(git: Git, paths: Container[str]) -> set[str]:
    lines = git.run_fields("ls-files", "-z", "--stage")
    return {line for line in lines if line.partition("\t")[2] in paths}
