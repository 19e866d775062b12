"""A run's result is cached, and is invalidated only when one of its inputs changes."""

import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from purrallel.activities.runtime.environments import create_run_store
from purrallel.git.git import TreeEntry
from purrallel.git.packs import lfs
from purrallel.models.goals.spec import Caps
from purrallel.models.keys import Extras
from purrallel.models.result_cache import CachedRun, Claim
from purrallel.sandbox.toolchain import host_fingerprint
from purrallel.validation.runs.baseline import run_baseline
from purrallel.validation.runs.request import Request
from purrallel.validation.runs.runs import Runs
from tests.support import samples
from tests.support.repos import Repo
from tests.support.validator import Validator, is_proved, is_rejected

COUNTED_CHECK = "sh check.sh"


class Project:
    """A validator that caches its results on a real board and counts its runs."""

    def __init__(self, directory, result_cache):
        check = "echo >> /kept/runs; . ./app.sh"
        self.repo = Repo.create(
            directory / "project",
            {"check.sh": check, "app.sh": "true", ".gitignore": ".env\nnode_*"},
        )
        self.repo.write({".env": "A=1", "node_modules/left-pad/index.js": "1"})
        (tools := directory / "bin").mkdir()
        (tools / "tool").write_text("#!/bin/sh\n")
        (tools / "tool").chmod(0o755)

        self.directory, self.result_cache = directory, result_cache
        shell = {"PATH": f"{tools}:/usr/bin:/bin"}
        self.validator = Validator(
            directory, self.repo, COUNTED_CHECK, shell=shell, env=("A=1",), copies=(".env",)
        )
        self.validator.env.result_cache = result_cache

    def create_env(self, extras=None, **spec):
        """Create the environment of a new lease."""
        env = self.validator.env
        spec = env.terms.model_copy(update=spec)
        return env.copy(terms=spec, extras=extras or env.extras, installed={})

    def commit(self, text, message="Work"):
        repository, base = self.validator.env.repository, self.validator.terms.base.commit
        amended = repository.create_amended_commit(
            base, {"app.sh": TreeEntry("100644", repository.write(text.encode()))}
        )
        return repository.commit(f"{amended}^{{tree}}", base, message, self.validator.terms.author)

    def run(self, commit=None, check=COUNTED_CHECK, **changes):
        with Runs(self.create_env(**changes)) as runs:
            return runs.get_result(
                Request(check, commit or self.validator.terms.base.commit, "run")
            ).run

    def count_runs(self, action):
        before = (counter := self.directory / "kept/runs").stat().st_size
        action()
        return counter.stat().st_size - before


@pytest.fixture
async def project(board_server, tmp_path):
    result_cache = create_run_store(board_server.validator, await board_server.create_queued_goal())
    return await asyncio.to_thread(Project, tmp_path, result_cache)


def run_in_thread(test):
    """Run `test` in a thread, because it would block the event loop that serves the board."""

    async def run(project):
        await asyncio.to_thread(test, project)

    return run


@run_in_thread
def test_a_result_is_not_reused_after_any_change_of_its_environment(project):
    extras, directory = project.validator.env.extras, project.directory
    assert not project.run().reused
    assert project.run().reused

    assert not project.run(check=f"{COUNTED_CHECK} ").reused
    for change in [
        {"extras": Extras(variables={"A": "2"}, files=extras.files)},
        {"extras": Extras(variables=extras.variables, files={".env": "QT0y"})},
        {"timeout": 99},
        {"caps": Caps(cpus=1)},
        {"build": ("true",)},
        {"fresh": True},
    ]:
        assert not project.run(**change).reused, change

    for path in (directory / "project/node_modules/left-pad/index.js", directory / "bin/tool"):
        assert project.run().reused
        path.write_text(path.read_text().replace("1", "2").replace("/sh", "/SH"))
        assert not project.run().reused, path


