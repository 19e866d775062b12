"""A batch in the merge queue has the same guarantees as a single merge."""

import os
import signal

from tests.support.cases.merge_queue import MergeQueue


def get_evidence(goal):
    return goal["attempts"][-1]["validation"]


def test_a_cancel_and_a_kill_in_mid_batch_lose_nothing_and_merge_nothing_more(isolated_stack, repo):
    cli, queue = isolated_stack, MergeQueue(isolated_stack, repo, "cdef")
    _, cancelled, *_ = batch = queue.wait_for_batch()
    assert len(batch) == 4

    cli("cancel", cancelled).expect(0)
    os.kill(cli.pid("worker"), signal.SIGKILL)
    ended = queue.finish()

    merged = {name: goal for name, goal in ended.items() if goal["goal"] != cancelled}
    assert sorted(goal["state"] for goal in ended.values()) == ["cancelled", *["delivered"] * 3]
    assert set("cdef") & set(repo.git("ls-files").split()) == set(merged)
    assert repo.git("reflog", "main").count("purrallel") == 1
    for name, goal in merged.items():
        assert repo.git("show", "--name-only", "--format=", goal["commit"]) == name
        assert get_evidence(goal)["batch"]["work"]["commit"] == repo.git("rev-parse", "main")
        assert cli("audit", "--goal", goal["goal"]).out.count(" accept") == 1
        cli("verify", goal["goal"]).expect(0)

    name, middle = next(
        e for e in merged.items() if e[1]["commit"] == repo.git("rev-parse", "main~")
    )
    assert "Validated in a batch of 3" in cli("show", middle["goal"]).out
    repo.git("rm", "MOVED")
    repo.commit({})
    cli("rollback", middle["goal"]).expect(0)
    assert set("cdef") & set(repo.git("ls-files").split()) == set(merged) - {name}


def test_b4_a_batch_whose_changes_fail_together_is_split(cli, repo):
    queue = MergeQueue(cli, repo, "abc")
    assert len(queue.wait_for_batch()) == 3
    ended = queue.finish()

    assert sorted(ended[name]["state"] for name in "ab") == ["delivered", "failed"]
    assert ended["c"]["state"] == "delivered"
    assert set("abc") & set(repo.git("ls-files").split()) in ({"a", "c"}, {"b", "c"})


def test_a_follower_whose_base_left_the_target_is_blocked(cli, repo):
    def iter_names():
        yield "c"
        repo.commit({"prerequisite": "x"})
        yield "d"
        repo.git("reset", "--hard", "HEAD~")

    ended = MergeQueue(cli, repo, iter_names()).finish()

    assert [ended[name]["state"] for name in "cd"] == ["delivered", "blocked"]
    assert "which main does not have" in ended["d"]["reason"]
    assert "d" not in repo.git("ls-files").split()


def test_a_batch_that_cannot_be_merged_blocks_only_the_goal_at_fault(cli, repo):
    queue = MergeQueue(cli, repo, "cde")
    queue.wait_for_batch()
    repo.write({"d": "The user's own, and not committed."})
    ended = queue.finish()

    assert [ended[name]["state"] for name in "cde"] == ["delivered", "blocked", "delivered"]
    assert repo.git("status", "--short") == "?? d"
    cli("cancel", ended["d"]["goal"]).expect(0)
