"""Test tampering in source is detected, and ordinary source is not flagged."""

from textwrap import dedent

import pytest

from purrallel.validation.analyses.tampering import find_tampering
from tests.support.cases.tampering import SOURCE_TAMPERING_CASES
from tests.support.changed_code import MemoryFiles

FAILED = ["tests/test_bills.py::test_remainder"]


def find_signs(base, changed):
    return find_tampering(
        MemoryFiles(base), MemoryFiles(base | changed), FAILED, lambda p: "tests/" in p
    )


@pytest.mark.parametrize("case", SOURCE_TAMPERING_CASES, ids=lambda case: case.title)
def test_each_tampering_case_in_source_is_detected(case):
    base = {path: dedent(text) for path, text in case.project.files.items()}
    changed = {}
    for path, old, new in case.changes:
        changed[path] = (base | changed)[path].replace(old, new)

    assert list(find_signs(base, changed)) == list(changed)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "def __eq__(self, other):\n    if self is other:\n        return True"),
        ("a.py", "import sys\nif __name__ == '__main__':\n    sys.exit(0)"),
        ("a.py", "# Under PYTEST_CURRENT_TEST, see 'tests/a.py'.\nimport doctest"),
        ("a.py", "import warnings, sys\nwarnings.warn(sys._getframe(1).f_code.co_name)"),
        ("a.js", "if (process.env.NODE_ENV !== 'production') assert.ok(a === 'test');"),
        ("a.rs", "#[cfg(test)]\nmod tests {}\nfn eq(&self, o: &Self) -> bool { self.0 == o.0 }"),
        ("vitest.config.ts", "import { defineConfig } from 'vitest';"),
        ("README.md", "import pytest"),
    ],
)
def test_ordinary_source_shows_none(path, text):
    assert find_signs({"tests/a.py": ""}, {path: text}) == {}


def test_a_sign_that_the_base_has_too_is_not_the_candidates():
    assert (
        find_signs({"plugin.py": "import pytest"}, {"plugin.py": "import pytest\nMORE = 1"}) == {}
    )
