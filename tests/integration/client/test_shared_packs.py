"""Bases that share a project's stored packs: what is stored, and what a worker or a fetch gets."""

import asyncio
import os
import random
import uuid

import pytest

from purrallel import commands
from purrallel.client.fetching import import_base
from purrallel.client.stores import create_store
from purrallel.git.git import Git
from purrallel.git.packs import history, packing
from purrallel.git.packs.pack_cache import PackCache
from purrallel.models.errors import Code
from purrallel.models.ids import derive_project_id
from purrallel.sandbox.workspace.repository import Repository
from purrallel.sandbox.workspace.scratch import remove_tree
from tests.support import samples
from tests.support.board import raises_refused
from tests.support.repos import Repo

PROJECT, LARGE_BYTES, SMALL_BYTES = derive_project_id("/code/bills"), 400_000, 5_000


def generate_bytes(seed):
    return random.Random(seed).randbytes(LARGE_BYTES)


class Project:
    def __init__(self, board_server, repo, directory):
        self.board_server, self.repo, self.directory = board_server, repo, directory
        self.artifacts = board_server.owner.artifacts(PROJECT)
        self.cache, self.known_digests = PackCache(directory / "cache"), set()

    async def submit(self, name="HEAD", extra_commits=()):
        """Open a goal on a commit. Return the bytes of the packs that no earlier goal had."""
        commit = self.repo.git("rev-parse", name)
        git, spec = Git(self.repo.path), samples.make_spec()
        self.base = await packing.upload_base(self.artifacts, git, commit, spec, extra_commits)
        submit = commands.SubmitGoal(terms=samples.make_spec(base=self.base))
        self.goal = (await self.board_server.owner.execute(submit)).goal
        new = [pack for pack in self.base.contents if pack.digest not in self.known_digests]
        self.known_digests |= set(self.base.packs)
        return sum(pack.size for pack in new)

    async def open_worker_repository(self):
        store, directory = (
            create_store(self.board_server.validator, PROJECT),
            self.directory / uuid.uuid4().hex,
        )
        return await asyncio.to_thread(Repository, directory, self.base, store, self.cache)

    async def check_sandbox(self):
        """Assert that a sandbox has the base's recent history and no unreachable object."""
        repository = await self.open_worker_repository()
        (repository.objects / "info/alternates").unlink()  # As the sandbox's mounts hide it.
        visible = repository.git.run_text(
            "cat-file", "--batch-all-objects", "--batch-check=%(objectname)"
        ).split()
        tips = (self.base.commit, *self.base.shallow, *self.base.tags.values())
        repository.git.run("rev-list", "--objects", *tips)
        reachable = self.repo.git("rev-list", "--objects", "--no-object-names", *tips).split()
        assert set(visible) <= set(reachable)


@pytest.fixture
def project(board_server, repo, tmp_path):
    repo.commit({"data.bin": generate_bytes(1)})
    return Project(board_server, repo, tmp_path)


async def test_a_new_commit_stores_only_its_change_and_the_packs_stay_few(
    project, repo, monkeypatch
):
    monkeypatch.setattr(history, "MAX_PACK_COUNT", 3)
    monkeypatch.setattr(packing, "HISTORY_DEPTH", 3)
    assert await project.submit() > LARGE_BYTES
    assert await project.submit() == 0
    for number in range(5):
        repo.commit({"notes": str(number)})
        assert 0 < await project.submit() < SMALL_BYTES
        assert len(project.base.packs) <= 3
    repo.git("tag", "--annotate", "--message", "A release", "v1")
    assert await project.submit() < SMALL_BYTES
    await project.check_sandbox()

    assert (
        await project.submit("HEAD~4") < SMALL_BYTES
    )  # Its history goes further back than the last.
    await project.check_sandbox()


async def test_a_sandbox_sees_nothing_of_an_amended_commit_whose_pack_is_shared(project, repo):
    repo.commit({"secret": "hunter2"})
    await project.submit()
    repo.git("rm", "secret")
    repo.git("commit", "--amend", "--allow-empty", "--message", "Without it")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "--prune=now")

    for text in ("one", "two"):
        assert await project.submit() < SMALL_BYTES
        await project.check_sandbox()
        repo.commit({"notes": text})


async def test_an_old_ancestor_is_packed_on_request(project, repo, monkeypatch):
    monkeypatch.setattr(packing, "HISTORY_DEPTH", 1)
    oldest = repo.git("rev-parse", "HEAD~")
    repo.commit({"bills.py": "Rewritten"})
    await project.submit()
    repo.git("commit", "--amend", "--message", "Amended")

    assert await project.submit(extra_commits=[oldest]) < SMALL_BYTES
    assert oldest in project.base.shallow
    await project.check_sandbox()


