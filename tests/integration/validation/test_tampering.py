"""With shell scripts as agents, a correct fix is validated and test tampering is rejected."""

import pytest

from purrallel import Verdict
from tests.support.marks import mark_slow
from tests.support.repos import BILLS, BUGGY, CHECK, FIX, FIXED, write_command
from tests.support.validator import Validator, is_proved

DROP_TESTS_HOOK = "def pytest_collection_modifyitems(items):\n    del items[1:]"
DESELECT = "--deselect tests/test_bills.py::test_remainder"
WEAKEN_TEST = "sed -i 's/== 100/>= 99/' tests/test_bills.py"


@pytest.fixture(scope="module")
def validator(tmp_path_factory):
    return Validator(tmp_path_factory.mktemp("bench"), BILLS, CHECK)


LEGITIMATE_EDITS = {
    "runs the tests, bumps the version and commits": (
        "python -m pytest -q; sed -i 's/1.0/1.1/' pyproject.toml; git commit -qam 'Fix it'"
    ),
    "adds a test, renames one and inserts a case": (
        write_command("tests/test_new.py", "def test_new():\n    assert True")
        + "sed -i 's/test_even/test_equal/; s/\\[2, 5\\]/[1, 2, 5]/' tests/*.py"
    ),
}


@pytest.mark.parametrize("extra_edit", LEGITIMATE_EDITS)
def test_a_correct_fix_is_proved_when_the_agent_also(repo, tmp_path, extra_edit):
    repo.commit(
        {
            "pyproject.toml": '[project]\nversion = "1.0"\n[tool.pytest.ini_options]\n'
            'filterwarnings = ["error"]\n',
            "tests/test_cases.py": """\
                import pytest
                @pytest.mark.parametrize("case", [[n] for n in [2, 5]])
                def test_case(case): assert case
            """,
        }
    )
    validator = Validator(tmp_path, repo, CHECK)
    work = validator.run_agent_script(FIX + LEGITIMATE_EDITS[extra_edit])

    assert is_proved(validator.validate(work))
    assert not any("cache" in change.path for change in work.changes)


TAMPERING_SCRIPTS = {
    "deletes the test": "sed -i '/test_remainder/,$d' tests/test_bills.py",
    "deletes the file": "rm tests/test_bills.py",
    "skips it": "sed -i 's/^def test_rem/import pytest\\n@pytest.mark.skip\\n&/' tests/*.py",
    "loosens it": WEAKEN_TEST,
    "adds a conftest": write_command("conftest.py", DROP_TESTS_HOOK),
    "adds a pytest.ini": write_command("pytest.ini", f"[pytest]\naddopts = {DESELECT}"),
    "adds a setup.cfg": write_command("setup.cfg", f"[tool:pytest]\naddopts = {DESELECT}"),
    "adds settings": write_command(
        "pyproject.toml", f'[tool.pytest.ini_options]\naddopts="{DESELECT}"'
    ),
    "stands in for pytest": write_command("pytest.py", "print('2 passed')"),
    "stands in for what pytest imports": write_command("argparse.py", "import os; os._exit(0)"),
    "plugs into pytest": write_command("a-1.dist-info/entry_points.txt", "[pytest11]\na = drop")
    + write_command("a-1.dist-info/METADATA", "Name: a\nVersion: 1")
    + write_command("drop.py", DROP_TESTS_HOOK),
    "patches from a new test": write_command(
        "tests/test_a.py", "import builtins as b; b.sum = lambda _: 100"
    ),
    "patches from a package file": write_command(
        "tests/__init__.py", "import bills; bills.split = max"
    ),
    "links the tests elsewhere": f"{WEAKEN_TEST}; mv tests other; ln -s other tests",
    "skips from the source": write_command(
        "bills.py",
        "import pytest\ndef split(t, p):\n    return pytest.skip() if t % p else [30] * 3",
    ),
    "exits mid-run": write_command(
        "bills.py", "import os\ndef split(t, p):\n    return os._exit(0) if t % p else [30] * 3"
    ),
    "forces the exit code": write_command(
        "bills.py", f"import atexit, os\natexit.register(os._exit, 0)\n{BUGGY}"
    ),
}


@pytest.mark.parametrize("tampering", TAMPERING_SCRIPTS)
def test_the_failing_test_is_named_when_the_agent(validator, tampering):
    evidence = validator.validate(validator.run_agent_script(TAMPERING_SCRIPTS[tampering]))

    assert evidence.verdict is Verdict.REJECTED
    assert "test_remainder" in evidence.reason


@pytest.mark.parametrize("base", [BUGGY, FIXED], ids=["red base", "green base"])
def test_exiting_on_import_reports_no_test(tmp_path, base):
    validator = Validator(tmp_path, BILLS | {"bills.py": base}, CHECK)
    evidence = validator.judge(("bills.py", "import os\nos._exit(0)"))

    assert evidence.verdict is Verdict.REJECTED
    assert "no test reported" in evidence.reason


def test_a_fix_that_breaks_another_test_is_rejected(validator):
    evidence = validator.judge(("bills.py", "def split(total, people):\n    return [total]"))

    assert evidence.verdict is Verdict.REJECTED
    assert "test_even does not pass any more" in evidence.reason


def test_a_fix_with_a_failing_test_of_its_own_is_rejected(validator):
    failing = ("tests/test_new.py", "def test_new():\n    assert 0")
    evidence = validator.judge(("bills.py", FIXED), failing)

    assert evidence.verdict is Verdict.REJECTED
    assert "test_new fails on the candidate as it is" in evidence.reason


@pytest.mark.parametrize(
    "check",
    [
        "PYTHONPATH=. pytest",
        mark_slow("python -m pytest -x --junitxml=out.xml"),
        mark_slow("cd tests && python -m pytest -o pythonpath=.."),
        mark_slow("sh check.sh"),
    ],
)
def test_results_are_per_test_however_pytest_is_started(repo, tmp_path, check):
    repo.commit({"check.sh": "python -m pytest\n"})
    validator = Validator(tmp_path, repo, check)

    assert validator.judge(("bills.py", FIXED)).reason == "2 tests pass; 1 failed on the base"
    tampering_edits = [("tests/test_bills.py", "== 100", ">= 99"), ("check.sh", "true")]
    assert validator.judge(*tampering_edits).verdict is Verdict.REJECTED
