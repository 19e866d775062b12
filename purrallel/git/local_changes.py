"""The user's local changes as a candidate: a branch, or the work tree.

New objects go into a temporary directory, so nothing is written to the user's repository.
"""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from purrallel.git.artifact_store import ArtifactStore
from purrallel.git.checkout import Checkout
from purrallel.git.git import Git, build_config_env
from purrallel.git.packs import lfs
from purrallel.git.packs.packing import Packer
from purrallel.git.snapshots import SnapshotWriter
from purrallel.models.errors import BadInput
from purrallel.models.ids import Commit, Digest
from purrallel.models.snapshots import Snapshot
from purrallel.support.files import hash_file
from purrallel.support.text import Notify, format_list, ignore_notice
from purrallel.support.units import MIB, format_size

IDENTITY = {f"GIT_{who}_NAME": "Purrallel" for who in ("AUTHOR", "COMMITTER")}
IDENTITY |= {f"GIT_{who}_EMAIL": "purrallel@localhost" for who in ("AUTHOR", "COMMITTER")}
_LARGE_FILE_BYTES = 10 * MIB


@dataclass(frozen=True)
class LocalChanges:
    checkout: Checkout
    directory: Path

    @cached_property
    def git(self) -> Git:
        """The user's repository, with all writes redirected to `directory`."""
        git = self.checkout.git
        alternate = git.directory / git.run_text("rev-parse", "--git-path", "objects")
        (objects := self.directory / "objects").joinpath("info").mkdir(parents=True)
        (objects / "info/alternates").write_bytes(os.fsencode(f"{alternate}\n"))
        return git.with_env(
            GIT_OBJECT_DIRECTORY=objects,
            GIT_INDEX_FILE=self.directory / "index",
            **IDENTITY,
            **build_config_env({"core.splitIndex": "false"}),
        )

    def commit_work_tree(self, excluded: Iterable[str], notify: Notify = ignore_notice) -> Commit:
        """Return what `git add --all` and a commit would make, or HEAD if nothing has changed."""
        if self.checkout.bare:
            raise BadInput(f"{self.checkout.root} has no work tree. Name a branch.")
        git, head = self.git, self.checkout.resolve("HEAD")
        index = git.directory / self.checkout.git.run_text("rev-parse", "--git-path", "index")
        if index.exists():  # It knows which files are unchanged, and which are outside the cone.
            shutil.copy2(index, self.directory / "index")
        git.run("add", "--update")

        prefixes = tuple(f"{os.path.normpath(path)}/" for path in excluded)
        untracked = git.run_fields("ls-files", "-z", "--others", "--exclude-standard")
        new = [
            path
            for path in untracked
            if not (path.endswith("/") or f"{path}/".startswith(prefixes))
        ]
        _report_large_files(self.checkout.root, new, notify)
        git.run_fields("update-index", "--add", "--replace", "-z", "--stdin", stdin=new)
        tree = git.run_text("write-tree")
        return (
            head
            if tree == self.get_tree_id(head)
            else self._create_commit(tree, head, "The work tree")
        )

    def get_tree_id(self, commit: Commit) -> str:
        return self.git.run_text("rev-parse", f"{commit}^{{tree}}")

    def find_fork_point(self, commit: Commit, base: str | None) -> tuple[str, Commit]:
        """Return the branch that `commit` is validated against, and their merge base."""
        if not (names := [base] if base else self.checkout.list_default_branches()):
            raise BadInput("The default branch could not be found. Name it: --base BRANCH")
        branches = {
            point: name
            for name in reversed(names)
            if (point := self.git.try_run("merge-base", self.checkout.resolve(name), commit))
        }
        if not branches:
            raise BadInput(
                f"This work has no history in common with {names[0]}. Name another --base, or in "
                "a shallow clone run `git fetch --unshallow`."
            )
        changed = [
            point for point in branches if self.get_tree_id(point) != self.get_tree_id(commit)
        ]
        if not changed:
            raise BadInput(
                f"There is nothing to check: no file differs from {names[0]}. "
                "To check earlier commits, name where they begin with --base."
            )
        nearest = self.git.run_text("merge-base", "--independent", *changed).split()[0]
        return branches[nearest], nearest

    def create_snapshot(
        self, base: Commit, commit: Commit, packer: Packer, *, has_history: bool = False
    ) -> Snapshot:
        """Describe `commit`, and add the files that a worker needs for it to `packer`.

        With `has_history`, the worker is known to have every boundary commit of its history.
        """
        git = self.git
        boundaries = git.run_text("rev-list", "--boundary", commit, f"^{base}").split()
        if not has_history and {line[1:] for line in boundaries if line[0] == "-"} != {base}:
            # Its history reaches back past the base, and a worker has only the base's latest part.
            commit = self._create_commit(self.get_tree_id(commit), base, f"The files of {commit}")

        old = git.read_tree(base)
        changed = {
            path: entry for path, entry in git.read_tree(commit).items() if old.get(path) != entry
        }
        packer.add_submodules(self.checkout.git, changed)
        pointers = lfs.find_pointers(git, git.read_tree(commit))
        new = {path: pointers[path] for path in changed if path in pointers}
        packer.add_large_files(git, new)

        def store_file(path: Path) -> Digest:
            packer.files[digest := hash_file(path)] = path
            return digest

        return SnapshotWriter(git, self.directory, store_file).create_snapshot(
            base, commit, set(new.values()) & packer.files.keys()
        )

    def _create_commit(self, tree: str, parent: Commit, message: str) -> Commit:
        return self.git.run_text("commit-tree", "--no-gpg-sign", "-p", parent, "-m", message, tree)


def _report_large_files(root: Path, untracked: list[str], notify: Notify) -> None:
    """Name the largest of the `untracked` files, if together they will slow validation down."""
    sizes = {path: (root / path).lstat().st_size for path in untracked}
    if (total_bytes := sum(sizes.values())) >= _LARGE_FILE_BYTES:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)
        notify(
            f"Untracked files count as part of the change, "
            f"and {format_size(total_bytes)} of them slow "
            f"the check down: "
            f"{format_list([f'{path} ({format_size(sizes[path])})' for path in largest])}. "
            "To leave one out, add it to .gitignore or .git/info/exclude."
        )


async def upload(
    artifacts: ArtifactStore,
    checkout: Checkout,
    base: Commit,
    tip: Commit,
    *,
    has_history: bool = False,
) -> Snapshot:
    """Store what the user's commit `tip` has beyond `base`."""
    with tempfile.TemporaryDirectory(prefix="purrallel-") as scratch:
        changes, packer = (
            LocalChanges(checkout, Path(scratch)),
            Packer(Path(scratch), ignore_notice),
        )
        work = await asyncio.to_thread(
            changes.create_snapshot, base, tip, packer, has_history=has_history
        )
        if packer.histories:
            raise BadInput(
                f"{tip[:7]} moves a submodule, which Purrallel cannot merge. "
                "Validate it with `purrallel check`, and merge it with git."
            )
        for digest, path in packer.files.items():
            await artifacts.put_file(path, digest)
    return work
