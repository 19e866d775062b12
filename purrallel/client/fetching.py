"""Putting a goal's work into any repository, with its base if the repository lacks that."""

import asyncio
import tempfile
from pathlib import Path

from purrallel.client.artifacts import Artifacts
from purrallel.client.core import Core
from purrallel.git import branches
from purrallel.git.git import Git, GitError
from purrallel.git.layout import init_repository
from purrallel.git.packs import lfs
from purrallel.models.errors import Unavailable
from purrallel.models.snapshots import Base, Snapshot, iter_bases
from purrallel.models.views import GoalView
from purrallel.support.text import Notify


async def import_with_base(
    core: Core, goal: GoalView, work: Snapshot, git: Git, notify: Notify
) -> None:
    """Put the work's objects into a repository. No ref changes."""
    artifacts = core.artifacts(goal.project)
    if not git.resolve_commit(work.base):
        bases = iter_bases([await core.terms(goal.goal), goal])
        if base := next((item for item in bases if item.commit == work.base), None):
            notify(f"{git.directory} lacks the base {base.commit[:7]}, so that is fetched too.")
            await import_base(artifacts, git, base, notify)
        branches.require_base(git, work.base)
    await branches.import_snapshot(artifacts, git, work)


async def import_base(artifacts: Artifacts, git: Git, base: Base, notify: Notify) -> None:
    """Put a stored base into a repository, with its LFS files and its recent history."""
    was_shallow = _is_shallow(git)
    with tempfile.TemporaryDirectory(prefix="purrallel-") as directory:
        source = await _create_repository(artifacts, base, Path(directory))
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no")
        by_id = ("-c", "protocol.file.allow=always", "-c", "protocol.version=2")
        fetch = (
            *by_id,
            "fetch",
            "--update-shallow",
            *options,
            directory,
            base.commit,
            *base.shallow,
        )
        try:
            await asyncio.to_thread(git.run, *fetch)
        except GitError as error:
            raise Unavailable(
                f"{git.directory} cannot take the base {base.commit[:12]}: {error.summary}. "
                "Name another repository with --repo."
            ) from None
        large_files = set(lfs.find_pointers(source, source.read_tree(base.commit)).values())

    store = lfs.get_store_directory(git)
    for digest in large_files:
        if not (path := lfs.get_object_path(store, digest)).exists() and await artifacts.has(
            digest
        ):
            await artifacts.get_file(digest, path)
    if _is_shallow(git) and not was_shallow:
        notify("Only the base's recent history is stored, so the repository is now a shallow one.")


async def _create_repository(artifacts: Artifacts, base: Base, directory: Path) -> Git:
    """Make a repository that has the base."""
    init_repository(directory, base, [])
    git = Git(directory).with_env(GIT_DIR=directory)
    for pack in base.own_packs:
        await artifacts.get_file(
            pack.digest, path := directory / f"objects/pack/{pack.digest}.pack"
        )
        await asyncio.to_thread(git.run, "index-pack", path)
    if base.layer:
        await branches.import_bundle(artifacts, git, base.layer)
    return git


def _is_shallow(git: Git) -> bool:
    return git.run_text("rev-parse", "--is-shallow-repository") == "true"
