"""Task graphs, the Chief, and handoff, through the command line."""

import re

from tests.support.cases.teams import (
    EVAL_OBJECTIVE,
    build_plan_command,
    build_task,
    get_part_states,
    submit,
)
from tests.support.cli import create_sleep_command, wait_until
from tests.support.repos import CHECK, FIX


def test_the_demo_plans_three_tasks_runs_two_at_once_and_delivers_one_commit(stack):
    output = stack("demo", "team").expect(0).out
    goal = stack.show(re.search(r"Delivered: (\S+)", output)[1]).json
    by_task = {
        (attempt["task"] or "/whole").partition("/")[2]: attempt for attempt in goal["attempts"]
    }

    first, second, last = (by_task[name] for name in ("split", "tip", "receipt"))
    ended = sorted(attempt["ended_at"] for attempt in (first, second))
    assert max(first["started_at"], second["started_at"]) < ended[0] < ended[1] < last["started_at"]
    assert (goal["evidence"], by_task["whole"]["candidate"]["files"]) == ("proved", 3)
    assert by_task["whole"]["candidate"]["base"] == goal["base"]


def test_tasks_that_are_all_done_do_not_achieve_a_goal(cli, repo):
    result = submit(cli, CHECK, [build_task("a", "touch a", checks=["test -f a"])]).expect(1)

    assert get_part_states(result) == {"a": "done"}
    assert result.json["reason"].startswith("every task is done, but not the goal")
    assert repo.list_delivery_branches() == []


def test_conflicting_tasks_are_joined_by_an_agent_and_merged_onto_a_moved_branch(cli, repo):
    resolves = f"if grep -q Resolve:; then sed -i '/^[<=>]/d' NOTES; else {EVAL_OBJECTIVE}; fi"
    tasks = [build_task("a", "echo a > NOTES"), build_task("b", "echo b > NOTES")]
    with cli.pause_agents():
        goal = (
            submit(cli, "true", tasks, "--detach", agent_cmds=resolves, merge=True).expect(0).goal
        )
        repo.commit({"OTHER": ""})

    assert get_part_states(cli("wait", goal, "--json").expect(0))["integrate"] == "done"
    assert sorted(repo.git("show", "main:NOTES").split()) == ["a", "b"]
    assert repo.git("log", "--format=%s").splitlines() == ["Do it all", "A commit", "A commit"]


def test_a_person_approves_a_plan_and_grants_and_revokes_the_mandate(cli, repo):
    chief = {
        "agent_cmd": build_plan_command(build_task("a", "touch a", checks=["test -f a"])),
        "approve_plans": True,
    }
    waiting = submit(cli, "true", chief=chief).expect(3)
    assert "check: test -f a" in cli("show", waiting.goal).out

    assert "revoked by owner" in cli("mandate", waiting.goal, "--revoke").expect(0).out
    cli("reject", waiting.goal, "--reason", "Think again.").expect(0)
    assert "revoked the Chief's mandate" in cli("wait", waiting.goal).expect(3).out
    assert "at most 1" in cli("mandate", waiting.goal, "--grant", "--max-tasks", "1").expect(0).out
    cli("wait", waiting.goal).expect(3)
    cli("approve", waiting.goal).expect(0)

    assert repo.changed(cli("wait", waiting.goal, "--json").expect(0).json["branch"]) == ["a"]


def test_a_person_hands_an_attempt_off_with_its_work_and_a_note(cli, repo):
    sleep, count_sleepers = create_sleep_command()
    fallback = f"grep -q 'Try this.' && test -f half && {FIX}"
    keys = {"agent_cmds": f"touch half; {sleep}", "fallback_cmds": fallback}
    goal = submit(cli, CHECK, (), "--detach", **keys).expect(0).goal
    wait_until(count_sleepers)
    assert "Did you mean codex?" in cli("handoff", goal, "--to", "codx").expect(2).err
    cli("handoff", goal, "--note", "Try this.").expect(0)

    result = cli("wait", goal, "--json").expect(0)
    assert (result.states, count_sleepers()) == (["handed_off", "accepted"], 0)
    assert repo.changed(result.json["branch"]) == ["bills.py", "half"]
