"""Tests first, from the tester's first try to the merge."""

import pytest

from tests.support.cases.refunds import PASSING_FILES, REFUND, REFUND_TESTS, WRITES_TESTS
from tests.support.repos import write_command


@pytest.mark.slow
def test_approved_tests_bind_the_author_and_are_merged_with_the_code(cli, repo):
    repo.commit(PASSING_FILES)
    note = """echo '{"text": "a hint"}' | purrallel-tool record_knowledge"""
    tester = f"{note}; if grep -q 'may add only tests'; then {WRITES_TESTS} else {REFUND} fi"
    weakens = write_command("tests/test_refund.py", "def test_refund():\n    pass")
    tries = f"case $PURRALLEL_ATTEMPT in *.3) {weakens};; *) {REFUND};; esac"
    author = f"! grep -q 'a hint' || exit 1; {tries}"
    options = ("--tester-cmd", tester, "--approve-tests", "--merge")

    waiting = cli.run(author, *options, attempts=2, objective="add refund").expect(3)

    assert waiting.states == ["rejected", "validated"]
    assert "+    assert refund([5, 7]) == -12" in cli("show", waiting.goal).out

    cli("approve", waiting.goal).expect(0)
    result = cli("wait", waiting.goal, "--json").expect(0)

    assert result.states == ["rejected", "accepted", "rejected", "accepted"]
    assert result.json["proved_by"] == "tester"
    assert repo.git("show", "main:tests/test_refund.py") == REFUND_TESTS.rstrip()
    assert repo.git("rev-parse", "main^") == result.json["base"]
