"""Concurrent runs neither change the verdict nor interleave the log."""

import re

from tests.support.repos import BILLS, CHECK, FIXED
from tests.support.validator import Validator, is_proved, is_rejected

BARRIER_SCRIPT = "touch /kept/$1; until test -e /kept/$2; do echo $1; sleep 0.05; done; echo $1"


def test_checks_run_concurrently_and_their_output_is_not_interleaved(tmp_path):
    validator = Validator(
        tmp_path, {"meet.sh": BARRIER_SCRIPT}, ("sh meet.sh a b", "sh meet.sh b a")
    )

    sections = re.findall(
        r"── baseline: sh meet.sh (.) .\n([^─]*)", validator.captured_output.decode()
    )
    assert sorted((name, set(lines.split())) for name, lines in sections) == [
        ("a", {"a"}),
        ("b", {"b"}),
    ]


def test_concurrent_mutation_testing_keeps_each_runs_output_under_its_heading(tmp_path):
    validator = Validator(tmp_path, BILLS, f"sleep 1; echo begun; {CHECK}", fault_time=60)
    assert is_proved(validator.judge(("bills.py", FIXED)))

    sections = re.findall(r"── (.+?): sleep .*\n([^─]*)", validator.captured_output.decode())
    assert {title: output.count("begun") for title, output in sections} == {
        "regression run": 1,
        "injected failures": 1,
        "mutant at bills.py:2": 1,
    }


def test_a_check_that_rejects_stops_the_others(tmp_path):
    validator = Validator(tmp_path, {"a": ""}, ("test -e a || sleep 3000", "test -e a"))

    assert is_rejected(validator.judge(("a", None)), "`test -e a` does not pass any more")


def test_a_check_that_fails_concurrently_and_passes_alone_needs_review(tmp_path):
    fails_once = "test -e fixed && sh meet.sh a b && ! mkdir /kept/failed"
    validator = Validator(
        tmp_path, {"meet.sh": BARRIER_SCRIPT}, (fails_once, "test ! -e fixed || sh meet.sh b a")
    )

    evidence = validator.judge(("fixed", ""))

    assert not is_proved(evidence)
    assert [error.code for error in evidence.errors] == ["new_flaky_test"]
    assert b"regression run, alone" in validator.captured_output


def test_an_order_dependent_failure_is_not_classified_as_flaky(tmp_path):
    tests = "import app\ndef test_first(): app.use()\ndef test_second(): assert not app.used\n"
    app = "used = []\ndef use(): pass\n"
    files = BILLS | {"bills.py": FIXED, "app.py": app, "tests/test_order.py": tests}
    evidence = Validator(tmp_path, files, CHECK).judge(("app.py", "pass", "used.append(1)"))

    assert is_rejected(evidence, "test_second does not pass any more")
