"""Validating a revert. Only the tests that its goal fixed or added may fail or disappear."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from purrallel.models.results.evidence import CheckRuns, Judgement, Outcome, Strength, Verdict
from purrallel.support.text import format_count, format_list
from purrallel.validation.rules.flaky_tests import find_flaky_test_errors
from purrallel.validation.rules.outcomes import (
    FAILING,
    count_tests,
    filter_by_outcome,
    get_outcomes,
)
from purrallel.validation.rules.trials import Trial


@dataclass(frozen=True)
class RevertTrial:
    original: Trial
    """One check's runs from when the goal was validated."""
    current: CheckRuns
    """The same check on the current base, and on the revert."""
    testers_tests: Collection[str] = ()

    @property
    def lost(self) -> list[str]:
        """The tests that do worse after the revert than before it."""
        baseline = self.current.baseline
        before, after = (
            get_outcomes(baseline, baseline.run),
            get_outcomes(baseline, self.current.held),
        )
        removed = [test for test in filter_by_outcome(before, Outcome.PASSED) if test not in after]
        worse = [
            test
            for test, outcome in after.items()
            if outcome is not Outcome.PASSED
            and (before.get(test) is Outcome.PASSED or (outcome in FAILING and test not in before))
        ]
        return worse + removed

    @property
    def regressions(self) -> list[str]:
        """The lost tests that the goal had neither fixed nor added."""
        base, own = self.original.base, self.original.own
        return [
            test
            for test in self.lost
            if test not in self.testers_tests
            and (
                base.get(test) is Outcome.PASSED
                or not (base.get(test) in FAILING or own.get(test) is Outcome.PASSED)
            )
        ]


def evaluate_revert(reverts: Sequence[RevertTrial]) -> Judgement:
    counts = tuple(count_tests(revert.current.baseline, revert.current.held) for revert in reverts)
    for revert in reverts:
        if revert.regressions:
            return Judgement(
                verdict=Verdict.REJECTED,
                reason=f"the revert breaks tests that the goal had not fixed: "
                f"{format_list(revert.regressions)}",
                checks=counts,
                output=revert.current.held.output,
            )

    lost = [test for revert in reverts for test in revert.lost]
    return Judgement(
        verdict=Verdict.VALIDATED,
        strength=Strength.NO_REGRESSION,
        reason=f"the revert loses {format_count(len(lost), 'test')} that the goal had fixed "
        f"or added",
        checks=counts,
        errors=tuple(find_flaky_test_errors(revert.current for revert in reverts)),
        notes=(f"Failing again, or removed by the revert: {format_list(lost)}.",) if lost else (),
    )
