"""A runner's colors and cursor movement reach no test id and no failure message."""

import pytest

from purrallel.ecosystems.reports import Report
from purrallel.models.results.evidence import Outcome
from purrallel.support.text import strip_control_sequences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\x1b[1;38:5:9mred\x1b(B\x1b[m", "red"),
        ("\x1b[?25l\x1b[2K\x1b[1Aline\x1b7\x07", "line"),
        ("\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("10%\r20%\r\ndone", "10%\n20%\ndone"),
        (r"literal \x1b[0m and [0m", r"literal \x1b[0m and [0m"),
    ],
)
def test_control_sequences_are_removed(text, expected):
    assert strip_control_sequences(text) == expected


def test_ids_that_differ_only_in_color_stay_distinct():
    report = Report()
    report.add("a.js::\x1b[32mx\x1b[0m", Outcome.PASSED)
    report.add("a.js::\x1b[31mx\x1b[0m", Outcome.FAILED, "\x1b[2K\x1b[31mwrong\x1b[0m")

    assert report.tests == {"a.js::x": Outcome.PASSED, "a.js::x #2": Outcome.FAILED}
    assert report.failures == {"a.js::x #2": "wrong"}
