"""A pseudo-tested change, from the command line to the result."""

from tests.support.repos import FIXED, write_command


def test_a_pseudo_tested_change_needs_review_before_it_is_merged(cli, repo):
    repo.commit({"bills.py": FIXED})
    agent = write_command("refunds.py", "def refund(paid):\n    return paid - 5")
    agent += write_command(
        "tests/test_refund.py", "import refunds\ndef test_it():\n    refunds.refund(9)"
    )
    result = cli.run(agent, "--merge", "--attempts", "1").expect(3)

    output = " ".join(cli("show", result.goal).out.split())
    assert "test_it still passes after extreme mutation of refund in refunds.py" in output
    assert "0 of 1 mutant killed; surviving: refunds.py:2" in output
