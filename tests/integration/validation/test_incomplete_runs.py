"""A check that stops at a known failure needs review, and the error names what did not run."""

import pytest

from purrallel.models.results.evidence import Verdict
from tests.support.marks import mark_slow
from tests.support.validator import Validator, is_rejected

TEST_CASE = "import unittest, app\nclass T(unittest.TestCase):\n"
FILES = {
    "app.py": "RATE = 2\n",
    "test_a.py": TEST_CASE + "    def test_known(self): self.fail()\n    def test_ok(self): pass\n",
    "test_b.py": TEST_CASE + "    def test_rate(self): self.assertEqual(app.RATE, 2)\n",
    "smoke.py": "import app\nassert app.RATE == 2\n",
    "Makefile": "recipe:\n\tpython -m unittest test_a\n\tpython -m unittest test_b\n"
    "targets: a b\na:\n\tpython -m unittest test_a\nb:\n\tpython -m unittest test_b\n",
    "test_a.sh": "echo 1..2; echo ok 1 - ok; echo not ok 2 - known; exit 1\n",
    "test_b.sh": "exit 0\n",
}
REGRESSION, HARMLESS_CHANGE = ("app.py", "2", "3"), ("app.py", "2", "1 + 1")


def create_validator(directory, check):
    return Validator(directory, FILES, check, known_failing=("all",))


def get_error(evidence):
    assert evidence.verdict is Verdict.VALIDATED, evidence.reason
    [error] = evidence.errors
    assert error.code == "tests_not_run"
    return error.message


@pytest.mark.parametrize(
    "check",
    [
        "make recipe",
        mark_slow("python -m pytest test_a.py && python -m pytest test_b.py"),
        mark_slow("for name in a b; do python -m unittest test_$name || exit; done"),
    ],
)
def test_a_runner_after_the_known_failure_is_named(tmp_path, check):
    cause, effect = get_error(create_validator(tmp_path, check).judge(REGRESSION)).split(", so ")

    assert "test_known" in cause
    assert "test_b" in effect
    assert "test_a" not in effect


def test_make_continues_with_independent_targets(tmp_path):
    assert is_rejected(create_validator(tmp_path, "make targets").judge(REGRESSION), "test_rate")


def test_a_known_failure_in_the_last_step_needs_no_review(tmp_path):
    validator = create_validator(tmp_path, "python -m unittest test_b && python -m unittest test_a")
    evidence = validator.judge(HARMLESS_CHANGE)

    assert (evidence.verdict, evidence.errors) == (Verdict.VALIDATED, ())


@pytest.mark.slow
def test_a_later_step_without_a_report_is_run_and_its_failure_is_named(tmp_path):
    validator = create_validator(tmp_path, "python -m unittest test_a && python smoke.py")

    assert "`python smoke.py`" in get_error(validator.judge(REGRESSION))
    assert validator.judge(HARMLESS_CHANGE).errors == ()


def test_the_steps_after_a_runner_that_cannot_select_are_read_from_the_command(tmp_path):
    validator = create_validator(tmp_path, "sh test_a.sh && sh test_b.sh")

    assert "so `sh test_b.sh` may not have run" in get_error(validator.judge(REGRESSION))


@pytest.mark.slow
def test_the_go_tests_after_a_known_panic_are_named(tmp_path):
    tests = """\
        package app
        import "testing"
        func TestFirst(t *testing.T) {}
        func TestKnown(t *testing.T) { panic(1) }
        func TestLast(t *testing.T) {}
    """
    files = {"go.mod": "module app\n\ngo 1.22\n", "app.go": "package app\n", "app_test.go": tests}
    validator = Validator(tmp_path, files, "go test ./...", "go", known_failing=("all",))

    evidence = validator.judge(("app.go", "package app\nconst Rate = 2\n"))
    assert "so app::TestLast did not run" in get_error(evidence)
