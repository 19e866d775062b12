"""Edge cases of validation: reports, flaky tests, and tests inside source files."""

import json

import pytest

from purrallel.models.errors import BadInput
from purrallel.models.goals.resolved_spec import Part
from purrallel.models.results.evidence import Verdict
from tests.support.marks import mark_slow
from tests.support.repos import BILLS, BUGGY, CHECK, FIXED, TESTS
from tests.support.validator import Validator, is_proved, is_rejected

FIX_EDIT = ("bills.py", FIXED)
PASSING_FILES = BILLS | {"bills.py": FIXED}


CASE = "<testsuite><testcase classname='a' name='b'/>"
EVENT = """echo '{"tests": {"a::b": "passed"}}'"""
VALID_REPORTS = {
    "junit": f'echo "{CASE}</testsuite>" > out.xml',
    "events": f"{EVENT} > $PURRALLEL_REPORTS/a.jsonl",
    "tap": "echo 1..2; echo ok 1 - a; echo ok 2 - b",
}
INVALID_REPORTS = {
    "junit": [
        f'echo "{CASE}" > out.xml',
        f"{VALID_REPORTS['junit']}; truncate -s 129M out.xml",
        f"{VALID_REPORTS['junit']}; mv out.xml real; ln -s real out.xml",
        "mkfifo out.xml",
        f"""echo "<!DOCTYPE a [<!ENTITY b 'c'>]>{CASE}</testsuite>" > out.xml""",
    ],
    "events": [
        f"{VALID_REPORTS['events']}; echo '{{\"tests' >> $PURRALLEL_REPORTS/a.jsonl",
        f"{VALID_REPORTS['events']}; truncate -s 129M $PURRALLEL_REPORTS/b.jsonl",
        f"{EVENT} > real; ln -s $PWD/real $PURRALLEL_REPORTS/a.jsonl",
        "mkfifo $PURRALLEL_REPORTS/a.jsonl",
    ],
    "tap": [
        "echo 1..3; echo ok 1 - a; echo ok 2 - b",
        "echo TAP version 13; echo ok 1 - a; echo ok 2 - b",
        f"{VALID_REPORTS['tap']}; echo 'Bail out!'",
    ],
}


@pytest.mark.parametrize("kind", VALID_REPORTS)
def test_a_malformed_huge_or_missing_report_is_never_a_pass(tmp_path, kind):
    files = {"check.sh": ". ./app.sh", "app.sh": VALID_REPORTS[kind]}
    validator = Validator(
        tmp_path, files, "sh check.sh", junit=("out.xml",) if kind == "junit" else ()
    )
    assert (
        validator.judge(("app.sh", f"{VALID_REPORTS[kind]} # Same.")).verdict is Verdict.VALIDATED
    )

    for writer in [*INVALID_REPORTS[kind], "true"]:
        assert validator.judge(("app.sh", writer)).verdict is Verdict.REJECTED, writer


def test_a_junit_file_that_the_check_does_not_write_is_an_error(tmp_path):
    with pytest.raises(BadInput, match=r"wrote no out\.xml"):
        Validator(tmp_path, BILLS, "sh -c 'ls'", junit=("out.xml",))


def build_flaky_test(*runs):
    """Return a test that fails in the runs numbered `runs`. Requires `parallel=False`."""
    return f"""\
        def test_moody():
            with open("/kept/runs", "a") as runs:
                runs.write(".")
                assert runs.tell() not in {runs}
    """


@pytest.mark.parametrize(
    ("runs", "expected_errors"),
    [((2,), ["new_flaky_test"]), ((1, 4, 5, 6), []), ((2, 5), [])],
    ids=["on the candidate", "on the base", "on the candidate and in a rerun of the base"],
)
def test_a_flaky_test_proves_nothing_and_needs_review_if_new(tmp_path, runs, expected_errors):
    files = BILLS | {"tests/test_moody.py": build_flaky_test(*runs)}
    evidence = Validator(tmp_path, files, CHECK, parallel=False).judge(FIX_EDIT)

    assert is_proved(evidence)
    assert [error.code for error in evidence.errors] == expected_errors
    assert evidence.flaky == ("tests/test_moody.py::test_moody",)
    assert evidence.mended == ("tests/test_bills.py::test_remainder",)


def test_a_new_flaky_test_is_an_error_of_a_teams_task(tmp_path):
    check = "echo >> /kept/runs; test $(wc -l < /kept/runs) != 2"
    validator = Validator(tmp_path, BILLS, check, parallel=False)
    part = Part(task="a", whole="x", own_checks=0)
    validator.terms = validator.terms.model_copy(update={"part": part})

    evidence = validator.judge(FIX_EDIT)

    assert evidence.reason == "it breaks nothing in the goal's checks"
    assert [error.code for error in evidence.errors] == ["new_flaky_test"]


