"""Packing a base, so that workers need nothing from the checkout's `.git`.

Only what a base reaches is ever packed: no stash, staged file or other branch is stored with it.
"""

import asyncio
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from purrallel.git.artifact_store import ArtifactStore
from purrallel.git.git import SUBMODULE, Git, TreeEntry
from purrallel.git.packs import lfs
from purrallel.git.packs.history import History
from purrallel.models.errors import Unavailable
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import Commit, Digest
from purrallel.models.snapshots import Base, Pack
from purrallel.support.text import Notify, format_list, ignore_notice

HISTORY_DEPTH = 50
"""How many commits of history an agent's workspace has, or more if the latest tag is older."""
_MAX_HISTORY_DEPTH = 1000


@dataclass
class Packer:
    """Gathers what a worker needs of a checkout, and then packs what is not stored yet."""

    directory: Path
    notify: Notify
    histories: list[History] = field(default_factory=list)
    files: dict[Digest, Path] = field(default_factory=dict)
    """What to upload besides the packs, such as LFS files."""

    def add_base(
        self,
        git: Git,
        commit: Commit,
        tree: Mapping[str, TreeEntry],
        ignored: str,
        also: Sequence[Commit] = (),
    ) -> Base:
        """Add `commit` with its recent history, and describe it as a base that has no packs yet.

        `ignored` has the user's own ignore rules. `also` are ancestors to pack, however old.
        """
        # A partial clone would have to download the files of its history, one by one.
        partial = git.try_run("config", "--get-regexp", r"\.promisor$|^extensions\.partialclone$")
        tags = _read_tags(git)
        depth = 1 if partial else _compute_depth(git, commit) if tags else HISTORY_DEPTH
        output = git.run_text("rev-list", "--parents", "--topo-order", f"-{depth}", commit, "--")
        parents = {words[0]: words[1:] for words in map(str.split, output.splitlines())}
        names = {name: tag.object for name, tag in tags.items() if tag.commit in parents}
        annotated = tuple(sha for sha in names.values() if sha not in parents)
        older = [sha for sha in also if sha not in parents]
        self._add(History(git, (*parents, *older), annotated), tree, "")

        has_root = not all(parents.values())
        was_shallow = has_root and git.run_text("rev-parse", "--is-shallow-repository") == "true"
        shallow = (
            name
            for name, parent_ids in parents.items()
            if not parents.keys() >= set(parent_ids) or (was_shallow and not parent_ids)
        )
        return Base(
            commit=commit, packs=(), shallow=(*shallow, *older), ignored=ignored, tags=names
        )

    def pack(self, base: Base, stored: Sequence[Pack] = ()) -> tuple[Base, dict[Digest, Path]]:
        """Add the packs to `base`, sharing `stored` ones. Return it, and the files to upload."""
        contents, files = list(base.contents), dict(self.files)
        for history in self.histories:
            packs, written = history.pack(stored, self.directory)
            contents += packs
            files |= written
        digests = tuple(pack.digest for pack in contents)
        return base.model_copy(update={"packs": digests, "contents": tuple(contents)}), files

    async def upload(self, artifacts: ArtifactStore, base: Base) -> Base:
        """Store what the project lacks of `base`, and return it with its packs."""
        stored = await artifacts.list_stored_packs(self.histories[0].commits[:HISTORY_DEPTH])
        base, files = await asyncio.to_thread(self.pack, base, stored)
        for digest, path in files.items():
            await artifacts.put_file(path, digest)
        return base

    def _add(self, history: History, tree: Mapping[str, TreeEntry], prefix: str) -> None:
        self.histories.append(history)
        self.add_large_files(history.git, lfs.find_pointers(history.git, tree), prefix)
        self.add_submodules(history.git, tree, prefix)

    def add_submodules(self, git: Git, tree: Mapping[str, TreeEntry], prefix: str = "") -> None:
        for path, entry in tree.items():
            if entry.mode != SUBMODULE:
                continue
            if inner := _find_submodule(git, path, entry.object):
                name = os.fsencode(prefix + path).decode(errors="backslashreplace")
                history = History(inner, (entry.object,), submodule=name)
                self._add(history, inner.read_tree(entry.object), f"{prefix}{path}/")
            else:
                self.notify(
                    f"The submodule {prefix}{path} is not here at that commit, so it stays "
                    "empty. To include it, run `git submodule update --init --recursive`."
                )

    def add_large_files(self, git: Git, pointers: Mapping[str, Digest], prefix: str = "") -> None:
        if not pointers:
            return
        store, absent = lfs.get_store_directory(git), []
        for path, digest in pointers.items():
            if (stored := lfs.get_object_path(store, digest)).is_file():
                self.files[digest] = stored
            else:
                absent.append(prefix + path)
        if absent:
            self.notify(
                f"Not downloaded, so left as LFS pointers: {format_list(absent)}. "
                "To include them, run `git lfs fetch`."
            )


