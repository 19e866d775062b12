"""Where a person comes in: approving, rejecting, revising and cancelling."""

import pytest

from tests.support.cli import create_sleep_command, wait_until
from tests.support.repos import FIX

uses_quick_check = pytest.mark.usefixtures("quick_check")


def test_a_retry_is_told_the_reason_the_output_and_the_earlier_diff(cli):
    prompt_check = " && ".join(
        f"grep -qF -e '{words}' \"$PURRALLEL_PROMPT_FILE\""
        for words in ("still does not pass", "assert 99 == 100", "+# First try")
    )
    agent = f"if {prompt_check}; then {FIX}\nelse echo '# First try' >> bills.py; fi"

    assert cli.run(agent, attempts=3).expect(0).states == ["rejected", "accepted"]


@uses_quick_check
def test_the_first_proved_candidate_wins_and_the_other_agent_is_stopped(cli, repo):
    sleep, count_sleepers = create_sleep_command()
    result = cli.run(f"touch half; {sleep}", "--agent-cmd", FIX).expect(0)

    assert result.states == ["superseded", "accepted"]
    assert len(repo.list_delivery_branches()) == 1
    wait_until(lambda: cli.show(result.goal).json["attempts"][0]["salvage"])
    assert count_sleepers() == 0


@uses_quick_check
def test_cancel_stops_the_agent_and_keeps_its_work(cli, repo):
    sleep, count_sleepers = create_sleep_command()
    goal = cli.run(f"{FIX}trap '' TERM; setsid {sleep} & {sleep}", "--detach").expect(0).goal
    wait_until(lambda: count_sleepers() == 2)

    cancelled = cli("cancel", goal, "--json").expect(0)
    assert count_sleepers() == 0
    assert (cancelled.json["state"], cancelled.states) == ("cancelled", ["cancelled"])
    assert "total % people" in cli("diff", goal).expect(0).out
    cli("wait", goal).expect(1)
    assert repo.list_delivery_branches() == []
