"""Reading one run of a check: which tests passed, which failed, and which gave no result."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from purrallel.models.results.evidence import CheckBaseline, Outcome, Run, TestCounts

FAILING = (Outcome.FAILED, Outcome.UNLOADED, Outcome.UNREPORTED)
_NO_TESTS = 5  # pytest's exit code for having found none.

Outcomes = Mapping[str, Outcome]


def get_outcomes(baseline: CheckBaseline, run: Run) -> Outcomes:
    """Return each test's outcome. The check itself counts as one test, named by its command,
    when it gives no report, or fails in a way that no test accounts for."""
    succeeded = run.exit_code == 0 and not run.stopped
    if run.tests is None or not (run.tests or baseline.per_test):
        passed = succeeded and not baseline.per_test
        return {baseline.check: Outcome.PASSED if passed else Outcome.FAILED}

    empty = run.exit_code == _NO_TESTS and Outcome.PASSED not in run.tests.values()
    if not run.stopped and (succeeded or empty or filter_by_outcome(run.tests, *FAILING)):
        return run.tests
    return {**run.tests, baseline.check: Outcome.FAILED}


def filter_by_outcome(tests: Outcomes, *expected: Outcome) -> list[str]:
    return [test for test, outcome in tests.items() if outcome in expected]


def is_in_scope(test: str, scope: str) -> bool:
    """Whether `scope` is `test`, or a directory, file, class or function that contains it."""
    scope = scope.removeprefix("./").rstrip("/")
    return scope in (test, ".") or test.startswith((f"{scope}::", f"{scope}/", f"{scope}["))


def get_declared_names(test: str) -> set[str]:
    """Return the names under which a test, or one that holds it, may be declared in its file."""
    inner = test.split("::")[1:]
    return {
        *inner,
        *(re.sub(end, "", name) for name in inner for end in (r"(?s)[\[/].*", r" #\d+$")),
    }


def normalize_test_id(test: str) -> str:
    """Return a test's id without the parts that may vary: parameters, subtests and numbers."""
    path, mark, inner = test.partition("::")
    name = re.sub(r"(?s)\[.*|(?<=\w)/.*", "", inner) if mark else path
    return (path + mark if mark else "") + re.sub(r"[\w.+-]*\d[\w.+-]*(?!.*::)", _mask, name)


def _mask(word: re.Match[str]) -> str:
    """Replace a word that has digits with `#`, unless it is a test's name, such as `test_2`."""
    return word[0] if word[0].lower().startswith("test") else "#"


def matches_any(test: str, patterns: Iterable[str]) -> bool:
    """Whether a user's pattern means this test or path: by id, scope, bare name or glob."""
    path, _, inner = test.partition("::")
    return any(
        is_in_scope(test, pattern)
        or (inner and pattern in (*inner.split("::"), re.sub(r"\[.*", "", inner).split("::")[-1]))
        or any(
            fnmatchcase(name, glob)
            for name in (test, path, path.rpartition("/")[2])
            for glob in (pattern, pattern.replace("**/", ""))
        )
        for pattern in patterns
    )


def count_tests(baseline: CheckBaseline, run: Run) -> TestCounts:
    tests = get_outcomes(baseline, run)
    failing, skipping = (
        filter_by_outcome(tests, *FAILING),
        filter_by_outcome(tests, Outcome.SKIPPED),
    )
    return TestCounts(
        check=baseline.check,
        per_test=run.tests is not None,
        exit_code=run.exit_code,
        passed=len(filter_by_outcome(tests, Outcome.PASSED)),
        failed=len(failing),
        skipped=len(skipping),
        failing=tuple(failing[:20]),
        skipping=tuple(skipping[:20]),
    )