class _Tag(NamedTuple):
    object: str
    commit: Commit


def _read_tags(git: Git) -> dict[str, _Tag]:
    """The repository's tags, apart from any that names another tag."""
    ref_format = "--format=%(refname:lstrip=2) type=%(type) %(objectname) %(*objectname)"
    lines = git.run_text("for-each-ref", ref_format, "refs/tags").split("\n")
    rows = (line.split() for line in lines if line and line.isprintable())
    return {words[0]: _Tag(words[2], words[-1]) for words in rows if words[1] != "type=tag"}


def _compute_depth(git: Git, commit: Commit) -> int:
    """Count the commits that `git describe` needs, with `--tags` and without, up to a limit."""
    output = git.run_text(
        "rev-list", "--topo-order", f"-{_MAX_HISTORY_DEPTH}", commit, "--"
    ).split()
    depths, depth = {name: index for index, name in enumerate(output, 1)}, HISTORY_DEPTH
    for kinds in ((), ("--tags",)):
        if tag := git.try_run("describe", "--abbrev=0", *kinds, commit):
            since = git.try_run("rev-list", "--boundary", commit, f"^refs/tags/{tag}", "--") or ""
            depth = max([depth, *(depths.get(name.lstrip("-"), 0) for name in since.split())])
    return depth


def _find_submodule(git: Git, path: str, commit: str) -> Git | None:
    """The local repository that holds a submodule's commit, whether or not it is checked out."""
    modules = git.directory / git.run_text("rev-parse", "--git-common-dir") / "modules"
    paths = [git.directory / path] if os.path.lexists(git.directory / path / ".git") else []
    for directory, inner, files in os.walk(modules):
        if "HEAD" in files:
            paths.append(Path(directory))
            inner.clear()
    # A module's settings name its work tree, which may be gone.
    repositories = (Git(path).with_env(GIT_WORK_TREE=path) for path in paths)
    return next(
        (repository for repository in repositories if repository.resolve_commit(commit)), None
    )


async def upload_base(
    artifacts: ArtifactStore,
    git: Git,
    commit: Commit,
    spec: ResolvedSpec,
    also: Sequence[Commit] = (),
) -> Base:
    """Pack and store a later commit of a goal's repository, or of a mirror of its remote."""
    own_digests = {pack.digest for pack in spec.base.own_packs}
    inherited = (
        [digest for digest in spec.base.packs if digest not in own_digests] if spec.cluster else []
    )
    if spec.cluster:
        await _complete_mirror(artifacts, git, commit, spec, bool(inherited))
    with tempfile.TemporaryDirectory(prefix="purrallel-") as directory:
        packer = Packer(Path(directory), ignore_notice)
        tree = await asyncio.to_thread(git.read_tree, commit)
        base = await asyncio.to_thread(packer.add_base, git, commit, tree, spec.base.ignored, also)
        base = await packer.upload(artifacts, base)

    inherited = [digest for digest in inherited if digest not in base.packs]
    contents = (*base.contents, *(pack for pack in spec.base.contents if pack.digest in inherited))
    return base.model_copy(update={"packs": (*base.packs, *inherited), "contents": contents})


async def _complete_mirror(
    artifacts: ArtifactStore, git: Git, commit: Commit, spec: ResolvedSpec, inherits: bool
) -> None:
    """Fetch the LFS files that a mirror lacks. It has no submodules, so those must not move."""
    old, new = [await asyncio.to_thread(git.read_tree, sha) for sha in (spec.base.commit, commit)]
    moved = [path for path, e in new.items() if e.mode == SUBMODULE and old.get(path) != e]
    if moved and (inherits or not any(entry.mode == SUBMODULE for entry in old.values())):
        raise Unavailable(
            f"The submodule {format_list(moved)} has changed on {spec.repo}, "
            f"and only a clone has it. "
            "Submit the goal again, from one that is up to date."
        )

    pointers = await asyncio.to_thread(lfs.find_pointers, git, new)
    changed = {path: oid for path, oid in pointers.items() if old.get(path) != new[path]}
    if [oid for oid in changed.values() if not await artifacts.has(oid)]:
        await asyncio.to_thread(git.run, "lfs", "fetch", spec.repo, commit)
