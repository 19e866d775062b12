"""A base whose tests pass, on which the objective is to add `refund`."""

from tests.support.repos import FIXED, write_command

PASSING_FILES = {"bills.py": FIXED}
WITH_REFUND = f"{FIXED}\n\ndef refund(shares):\n    return -sum(shares)\n"
REFUND_TESTS = """\
from bills import refund


def test_refund():
    assert refund([5, 7]) == -12
"""
REFUND = write_command("bills.py", WITH_REFUND)
WRITES_TESTS = write_command("tests/test_refund.py", REFUND_TESTS)
