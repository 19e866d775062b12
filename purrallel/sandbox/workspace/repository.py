"""The harness's own git repository, which no sandbox can write to.

It reads no settings but its own, so nothing that an agent or a user configured runs on the host.
"""

import copy
import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from purrallel.git.branches import unpack_bundle
from purrallel.git.git import SUBMODULE, Git, TreeEntry, encode_lines
from purrallel.git.layout import init_repository
from purrallel.git.packs import lfs
from purrallel.git.packs.pack_cache import PackCache
from purrallel.git.snapshots import SnapshotWriter
from purrallel.models.errors import Unavailable
from purrallel.models.goals.resolved_spec import Author
from purrallel.models.ids import Commit, Digest
from purrallel.models.snapshots import Base, Snapshot

PURRALLEL = Author(name="Purrallel", email="purrallel@localhost")


@dataclass(frozen=True)
class Store:
    """The artifact store, from which the harness gets inputs and in which it keeps results."""

    has: Callable[[Digest], bool]
    fetch: Callable[[Digest, Path], None]
    put: Callable[[Path], Digest]


@dataclass(frozen=True)
class CheckoutPlan:
    """What a checkout of `commit` has beyond its tree. A submodule or an LFS file that the
    submitter has not downloaded is not in it."""

    commit: Commit
    lfs_pointers: Sequence[str]
    lfs_files: Mapping[str, Digest]
    submodules: Mapping[str, CheckoutPlan]


class Repository:
    """Sandboxes can read `objects`, so of the packs, that has only what the base reaches."""

    def __init__(self, directory: Path, base: Base, store: Store, cache: PackCache) -> None:
        self.directory, self.base, self.store = directory, base, store
        self.objects, self._private, self._cache = (
            directory / "objects",
            directory / "private",
            cache,
        )
        self._private.mkdir(parents=True, exist_ok=True)
        init_repository(directory, base, [self._private], "[core]\nquotePath = false\n")
        self.git = Git(directory).with_env(
            GIT_DIR=directory,
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
            GIT_CONFIG_COUNT="0",
            GIT_ATTR_NOSYSTEM="1",
            HOME=directory,
            XDG_CONFIG_HOME=directory,
        )
        self._plans: dict[Commit, CheckoutPlan] = {}
        self._import_base(base, self.objects)

    def _import_base(self, base: Base, into: Path) -> None:
        """Link the objects reachable from `base` into `into`, and its submodules' privately."""
        unreached = self.directory / "unreached"
        destinations = {
            pack.digest: into if pack.is_reached else unreached for pack in base.own_packs
        }
        for digest in base.packs:
            self._cache.link(digest, destinations.get(digest, self._private), self._fetch_pack)

        if unreached in destinations.values():
            revisions = (base.own_packs[-1].commit, *base.shallow, *base.tags.values())
            existing_packs = [
                f"--keep-pack={pack.name}" for pack in self.objects.glob("pack/*.pack")
            ]
            options = ("--revs", "--quiet", "--non-empty", "--window=0", "--delta-base-offset")
            # The path is relative, since a colon in the home's would split it.
            git = self.git.with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES=unreached.name)
            (into / "pack").mkdir(exist_ok=True)
            git.run(
                "pack-objects",
                *options,
                *existing_packs,
                into / "pack/pack",
                stdin=encode_lines(revisions),
            )
        self._import_bundle(base.layer)

    def _fetch_pack(self, digest: Digest, path: Path) -> None:
        self.store.fetch(digest, path)
        self.git.run("index-pack", path)

    def _import_bundle(self, digest: Digest | None) -> None:
        if digest:
            self.store.fetch(digest, bundle := self.directory / "received.bundle")
            unpack_bundle(self.git, bundle)

    def with_base(self, base: Base) -> Repository:
        """The same objects, for work on a later commit that is among them already."""
        moved = copy.copy(self)
        moved.base = base
        return moved

    def add_base(self, other: Base) -> None:
        """Make another base's objects readable here."""
        with (self.directory / "shallow").open("a") as file:
            file.writelines(f"{commit}\n" for commit in other.shallow)
        self._import_base(other, self._private)
        self._plans.clear()

    def plan_checkout(self, commit: Commit) -> CheckoutPlan:
        """Return the plan from which both a workspace and its cache key are made."""
        if plan := self._plans.get(commit):
            return plan
        tree = self.git.read_tree(commit)
        pointers = lfs.find_pointers(self.git, tree)
        plan = CheckoutPlan(
            commit,
            lfs_pointers=sorted(pointers),
            lfs_files={path: digest for path, digest in pointers.items() if self.store.has(digest)},
            submodules={
                path: self.plan_checkout(entry.object)
                for path, entry in tree.items()
                if entry.mode == SUBMODULE and self.git.resolve_commit(entry.object)
            },
        )
        return self._plans.setdefault(commit, plan)

    def receive(self, work: Snapshot) -> None:
        self._import_bundle(work.bundle)
        if not self.git.contains_commit(work.commit, work.base):
            raise Unavailable(f"the stored bundle does not hold {work.commit[:12]} on the base")

    def create_index(self, commit: Commit) -> Git:
        """Return a `Git` with a new index that holds `commit`."""
        git = self.git.with_env(GIT_INDEX_FILE=self.directory / f"index-{uuid.uuid4().hex}")
        git.run("read-tree", commit)
        return git

    def commit(
        self, tree: str, parent: Commit, message: str, author: Author, *others: Commit
    ) -> Commit:
        git = self.git.with_env(
            GIT_AUTHOR_NAME=author.name,
            GIT_AUTHOR_EMAIL=author.email,
            GIT_COMMITTER_NAME=PURRALLEL.name,
            GIT_COMMITTER_EMAIL=PURRALLEL.email,
        )
        parents = (word for commit_id in (parent, *others) for word in ("-p", commit_id))
        return git.run_text("commit-tree", *parents, tree, stdin=message.encode())

    def create_amended_commit(
        self, commit: Commit, entries: Mapping[str, TreeEntry | None]
    ) -> Commit:
        """Make a commit on the base like `commit`, with these paths replaced or removed."""
        tree = self.write_tree(commit, entries)
        return self.commit(tree, self.base.commit, "Validation", PURRALLEL)

    def write_tree(self, commit: str, entries: Mapping[str, TreeEntry | None]) -> str:
        """Write the tree of a commit or a tree, with these paths replaced or removed."""
        deleted = TreeEntry("0", "0" * len(commit))
        ordered = sorted(entries.items(), key=lambda item: item[1] is not None)
        git = self.create_index(commit)
        lines = (f"{' '.join(entry or deleted)}\t{path}" for path, entry in ordered)
        git.run_fields("update-index", "-z", "--index-info", stdin=lines)
        return git.run_text("write-tree")

    def write(self, data: bytes) -> str:
        return self.git.run_text("hash-object", "-w", "--no-filters", "--stdin", stdin=data)

    def store_diff(self, old: Commit, new: Commit) -> Digest:
        return self._writer.write_diff(old, new)

    def store_bundle(self, commit: Commit) -> Digest:
        """Store a bundle of all that `commit` has beyond the base, and return its digest."""
        return self._writer.write_bundle(self.base.commit, commit)

    def store_snapshot(
        self, commit: Commit, large_files: Iterable[Digest], temporary_files: Iterable[str] = ()
    ) -> Snapshot:
        return self._writer.create_snapshot(self.base.commit, commit, large_files, temporary_files)

    @property
    def _writer(self) -> SnapshotWriter:
        return SnapshotWriter(self.git, self.directory, self.store.put)
