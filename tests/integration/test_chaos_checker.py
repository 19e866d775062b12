"""The chaos benchmark's checker detects violated invariants."""

import contextlib
import uuid
from collections import Counter

import asyncpg
import pytest

from benchmarks.chaos import checker, unfenced
from purrallel import Refused, commands
from purrallel.domain.furrboard.attempts import leases
from purrallel.models.states import Step
from tests.support import samples
from tests.support.repos import Repo


@pytest.mark.parametrize("fenced", [True, False])
async def test_the_checker_fails_when_fencing_is_disabled(
    board_server, database_url, monkeypatch, fenced
):
    if not fenced:
        monkeypatch.setattr(leases, "require_held", unfenced.get_latest_lease)
    goal = await board_server.create_goal_in_review()
    stale = await board_server.take_lease(goal, Step.VALIDATE, f"{goal}.1")
    await board_server.expire_leases()
    await board_server.reconcile(goal)
    await board_server.take_lease(goal, Step.VALIDATE, f"{goal}.1")

    stale_command = commands.RecordEvidence(
        grant=stale, evidence=samples.make_evidence(samples.make_snapshot().commit)
    )
    with pytest.raises(Refused) if fenced else contextlib.nullcontext():
        await board_server.validator.execute(stale_command)

    db = await asyncpg.connect(database_url)
    violations = [
        violation for violation in await checker.check_database(db) if "taken over" in violation
    ]
    await db.close()
    assert [violation.partition(": ")[2] for violation in violations] == (
        [] if fenced else [f"{goal}: record-evidence with fence 1"]
    )


def test_the_checker_finds_what_git_and_the_board_disagree_on(tmp_path):
    remote = Repo.create(tmp_path / "remote", {})
    for _ in range(2):
        remote.git("commit", "--allow-empty", "--message", "Twice\n\nPurrallel-Goal: twice")
    remote.git("branch", "purrallel/twice")
    remote.git("branch", "purrallel/unasked")
    tip = remote.git("rev-parse", "HEAD")
    deliveries = [
        {"goal": "twice", "commit": tip, "branch": "purrallel/twice", "merged": True},
        {"goal": "lost", "commit": "f" * 40, "branch": "purrallel/lost", "merged": True},
    ]

    assert checker.check_git([remote], deliveries, {("purrallel/twice", tip)}) == [
        "a delivery's branch is lost: lost",
        "a merge is lost: lost",
        "a merge is doubled, or was not accepted: twice",
        "a branch was not accepted: purrallel/unasked",
    ]
    assert checker.check_processes(uuid.uuid4().hex, Counter(one=3), {"one": 2}) == [
        "3 agents ran at once in one"
    ]


def test_the_checker_finds_a_main_that_nothing_checked(tmp_path):
    remote = Repo.create(tmp_path / "remote", {"notes/first": ""})
    tips = []
    for name in ("one", "two"):
        remote.commit({f"notes/{name}": "clash 7\n"})
        tips.append(remote.git("rev-parse", "HEAD"))

    assert checker.check_main_branch([remote], {tips[0]}) == [
        f"main moved to a commit that was not checked: {tips[1]}",
        "main fails its check: clash 7",
    ]
