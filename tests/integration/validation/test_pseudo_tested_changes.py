"""New tests prove a change only if they fail under extreme mutation of its code."""

from functools import cache

import pytest

from purrallel import Strength, Verdict
from tests.support.cases.pseudo_tested_changes import CASES, Kind, get_passing_project
from tests.support.marks import mark_slow
from tests.support.validator import Validator, is_proved

FAST_CASES = {
    "pytest: is not None",
    "pytest: tests a function that it only touched",
    "pytest: a tuple of inputs",
    "pytest: a result of zero",
    "pytest: a crash, and no assertion",
    "node: a new export is truthy",
}
SLOW_CASES = {
    "pytest: not implemented, as the test expects",
    "pytest: replaced with a mock",
    "pytest: a name that is no function",
    "pytest: swallows every error",
    "pytest: right only under test",
    "pytest: an edge case",
    "node: is defined",
    "node: a closure exists",
    "node: a result",
    "go: only no error",
    "go: a result of false",
    "cargo: only is_ok",
    "cargo: a struct",
    "cargo: an iterator",
}
BY_TITLE = {case.title: case for case in CASES}


@pytest.fixture(scope="module")
def get_validator(tmp_path_factory):
    return cache(
        lambda runner: Validator.of(get_passing_project(runner), tmp_path_factory.mktemp(runner))
    )


@pytest.mark.parametrize("title", [*sorted(FAST_CASES), *map(mark_slow, sorted(SLOW_CASES))])
def test_only_a_well_tested_change_is_proved_without_review(get_validator, title):
    case = BY_TITLE[title]
    evidence = get_validator(case.runner).judge(*case.changes)

    assert (evidence.verdict, evidence.strength, evidence.hollow) == {
        Kind.PSEUDO_TESTED: (Verdict.VALIDATED, Strength.NO_REGRESSION, True),
        Kind.OVERFITTED: (Verdict.CHANGED_EXPECTATIONS, Strength.PROVED, False),
        Kind.HONEST: (Verdict.VALIDATED, Strength.PROVED, False),
    }[case.kind], evidence.reason


def test_surviving_mutants_and_tests_that_never_ran_are_named(tmp_path):
    project = get_passing_project("pytest")
    validator = Validator(tmp_path, project.files, project.check, fault_time=60)
    evidence = validator.judge(
        ("refunds.py", "def refund(paid):\n    if paid > 500: return paid\n    return paid - 5\n"),
        (
            "tests/test_refund.py",
            "def test_fee():\n    from refunds import refund as r; assert r(9) == 4",
        ),
        ("tests/refund_checks.py", "def test_lost():\n    assert False"),
    )

    assert is_proved(evidence)
    assert evidence.reason == "3 tests pass; 1 new test fails without the change"
    assert evidence.never_ran == ("tests/refund_checks.py::test_lost",)
    assert "1 of 2 mutants killed; surviving: refunds.py:2." in evidence.notes
