"""The only writes to a user's repository: new objects, a new branch, and a fast-forward."""

import asyncio
import re
import tempfile
from pathlib import Path

from purrallel.git.artifact_store import ArtifactStore
from purrallel.git.backup import Backup
from purrallel.git.git import Git, GitError
from purrallel.git.packs import lfs
from purrallel.models.errors import Unavailable
from purrallel.models.ids import Commit, Digest
from purrallel.models.snapshots import Snapshot
from purrallel.support.backoff import Backoff
from purrallel.support.text import format_list


def unpack_bundle(git: Git, bundle: Path) -> None:
    """Unpack a bundle's objects. Unlike `git bundle`, this needs no branch that has the base."""
    with bundle.open("rb", buffering=0) as file:
        while file.readline().strip():
            pass
        git.run("unpack-objects", "-q", stdin=file)


def require_base(git: Git, base: Commit) -> None:
    if not git.resolve_commit(base):
        raise Unavailable(
            f"{git.directory} does not exist, or no longer has the base commit {base[:12]}. "
            "Restore the repository or fetch that commit, then run `purrallel retry` on this goal."
        )


async def import_bundle(artifacts: ArtifactStore, git: Git, digest: Digest) -> None:
    with tempfile.TemporaryDirectory(prefix="purrallel-") as directory:
        await artifacts.get_file(digest, bundle := Path(directory, "bundle"))
        await asyncio.to_thread(unpack_bundle, git, bundle)


async def import_snapshot(artifacts: ArtifactStore, git: Git, work: Snapshot) -> None:
    """Put a snapshot's objects into a repository that has its base. No ref changes."""
    await import_bundle(artifacts, git, work.bundle)
    for digest in work.large_files:
        await artifacts.get_file(digest, lfs.get_object_path(lfs.get_store_directory(git), digest))


def create(git: Git, branch: str, commit: Commit) -> None:
    """Create a branch, unless it has the commit already. A branch that exists is never moved."""
    ref = f"refs/heads/{branch}"
    try:
        git.run("update-ref", "--no-deref", "-m", "purrallel", ref, commit, "")
    except GitError as error:
        if not git.contains_commit(ref, commit):
            raise Unavailable(f"git could not create {branch}: {error.summary}.") from None


def advance(git: Git, branch: str, old: Commit, new: Commit) -> None:
    """Move a branch from `old` to `new`, with any work tree that has it, or change nothing."""
    ref = f"refs/heads/{branch}"
    if git.contains_commit(ref, new):
        return
    if git.resolve_commit(ref) != old:
        raise Unavailable(f"Branch '{branch}' moved from {old[:7]} during the merge.")

    work_tree, backoff = _find_work_tree(git, ref), Backoff(0.1, 0.3, min_tries=10)
    while True:
        try:
            if work_tree:
                _advance_work_tree(work_tree, branch, old, new)
            else:
                git.run("update-ref", "-m", "purrallel: merge", ref, new, old)
            return
        except GitError as error:
            if git.contains_commit(
                ref, new
            ):  # An earlier promoter woke up, and moved the branch first.
                return
            # Another git, such as an editor's, may hold a lock for a moment.
            if not (".lock" in error.stderr and backoff.wait_blocking()):
                raise Unavailable(f"{branch} was left alone: {_describe_failure(error)}.") from None


def _advance_work_tree(work_tree: Git, branch: str, old: Commit, new: Commit) -> None:
    # A user's own merge options could squash it, or stash their changes.
    config = ("-c", f"branch.{branch}.mergeOptions=", "-c", "merge.verifySignatures=false")
    options = ("--ff-only", "--no-autostash", "--no-overwrite-ignore", "--quiet")
    paths = work_tree.run_fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)
    with tempfile.TemporaryDirectory(prefix="purrallel-") as directory:
        backup = Backup.create(work_tree, paths, Path(directory))
        try:
            work_tree.with_env(GIT_REFLOG_ACTION="purrallel").run(*config, "merge", *options, new)
        except GitError as error:
            # If git never began, or the branch has moved, then any change is someone else's.
            has_started = not re.search(r"index\.lock|^Aborting$", error.stderr, re.M)
            if has_started and work_tree.resolve_commit("HEAD") == old:
                backup.restore()
            raise


def _describe_failure(error: GitError) -> str:
    files = re.findall(r"(?m)^\t(.+)", error.stderr)
    return f"your changes to {format_list(files)} are in the way" if files else error.summary


def _find_work_tree(git: Git, ref: str) -> Git | None:
    """Return the work tree in which `ref` is checked out, if there is one."""
    work_tree = None
    for block in git.run_text("worktree", "list", "--porcelain").split("\n\n"):
        attributes = dict(line.partition(" ")[::2] for line in block.splitlines())
        directory = Path(attributes.get("worktree", ""))
        if "bare" in attributes or not (directory / ".git").exists():
            continue
        if attributes.get("branch") == ref:
            work_tree = Git(directory)
        elif "detached" in attributes:
            _require_idle(Git(directory), ref)
    # git lists a repository with a separate git directory under that directory's path.
    is_inside = git.try_run("rev-parse", "--is-inside-work-tree") == "true"
    return work_tree or (
        git if is_inside and git.try_run("symbolic-ref", "--quiet", "HEAD") == ref else None
    )


def _require_idle(work_tree: Git, ref: str) -> None:
    """Raise if a rebase or a bisection of `ref` is under way: each needs the branch to stay."""
    git_directory = Path(work_tree.run_text("rev-parse", "--absolute-git-dir"))
    for name in ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"):
        path = git_directory / name
        if path.exists() and path.read_text().strip() in (ref, ref.removeprefix("refs/heads/")):
            raise Unavailable(f"A rebase or a bisection is under way in {work_tree.directory}.")
