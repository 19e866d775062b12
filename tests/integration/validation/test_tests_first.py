"""Validation of a tester's tests, and detection of secrets."""

from purrallel.models.results.evidence import Verdict
from tests.support.cases.refunds import PASSING_FILES, REFUND_TESTS
from tests.support.repos import BILLS, CHECK, TESTS
from tests.support.validator import Validator, is_rejected

NEW_TEST_PATH = "tests/test_refund.py"
KEY = "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n"


def test_a_testers_tests_must_fail_on_the_base_and_break_nothing(tmp_path):
    validator = Validator(tmp_path, BILLS | PASSING_FILES, CHECK, tests_first=True)

    assert is_rejected(validator.judge((NEW_TEST_PATH, "def test_a(): pass")), "no new test fails")
    assert is_rejected(
        validator.judge((NEW_TEST_PATH, REFUND_TESTS), ("pytest.ini", "")), "changes pytest.ini"
    )
    assert is_rejected(
        validator.judge(("tests/test_bills.py", TESTS + REFUND_TESTS)), "break tests/"
    )
    assert validator.judge((NEW_TEST_PATH, REFUND_TESTS)).written.failing == (NEW_TEST_PATH,)


def test_only_new_secrets_outside_the_allowed_paths_are_named(tmp_path):
    old, new = KEY.format("MIIoldoldoldold"), KEY.format("MIInewnewnewnew")
    validator = Validator(tmp_path, {"old.pem": old}, "true", allow_secrets="tests/keys")

    evidence = validator.judge(
        ("copy.pem", old), ("tests/keys/a.pem", new), ("a b.pem", f"\n{new}")
    )

    assert evidence.verdict is Verdict.VALIDATED
    assert evidence.footprint.secrets == ("a b.pem:2 (Private Key)",)
    assert "MIInew" not in evidence.model_dump_json()
