"""Describing a commit as a `Snapshot`: its bundle, its diff and its list of changes."""

import os
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from purrallel.git.git import Git
from purrallel.models.ids import Commit, Digest
from purrallel.models.snapshots import Change, Snapshot


@dataclass(frozen=True)
class SnapshotWriter:
    """Only reads the repository. It writes files to `directory`, and calls `store_file`."""

    git: Git
    directory: Path
    store_file: Callable[[Path], Digest]

    def create_snapshot(
        self,
        base: Commit,
        commit: Commit,
        large_files: Iterable[Digest],
        temporary_files: Iterable[str] = (),
    ) -> Snapshot:
        options = ("-r", "-z", "--numstat", "--no-renames")
        numstat = self.git.run_fields("diff-tree", *options, base, commit)
        return Snapshot(
            commit=commit,
            base=base,
            bundle=self.write_bundle(base, commit),
            diff=self.write_diff(base, commit),
            files=len(numstat),
            changes=tuple(map(_parse_numstat, numstat[:100])),
            large_files=tuple(sorted(large_files)),
            litter=tuple(sorted(temporary_files))[:20],
        )

    def write_diff(self, old: Commit, new: Commit) -> Digest:
        return self._store_output(b"", b"", "diff-tree", "-p", "-M", "--binary", old, new)

    def write_bundle(self, base: Commit, commit: Commit) -> Digest:
        """What `git bundle create` would write, which needs a ref, of `commit` beyond `base`."""
        version = "v3 git bundle\n@object-format=sha256" if len(commit) == 64 else "v2 git bundle"
        header = f"# {version}\n-{base}\n{commit} refs/heads/candidate\n\n"
        options = ("--stdout", "--quiet", "--revs", "--thin", "--delta-base-offset")
        return self._store_output(
            header.encode(), f"{commit}\n^{base}\n".encode(), "pack-objects", *options
        )

    def _store_output(self, header: bytes, stdin: bytes, *command: str) -> Digest:
        with (path := self.directory / f"{command[0]}-{uuid.uuid4().hex}").open("wb", 0) as file:
            file.write(header)
            self.git.run(*command, stdin=stdin, stdout=file)
        return self.store_file(path)


def _parse_numstat(line: str) -> Change:
    added, removed, path = line.split("\t", 2)
    name = os.fsencode(path).decode(errors="backslashreplace")
    if added == "-":
        return Change(path=name, added=None, removed=None)
    return Change(path=name, added=int(added), removed=int(removed))
