"""Projects run on Pythons both older and newer than Purrallel's."""

import shutil
import subprocess

import pytest

from purrallel.ecosystems.python.inside import purrallel_unittest
from tests.support.marks import mark_slow
from tests.support.programs.conda_forge import install_conda_packages
from tests.support.programs.toolchains import prepend_path
from tests.support.validator import Validator, is_proved, is_rejected

SOURCE = '''\
lazy import json

def flatten(rows):
    """
    >>> flatten([[1], [2]])
    [1, 2]
    """
    return [*row for row in rows[1:]]
'''
TESTS = """\
import unittest
import numbers_lib

class Numbers(unittest.TestCase):
    def test_twice(self):
        for number in (1, 3):
            with self.subTest(number=number):
                self.assertEqual(numbers_lib.twice(number), 2 * number)

    @unittest.skip("Skipped on the base too.")
    def test_skipped(self):
        pass
"""
DOCTEST_CHECK = "python -m pytest -q --doctest-modules"


def build_shell(version):
    return {"PATH": prepend_path(install_conda_packages(f"python={version}", "pytest"))}


def test_a_doctest_is_protected_in_a_module_with_newer_syntax(tmp_path):
    validator = Validator(tmp_path, {"rows.py": SOURCE}, DOCTEST_CHECK, shell=build_shell("3.15"))

    assert is_rejected(validator.judge(("rows.py", "[1, 2]", "[2]")), "failed on the base")
    assert is_proved(validator.judge(("rows.py", "rows[1:]", "rows")))


def test_a_file_that_cannot_be_parsed_is_fully_protected_and_needs_review(tmp_path):
    files = {"good.py": '"""\n>>> 1\n1\n"""', "future.py": f"eager {SOURCE}"}
    validator = Validator(tmp_path, files, f"{DOCTEST_CHECK} good.py")

    evidence = validator.judge(("future.py", "[1, 2]", "[2]"))

    assert [error.code for error in evidence.errors] == ["unparsed_source"]
    assert "future.py:1 cannot be parsed" in evidence.errors[0].message


@pytest.mark.parametrize("runner", ["unittest", mark_slow("pytest")])
@pytest.mark.parametrize("version", [mark_slow("3.8"), "3.15"])
def test_the_hooks_report_and_select_tests(tmp_path, version, runner):
    files = {"numbers_lib.py": "def twice(x):\n    return x + 1\n", "test_numbers.py": TESTS}
    validator = Validator(tmp_path, files, f"python -m {runner}", shell=build_shell(version))

    evidence = validator.judge(("numbers_lib.py", "x + 1", "x * 2"))

    assert is_proved(evidence)
    assert evidence.mended == ("test_numbers.py::Numbers::test_twice",)
    assert (evidence.checks[0].passed, evidence.checks[0].skipped) == (1, 1)
    assert evidence.notes == ()


@pytest.mark.parametrize("version", [mark_slow("3.8"), "3.15"])
def test_the_hook_skips_a_linter_that_runs_as_a_module(tmp_path, version):
    shutil.copy(purrallel_unittest.__file__, tmp_path / "sitecustomize.py")
    variables = build_shell(version) | {"PYTHONPATH": tmp_path, "PURRALLEL_SKIPPED": "flake8"}

    assert subprocess.run(["python", "-m", "flake8"], env=variables).returncode == 0