@run_in_thread
def test_a_result_is_not_reused_after_a_system_package_is_upgraded(project):
    (database := project.directory / "status").write_text("Version: 1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(host_fingerprint, "PACKAGE_DATABASES", [database])
        assert [bool(project.run().reused) for _ in range(2)] == [False, True]

        database.write_text("Version: 2")
        assert not project.run().reused


@run_in_thread
def test_a_result_is_not_reused_after_an_lfs_file_is_downloaded(project):
    env, data = project.validator.env, b"A large file"
    digest = hashlib.sha256(data).hexdigest()
    files = {".gitattributes": b"*.bin filter=lfs", "a.bin": lfs.format_pointer(digest, len(data))}

    def run_in_new_lease():
        del env.repository
        entries = {k: TreeEntry("100644", env.repository.write(text)) for k, text in files.items()}
        return project.run(env.repository.create_amended_commit(env.terms.base.commit, entries))

    assert [bool(run_in_new_lease().reused) for _ in range(2)] == [False, True]
    (project.validator.folder / digest).write_bytes(data)
    assert not run_in_new_lease().reused


async def test_only_a_baseline_is_reused_for_over_an_hour(board_server, project):
    await asyncio.to_thread(project.run)
    await board_server.sql("UPDATE kept_runs SET made_at = now() - interval '61 minutes'")

    baseline = await asyncio.to_thread(run_baseline, project.create_env(), COUNTED_CHECK)
    assert baseline.run.reused
    assert not (await asyncio.to_thread(project.run)).reused


@run_in_thread
def test_history_counts_only_for_a_run_that_reads_it(project):
    if not project.run().ignored_history:  # The disk records no access times.
        assert not project.run(project.commit("true", "Another")).reused
        return
    for text, is_reused in [("true # 1", True), ("git log -1", False), ("cat .git/r*/*/*", False)]:
        first, second = project.commit(text, "One"), project.commit(text, "Two")
        assert not project.run(first).reused
        assert project.run(first).reused
        assert bool(project.run(second).reused) is is_reused, text


@run_in_thread
def test_a_stopped_run_is_not_reused(project):
    noisy_commit, caps = project.commit("yes"), Caps(output=1024)

    assert project.run(noisy_commit, caps=caps).stopped
    assert not project.run(noisy_commit, caps=caps).reused


@run_in_thread
def test_goals_that_start_together_share_one_baseline(project):
    def run_baselines():
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: run_baseline(project.create_env(), COUNTED_CHECK), range(4)))

    assert project.count_runs(run_baselines) == 1


@run_in_thread
def test_a_validated_candidate_is_not_rerun_and_its_evidence_lists_the_reuse(project):
    validator, results = project.validator, []
    assert not is_proved(validator.judge(("app.sh", "true # Changed.")))

    assert (
        project.count_runs(lambda: results.append(validator.judge(("app.sh", "true # Changed."))))
        == 0
    )
    assert [reused_run.used_as for reused_run in results[0].reused] == [
        "regression run",
        "injected failures",
    ]
    assert b"Not run again" in validator.captured_output


@run_in_thread
def test_a_flaky_failure_is_not_final(project):
    flaky_edit = ("app.sh", "test -e /kept/mended")
    assert is_rejected(project.validator.judge(flaky_edit), "does not pass any more")

    (project.directory / "kept/mended").touch()
    assert project.validator.judge(flaky_edit).flaky == (COUNTED_CHECK,)


async def test_a_claim_is_transferred_when_it_expires_or_is_released(board_server):
    goal, key = await board_server.create_queued_goal(), samples.DIGEST

    async def try_claim(holder, goal=goal):
        claim = Claim(holder=holder * 32, history=key, max_age=60)
        return (await board_server.validator.claim_run(goal, key, claim)).is_granted

    assert [await try_claim("a"), await try_claim("b"), await try_claim("a")] == [True, False, True]
    await board_server.sql("UPDATE kept_runs SET held_until = now()")
    assert await try_claim("b")
    await board_server.validator.store_run(goal, key, CachedRun(holder="b" * 32))
    assert await try_claim("c")

    await board_server.validator.store_run(goal, key, CachedRun(holder="c" * 32, result="result"))
    assert not await try_claim("d")
    assert await try_claim("d", await board_server.create_queued_goal(checkout="/code/other"))