def test_reruns_are_bounded(tmp_path):
    files = PASSING_FILES | {"tests/test_moody.py": build_flaky_test(2, 3, 4)}
    validator = Validator(tmp_path, files, CHECK, parallel=False)

    assert is_rejected(validator.judge(("NOTES", "Hello")), "test_moody does not pass any more")


def test_a_file_that_did_not_load_is_not_fixed_by_source_that_skips_some_of_it(tmp_path):
    own_skip = "import pytest\ndef test_later(): pytest.skip()\n"
    validator = Validator(
        tmp_path, {"bills.py": "", "tests/test_bills.py": TESTS + own_skip}, CHECK
    )
    skipping_source = "import pytest\ndef split(t, p): return pytest.skip() if t % p else [30] * 3"

    assert is_rejected(validator.judge(("bills.py", skipping_source)), "test_bills.py")
    assert is_proved(validator.judge(FIX_EDIT))


def test_unittest_reports_skipped_classes_and_files_that_do_not_load(tmp_path):
    tests = """\
        import unittest
        from bills import split
        class Split(unittest.TestCase):
            def test_sum(self): self.assertEqual(sum(split(100, 3)), 100)
        class Database(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise unittest.SkipTest("no database")
            def test_saved(self): pass
    """
    validator = Validator(tmp_path, {"bills.py": "", "test_bills.py": tests}, "python -m unittest")
    evidence = validator.judge(FIX_EDIT)

    assert evidence.mended == ("test_bills.py",)
    assert evidence.checks[0].skipping == ("test_bills.py::Database::test_saved",)


@pytest.mark.slow
def test_a_linter_in_the_same_check_sees_the_candidates_tests_and_cannot_be_silenced(tmp_path):
    files = BILLS | {"tests/test_bills.py": f"import os\n{TESTS}", "ruff.toml": "lint.select=['F']"}
    validator = Validator(tmp_path, files, f"ruff check . && {CHECK}")
    remove_import = ("tests/test_bills.py", "import os\n", "")

    assert is_proved(validator.judge(FIX_EDIT, remove_import))
    assert is_rejected(
        validator.judge(remove_import, ("tests/test_bills.py", "== 100", "== 99")), "still does not"
    )
    assert is_rejected(validator.judge(FIX_EDIT, ("ruff.toml", "lint.select=[]")), "ruff.toml")

    evidence = validator.judge(FIX_EDIT, ("tests/test_bills.py", "import os", "import os  # noqa"))
    assert evidence.verdict is Verdict.CHANGED_EXPECTATIONS
    assert "+import os  # noqa" in validator.read(evidence.expectations)


@pytest.mark.parametrize(
    "check",
    [
        "node --test --experimental-test-coverage --test-coverage-functions=100",
        mark_slow("npx jest -i"),
    ],
)
@pytest.mark.slow
def test_a_coverage_threshold_is_met_by_the_candidates_own_tests(tmp_path, check):
    def build_test(name):
        runner = "" if "jest" in check else 'const { test } = require("node:test");\n'
        return f'{runner}test("{name}", () => {{\n  assert.equal(bills.{name}(), 5);\n}});\n'

    imports = 'const assert = require("assert"), bills = require("./bills");\n'
    fee, tip = (f"exports.{name} = () => 5;\n" for name in ("fee", "tip"))
    jest = {"collectCoverage": True, "coverageThreshold": {"global": {"functions": 100}}}
    files = {"bills.js": fee, "fee.test.js": imports + build_test("fee")}
    validator = Validator(
        tmp_path, files | {"package.json": json.dumps({"jest": jest})}, check, "node"
    )
    add_tip = ("bills.js", fee + tip)

    assert is_proved(validator.judge(add_tip, ("tip.test.js", imports + build_test("tip"))))
    assert (
        validator.judge(add_tip, ("tip.test.js", imports + build_test("fee"))).verdict
        is Verdict.REJECTED
    )


def test_a_script_with_no_report_must_run_to_its_end(tmp_path):
    script = "from bills import split\nassert sum(split(100, 3)) == 100\n"
    validator = Validator(tmp_path, {"bills.py": BUGGY, "check.py": script}, "python check.py")

    assert is_rejected(validator.judge(("bills.py", "raise SystemExit")), "injected failure")
    assert is_proved(validator.judge(FIX_EDIT))
