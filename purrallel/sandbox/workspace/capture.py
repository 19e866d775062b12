"""Turning the tree that an agent left into a git tree.

`git add` is not used: it would look into nested repositories, and obey their settings.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from purrallel.git.git import SUBMODULE, Git, GitError
from purrallel.git.omissions import filter_source_files, format_omissions
from purrallel.git.packs import lfs
from purrallel.models.ids import Commit, Digest
from purrallel.sandbox.workspace.ignores import find_cache_files, find_ignored, find_temporary_files
from purrallel.sandbox.workspace.leaks import Secrets, remove_leaks
from purrallel.sandbox.workspace.stamps import InvalidTreeError, Stamps, collect_stamps
from purrallel.sandbox.workspace.workspace import Workspace
from purrallel.support.redaction import redact
from purrallel.support.units import MIB, format_size

_MAX_UNSAVED_BYTES = 1024 * MIB  # Beyond this, the agent was probably stopped for filling the disk.


@dataclass(frozen=True)
class Captured:
    tree: str
    large_files: frozenset[Digest] = frozenset()
    """The new LFS files, which are in the store."""
    temporary_files: frozenset[str] = frozenset()
    """The temporary files that were omitted."""
    omissions: tuple[str, ...] = ()
    """As in `Snapshot`."""
    leaks: tuple[str, ...] = ()
    """The location and the source of each secret that was redacted."""
    needs_workspace: bool = False
    """Whether the workspace has the only copy of work that no commit of the project can hold."""


def capture(
    workspace: Workspace,
    start: Commit,
    before: Stamps,
    foreign: Collection[str],
    max_bytes: int | None,
    secrets: Secrets | None = None,
) -> Captured:
    """Write the tree. With `max_bytes`, limit the changed files' total size, smallest first."""
    repository = workspace.repository
    tracked, current = repository.git.read_tree(start), collect_stamps(workspace.tree)
    submodules = tuple(f"{path}/" for path, entry in tracked.items() if entry.mode == SUBMODULE)
    excluded = (*submodules, *(f"{path}/" for path in foreign))

    def exclude_mounted(paths: Iterable[str]) -> list[str]:
        return [path for path in paths if not f"{path}/".startswith(excluded)]

    modified = [path for path, stamp in current.items() if before.get(path) != stamp]
    deleted, changed = exclude_mounted(before.keys() - current.keys()), exclude_mounted(modified)
    new = {path for path in changed if path not in tracked}
    caches = find_cache_files(new, tracked)
    ignored = find_ignored(repository, workspace.tree, new - caches, current.keys() - caches)
    temporary = find_temporary_files(new - caches - ignored, tracked, current)
    omitted = caches | ignored | temporary
    changed = [path for path in changed if path not in omitted]

    in_submodules = {
        p for p in (*modified, *before.keys() - current.keys()) if p.startswith(submodules)
    }
    added = in_submodules - before.keys()
    sources = filter_source_files(added - find_cache_files(added, before), before)
    submodule_edits = (in_submodules - added).union(sources)
    oversized = (
        set[str]() if max_bytes is None else _find_oversized(workspace.tree, changed, max_bytes)
    )
    oversized_bytes = sum((workspace.tree / path).lstat().st_size for path in oversized)
    ignored_sources = filter_source_files(ignored, tracked)
    omissions = (
        *format_omissions("ignored by git", ignored_sources),
        *format_omissions("changed in a submodule", submodule_edits),
        *format_omissions(
            f"over the limit of {format_size(max_bytes or 0)} for partial work", oversized
        ),
    )
    changed, leaks = [path for path in changed if path not in oversized], list[str]()
    if secrets:
        changed, leaks = remove_leaks(workspace.tree, changed, secrets)

    git = repository.create_index(start).with_env(GIT_WORK_TREE=workspace.tree)
    large_files = _store_large_files(workspace, git, changed)
    if deleted:
        git.run_fields("update-index", "--force-remove", "-z", "--stdin", stdin=deleted)
    try:
        git.run_fields("update-index", "--add", "--replace", "-z", "--stdin", stdin=changed)
    except GitError as error:
        if "No space left" in error.stderr:
            raise
        raise InvalidTreeError(error.stderr) from None
    tree = git.run_text("write-tree")
    refused = (
        set(changed) - git.read_tree(tree).keys()
    )  # `update-index` skips a path such as `git~1`.
    omissions += tuple(format_omissions("not a valid path in git", refused))
    return Captured(
        tree,
        frozenset(large_files),
        frozenset(temporary),
        tuple(redact(line, secrets or ()) for line in omissions),
        tuple(leaks),
        needs_workspace=bool(ignored_sources or submodule_edits or refused)
        or 0 < oversized_bytes <= _MAX_UNSAVED_BYTES,
    )


def _find_oversized(tree: Path, paths: list[str], max_bytes: int) -> set[str]:
    """Return the largest of `paths`, without which the rest fit in `max_bytes`."""
    sized = sorted((max((tree / path).lstat().st_size, 4096), path) for path in paths)
    totals = accumulate(byte_count for byte_count, _ in sized)
    return {path for (_, path), total in zip(sized, totals, strict=True) if total > max_bytes}


def _store_large_files(workspace: Workspace, git: Git, changed: list[str]) -> set[Digest]:
    """Do what the LFS filter would: store each such file, and leave a pointer in its place."""
    store, stored = workspace.repository.store, set()
    fields = git.run_fields("check-attr", "-z", "--stdin", "filter", stdin=changed)
    for name, value in zip(fields[::3], fields[2::3], strict=True):
        path = workspace.tree / name
        if value != "lfs" or path.is_symlink() or not (file_stat := path.stat()).st_size:
            continue
        if file_stat.st_size <= lfs.POINTER_SIZE and (
            digest := lfs.parse_pointer(path.read_bytes())
        ):
            stored |= {digest} if store.has(digest) else set()
            continue

        stored.add(digest := store.put(path))
        path.unlink()
        path.write_bytes(lfs.format_pointer(digest, file_stat.st_size))
        path.chmod(file_stat.st_mode)
    return stored
