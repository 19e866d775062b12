"""Where a person comes in: approving, rejecting, revising and cancelling."""

import signal

import pytest

from tests.support.cli import create_sleep_command, wait_for_result, wait_until
from tests.support.repos import FIX, FIXED, TESTS, write_command

REVERSED = write_command("bills.py", FIXED.replace("range(people)", "reversed(range(people))"))
PINNED = "from bills import split\ndef test_order():\n    assert split(100, 3) == [34, 33, 33]\n"
ON_PURPOSE = REVERSED + "sed -i 's/34, 33, 33/33, 33, 34/' tests/test_order.py"

uses_quick_check = pytest.mark.usefixtures("quick_check")


def test_a_renamed_module_awaits_approval(cli, repo):
    repo.commit({"bills.py": FIXED})
    rename = "git mv bills.py tabs.py; git mv tests/test_bills.py tests/test_tabs.py"
    cli.run(f"{rename}; sed -i s/bills/tabs/ tests/test_tabs.py").expect(3)


def test_a_broken_test_may_be_fixed_only_where_the_goal_says_so(cli, repo):
    repo.commit({"bills.py": FIXED, "tests/test_bills.py": TESTS.replace("== 100", "== 101")})
    fix_test = "sed -i s/101/100/ tests/test_bills.py"

    cli.run(fix_test, "--may-edit", "tests/test_other.py").expect(1)
    cli.run(fix_test, "--may-edit", "tests/test_b*.py").expect(3)


@uses_quick_check
def test_revising_a_delivered_goal_builds_on_its_commit(cli, repo):
    agent = (
        f"if grep -q 'Add a note'; then grep -q range bills.py && echo Hi > NOTE; else {FIX}\nfi"
    )
    first = cli.run(agent).expect(0).json
    second = cli("revise", first["goal"], "Add a note", "--json").expect(0).json

    assert repo.git("rev-parse", f"{second['branch']}^") == first["commit"]
    assert repo.git("rev-parse", first["branch"]) == first["commit"]
    assert repo.changed(second["branch"]) == ["NOTE", "bills.py"]


@uses_quick_check
def test_revising_a_failed_goal_resumes_its_partial_work(cli, repo):
    failed = cli.run(f"test -f half || {{ touch half; exit 7; }}; {FIX}").expect(1)
    assert (failed.states, failed.reason) == (["failed"], "the agent exited with 7")

    revised = cli("revise", failed.goal, "Go on", "--json").expect(0)
    assert repo.changed(revised.json["branch"]) == ["bills.py", "half"]


@uses_quick_check
def test_attempts_bounds_the_tries_of_each_agent(cli):
    result = cli.run("exit 1", "--agent-cmd", "exit 2", attempts=2).expect(1)

    assert sorted(attempt["agent"] for attempt in result.json["attempts"]) == [0, 0, 1, 1]


@uses_quick_check
def test_cancel_is_too_late_once_delivered(cli):
    goal = cli.run(FIX).expect(0).goal

    assert "already accepted" in cli("cancel", goal).expect(1).err


def test_ctrl_c_only_detaches_and_logs_follow_live(cli):
    sleep, count_sleepers = create_sleep_command()
    running = cli.start(
        "run", "Wait", "--check", "true", "--agent-cmd", f"echo Hello; {sleep}", "--json"
    )
    wait_until(count_sleepers)
    running.send_signal(signal.SIGINT)
    goal = wait_for_result(running).expect(130).goal

    following = cli.start("logs", "-f", goal)
    wait_until(lambda: following.stdout.readline() == "Hello\n")
    assert cli.show(goal).json["state"] == "running"
    cli("cancel", goal).expect(0)
    wait_for_result(following).expect(0)


def test_the_report_says_what_changed_what_was_proven_and_what_is_next(cli):
    report = cli("run", "Fix it", "--agent-cmd", FIX).expect(0)

    assert "using the one detected: python -m pytest -q" in report.err
    for words in ("Delivered", "bills.py (+1 -1)", "Proved by", "git merge purrallel/fix-it-"):
        assert words in report.out
    assert len((report.err + report.out).splitlines()) <= 20


@pytest.fixture
def waiting(cli, repo):
    repo.commit({"bills.py": FIXED, "tests/test_order.py": PINNED})
    return cli.run(ON_PURPOSE, attempts=3).expect(3)


def test_changed_expectations_wait_for_a_person_who_is_shown_the_tests_diff(cli, repo, waiting):
    goal = waiting.json
    assert (goal["state"], goal["risk"], goal["branch"]) == ("awaiting_approval", "R3", None)
    assert repo.list_delivery_branches() == []

    output = cli("show", waiting.goal).expect(0).out
    assert "+    assert split(100, 3) == [33, 33, 34]" in output
    assert f"purrallel approve {waiting.goal}" in output

    cli("approve", waiting.goal, "--commit", "0000000").expect(2)
    approved = cli("approve", waiting.goal, "--json").expect(0).json
    assert approved["state"] == "delivered"
    assert repo.git("rev-parse", approved["branch"]) == goal["commit"]
    assert "does not await approval" in cli("approve", waiting.goal).expect(2).err


def test_a_rejected_candidate_is_never_delivered(cli, repo, waiting):
    rejected = cli("reject", waiting.goal, "--reason", "keep the order", "--json").expect(0)

    assert (rejected.json["state"], rejected.states) == ("failed", ["rejected"])
    assert "keep the order" in rejected.reason
    cli("approve", waiting.goal).expect(2)
    cli("wait", waiting.goal).expect(1)
    assert repo.list_delivery_branches() == []


def test_revising_a_waiting_goal_cannot_launder_its_edit_of_a_test(cli, repo, waiting):
    revised = cli("revise", waiting.goal, "Say why, in a comment.", "--json").expect(3)

    assert cli.show(waiting.goal).json["state"] == "cancelled"
    assert revised.json["revises"]["goal"] == waiting.goal
    assert repo.list_delivery_branches() == []
