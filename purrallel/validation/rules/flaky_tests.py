"""A failure that was observed on a candidate still counts when a rerun passes."""

from collections.abc import Iterable

from purrallel.models.results.evidence import CheckRuns, Diagnostic, Evidence, Verdict
from purrallel.support.text import format_list

NEW_FLAKY_TEST = "new_flaky_test"


def find_flaky_test_errors(checks: Iterable[CheckRuns]) -> list[Diagnostic]:
    """Return one error that names each test in the `Run.new_flaky` of `checks`, or none."""
    runs = [run for check in checks for run in (check.held, check.own) if run]
    tests = list(dict.fromkeys(test for run in runs for test in run.new_flaky))
    if not tests:
        return []
    message = f"{format_list(tests)} failed intermittently with this change, and not on the base"
    return [Diagnostic(code=NEW_FLAKY_TEST, message=message)]


def with_flaky_test_errors(evidence: Evidence, errors: Iterable[Diagnostic]) -> Evidence:
    """Add to passing `evidence` the flaky tests among `errors`, from other runs of its code."""
    if evidence.verdict is Verdict.REJECTED:
        return evidence
    merged = (*evidence.errors, *(error for error in errors if error.code == NEW_FLAKY_TEST))
    return evidence.model_copy(update={"errors": tuple(dict.fromkeys(merged))})
