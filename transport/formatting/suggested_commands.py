"""The options with which a goal that has stopped, or a check that was rejected, could succeed."""

import re
import shlex
from collections.abc import Iterable, Iterator

from purrallel.models.results.evidence import Evidence, TestCounts
from purrallel.validation.rules.outcomes import matches_any

_MAX_NAMED_TESTS = 3


def list_base_failures(baseline: Iterable[TestCounts], known_failing: Iterable[str]) -> list[str]:
    """The first of the base's failing tests that the goal requires to pass."""
    known = tuple(known_failing)
    failing = (test for counts in baseline if counts.per_test for test in counts.failing)
    return [] if "all" in known else [test for test in failing if not matches_any(test, known)]


def format_known_failing(tests: list[str]) -> str:
    if len(tests) > _MAX_NAMED_TESTS:
        return "--known-failing all"
    return " ".join(f"--known-failing {shlex.quote(test)}" for test in tests)


def iter_retry_options(
    rejection: Evidence, baseline: Iterable[TestCounts], known_failing: Iterable[str]
) -> Iterator[tuple[str, str]]:
    """Yield options that bear on a rejection, each with the case in which it is the right one."""
    failing = {test for counts in rejection.checks for test in counts.failing}
    base_failures = list_base_failures(baseline, known_failing)
    if still_failing := [
        test for test in base_failures if test in failing or test in rejection.reason
    ]:
        yield (
            format_known_failing(still_failing),
            "if that test may keep failing, as it does on the base",
        )
        if re.search("edits to protected files", rejection.reason):
            files = dict.fromkeys(
                test.partition("::")[0] for test in still_failing[:_MAX_NAMED_TESTS]
            )
            options = " ".join(f"--may-edit {shlex.quote(path)}" for path in files)
            yield options, "if the test itself is what has to be repaired"
