"""An agent's summary reaches the user, separately from the evidence."""

import pytest

from tests.support.repos import FIX

pytestmark = pytest.mark.usefixtures("quick_check")


@pytest.mark.slow
def test_a_hooks_refusal_goes_to_the_next_try_whose_message_and_summary_are_kept(cli, repo):
    repo.script(".git/hooks/commit-msg", 'grep -q ^fix: "$1" || { echo "Say fix:"; exit 1; }')
    fix_message = (
        "grep -q 'Say fix:' $PURRALLEL_PROMPT_FILE && git commit -qam 'fix: share the rest'"
    )
    result = cli.run(
        f"{FIX}{fix_message}; echo 'I did not try negative totals.'", attempts=2
    ).expect(0)

    assert result.states == ["failed", "accepted"]
    assert repo.git("log", "-1", "--format=%s", result.json["commit"]) == "fix: share the rest"
    assert result.json["agent_summary"] == "I did not try negative totals."
    assert "> I did not try negative totals." in cli("show", result.goal).expect(0).out


def test_a_question_is_answered_once_and_changes_nothing(cli, repo):
    agent = "rm -f bills.py 2> /dev/null; head -1 bills.py"
    result = cli("ask", "What is there?", "--agent-cmd", agent, "--json").expect(0)

    assert (result.json["answer"], result.states) == ("def split(total, people):", ["answered"])
    assert (result.json["validated"], repo.list_delivery_branches()) == (False, [])
