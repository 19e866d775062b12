"""Which tests a selection holds, and whether a run has answered for all of them."""

from types import SimpleNamespace

import pytest

from purrallel.ecosystems.selection import Selection
from purrallel.models.results.evidence import Outcome

COMMIT = SimpleNamespace(entries={"a.py": None})


@pytest.mark.parametrize(
    ("name", "test", "is_held"),
    [
        ("a.py", "a.py::t", True),
        ("a.py::t", "a.py::t[1]", True),
        ("a.py::t", "a.py::t2", False),
        ("a.py::t[.*]", "a.py::t[1]", False),
        ("a.js::t #2", "a.js::t", True),
        ("a.py::t[<at 0x…>]", "a.py::t[<at 0x7f0123456789>]", True),
        ("a.js::s::with [redacted]", "a.js::s::with a-secret", True),
        ("a.js::s::with [redacted]", "a.js::other", False),
    ],
)
def test_a_selection_holds_a_test_under_its_runners_own_name(name, test, is_held):
    assert Selection([name], COMMIT).contains_test(test) is is_held


@pytest.mark.parametrize(
    ("names", "tests", "is_answered"),
    [
        (["a.py"], {}, False),
        (["a.py::t"], {"a.py": Outcome.UNLOADED}, True),
        (["a.js::t"], {"a.js": Outcome.PASSED}, False),
        (["a.py::t", "a.py::u"], {"a.py::t": Outcome.FAILED}, False),
    ],
)
def test_each_selected_test_needs_an_outcome(names, tests, is_answered):
    assert Selection(names, COMMIT).is_covered_by(tests) is is_answered
