"""Judging a tester's tests on the base: some must fail, and the base's own must still pass."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from purrallel.models.results.evidence import (
    CheckBaseline,
    Judgement,
    Outcome,
    Run,
    Strength,
    Verdict,
)
from purrallel.support.text import format_list, truncate
from purrallel.validation.rules.outcomes import (
    FAILING,
    Outcomes,
    count_tests,
    filter_by_outcome,
    get_outcomes,
    is_in_scope,
    matches_any,
    normalize_test_id,
)

_COMPILED_TOGETHER = (".java", ".kt")
_COMPILED = (".go", ".rs", ".c", ".cc", ".cpp", ".cxx", *_COMPILED_TOGETHER)
_PYTHON_DOES_NOT_PARSE = re.compile(r"(?m)^E +(Syntax|Indentation)Error")


@dataclass(frozen=True)
class TestsTrial:
    """One check's run on the base with the tester's `files`."""

    __test__ = False

    baseline: CheckBaseline
    run: Run
    files: Sequence[str]
    known_failing: Sequence[str] = ()

    @cached_property
    def before(self) -> Outcomes:
        return get_outcomes(self.baseline, self.baseline.run)

    @cached_property
    def after(self) -> Outcomes:
        return get_outcomes(self.baseline, self.run)

    @property
    def failing(self) -> list[str]:
        new = (
            test
            for test in filter_by_outcome(self.after, *FAILING)
            if self.before.get(test) not in FAILING
        )
        return [test for test in new if not matches_any(test, self.known_failing)]

    @property
    def passing(self) -> list[str]:
        return [
            test
            for test in filter_by_outcome(self.after, Outcome.PASSED)
            if test not in self.before
        ]

    @property
    def broken(self) -> list[str]:
        """The base's tests that no longer pass. An exit code alone cannot tell, so is excused."""
        renamed = set(map(normalize_test_id, self.passing))
        return [
            test
            for test in filter_by_outcome(self.before, Outcome.PASSED)
            if self.after.get(test) is not Outcome.PASSED
            and test != self.baseline.check
            and (
                test in self.after
                or not (normalize_test_id(test) in renamed or self._is_unbuilt(test))
            )
        ]

    def _is_unbuilt(self, test: str) -> bool:
        """In a compiled language, one test that needs new code stops all of its package's."""
        stopped = any(
            failure == self.baseline.check or is_in_scope(test, failure) for failure in self.failing
        )
        # A file of these that does not compile stops the tests of its whole module.
        stopped |= any(failure.endswith(_COMPILED_TOGETHER) for failure in self.failing)
        return stopped and any(path.endswith(_COMPILED) for path in self.files)


def evaluate_tests(trials: Sequence[TestsTrial]) -> Judgement:
    counts = tuple(count_tests(trial.baseline, trial.run) for trial in trials)
    for trial in trials:
        if reason := _find_rejection(trial):
            output = trial.run.output
            return Judgement(verdict=Verdict.REJECTED, reason=reason, checks=counts, output=output)

    failing = [test for trial in trials for test in trial.failing]
    if not failing:
        reason = (
            "no new test fails on the base, so the tests could not show the objective to be met"
        )
        return Judgement(verdict=Verdict.REJECTED, reason=reason, checks=counts)
    return Judgement(
        verdict=Verdict.VALIDATED,
        strength=Strength.NO_REGRESSION,
        reason=f"new, and failing on the base: {format_list(failing)}",
        checks=counts,
    )


def _find_rejection(trial: TestsTrial) -> str | None:
    if trial.run.stopped:
        return f"`{truncate(trial.baseline.check, 200)}` was stopped: {trial.run.stopped}"
    if trial.failing and _PYTHON_DOES_NOT_PARSE.search(trial.run.output):
        return "the tests have a syntax error, so no change to the code could make them pass"
    if trial.broken:
        return (
            f"the tests break {format_list(trial.broken)}, which passed on the base. "
            f"Put tests that "
            "import something new in a file of their own"
        )
    return None