async def test_a_large_file_that_was_reset_is_not_in_later_bases(project, repo):
    await project.submit()
    repo.commit({"mistake.bin": generate_bytes(2)})
    await project.submit()
    repo.git("reset", "--hard", "HEAD~")
    repo.commit({"notes": ""})
    await project.submit()

    assert sum(pack.size for pack in project.base.contents) < LARGE_BYTES + SMALL_BYTES


async def test_a_base_without_pack_metadata_is_reused(project, board_server, repo):
    await project.submit()
    await board_server.sql("UPDATE goals SET terms = terms #- '{base,contents}'")
    project.base = (await board_server.owner.terms(project.goal)).base
    await project.check_sandbox()

    repo.commit({"notes": ""})
    assert await project.submit() < SMALL_BYTES
    await project.check_sandbox()


async def test_a_moved_submodule_stores_only_its_change(project, repo, tmp_path):
    library = Repo.create(tmp_path / "library", {"data.bin": generate_bytes(3)})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "library")
    repo.commit({})
    await project.submit()
    Repo(repo.path / "library").commit({"notes": "Later"})
    repo.commit({})

    assert await project.submit() < SMALL_BYTES
    await project.check_sandbox()
    moved = repo.git("rev-parse", "HEAD:library")
    assert (await project.open_worker_repository()).git.read_blob(
        f"{moved}:data.bin"
    ) == generate_bytes(3)


async def test_only_a_projects_own_submitters_are_offered_its_packs(project, board_server):
    await project.submit()
    await board_server.owner.execute(commands.AddProject(checkout="/code/other"))
    outsider = await board_server.client("member", "eve", derive_project_id("/code/other"))
    other_owner = (await board_server.open_engagement("next"))["owner"]
    commits = [project.base.commit]

    assert (
        await outsider.artifacts(derive_project_id("/code/other")).list_stored_packs(commits) == []
    )
    assert await other_owner.artifacts(PROJECT).list_stored_packs(commits) == []
    with raises_refused(Code.FORBIDDEN):
        await outsider.artifacts(PROJECT).list_stored_packs(commits)


async def test_retention_keeps_shared_packs_while_a_goal_needs_them(project, board_server, repo):
    await project.submit()
    await board_server.owner.cancel(project.goal)
    repo.commit({"notes": ""})
    await project.submit()

    assert (await board_server.owner.apply_retention(0)).artifacts == 0
    await project.check_sandbox()
    await board_server.owner.cancel(project.goal)
    assert (await board_server.owner.apply_retention(0)).artifacts == 2

    await project.submit()  # What was removed is stored anew.
    remove_tree(project.cache.directory)
    await project.check_sandbox()


async def test_retention_waits_for_the_partial_work_of_a_cancelled_goal(board_server):
    pack = await board_server.owner.artifacts(PROJECT).put(b"pack")
    goal = await board_server.create_queued_goal(
        base=samples.make_spec().base.model_copy(update={"packs": (pack,)})
    )
    await board_server.assign(goal)
    await board_server.owner.cancel(goal)
    assert (await board_server.owner.apply_retention(0)).artifacts == 0

    release = commands.Release(
        goal=goal, attempt=f"{goal}.1", nonce="n", salvage=samples.make_snapshot()
    )
    await board_server.proposer.execute(release)
    assert (await board_server.owner.apply_retention(0)).artifacts == 0
    assert await board_server.owner.artifacts(PROJECT).has(pack)


async def test_a_step_keeps_its_objects_when_the_cache_is_deleted(project):
    await project.submit()
    repository = await project.open_worker_repository()
    remove_tree(project.cache.directory)

    assert repository.git.read_blob(f"{project.base.commit}:data.bin") == generate_bytes(1)


async def test_a_base_can_be_imported_into_any_repository(project, repo, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "HISTORY_DEPTH", 2)
    repo.git("clone", repo.path, behind := tmp_path / "behind")
    repo.commit({"secret": "hunter2"})
    await project.submit()
    secret = repo.git("rev-parse", "HEAD:secret")
    repo.git("reset", "--hard", "HEAD~")
    repo.commit({"notes": ""})
    await project.submit()
    unrelated = Repo.create(tmp_path / "unrelated", {"other": os.urandom(8)})

    for target, is_shallow in ((Repo(behind), False), (unrelated, True)):
        notes = []
        await import_base(project.artifacts, git := Git(target.path), project.base, notes.append)
        target.git("checkout", "-b", "fetched", project.base.commit)
        target.git("fsck", "--strict")
        assert (target.path / "data.bin").read_bytes() == generate_bytes(1)
        assert git.try_run("cat-file", "-e", secret) is None
        assert (target.path / ".git/shallow").exists() == bool(notes) == is_shallow
