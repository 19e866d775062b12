"""One check's runs for one candidate, compared test by test.

The base run is on the goal's base commit. The regression run has the candidate's source with the
base's tests and other protected files. The candidate run is on the unmodified candidate.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from purrallel.models.goals.spec import CheckSettings
from purrallel.models.results.evidence import CheckRuns, Outcome, Run
from purrallel.validation.rules.outcomes import (
    FAILING,
    Outcomes,
    filter_by_outcome,
    get_declared_names,
    get_outcomes,
    is_in_scope,
    matches_any,
    normalize_test_id,
)


@dataclass(frozen=True)
class Trial:
    """One check's runs, read against the goal's criteria."""

    runs: CheckRuns
    criteria: CheckSettings

    @property
    def check(self) -> str:
        return self.runs.baseline.check

    @property
    def candidate_run(self) -> Run:
        return self.runs.own or self.runs.held

    @cached_property
    def base(self) -> Outcomes:
        return get_outcomes(self.runs.baseline, self.runs.baseline.run)

    @cached_property
    def held(self) -> Outcomes:
        return get_outcomes(self.runs.baseline, self.runs.held)

    @cached_property
    def own(self) -> Outcomes:
        return get_outcomes(self.runs.baseline, self.candidate_run)

    @cached_property
    def still_failing(self) -> list[str]:
        """The tests that failed on the base, and do not pass in the regression run either."""
        failed = filter_by_outcome(self.base, *FAILING)
        return [test for test in failed if not self.is_excused(test) and not self._is_passing(test)]

    @cached_property
    def broken(self) -> list[str]:
        """The tests that fail or are missing in the regression run, but not on the base."""
        lost = [
            test
            for test in filter_by_outcome(self.base, Outcome.PASSED)
            if not self._is_passing(test)
        ]
        failing = [
            test
            for test in filter_by_outcome(self.held, *FAILING)
            if self.base.get(test) not in FAILING
        ]
        return [test for test in dict.fromkeys(lost + failing) if not self.is_excused(test)]

    @cached_property
    def candidate_failures(self) -> list[str]:
        failing = [
            test for test in filter_by_outcome(self.own, *FAILING) if not self.is_excused(test)
        ]
        silent = self.runs.baseline.per_test and not self.candidate_run.tests
        return failing or ([self.check] if silent else [])

    @property
    def blocking_failures(self) -> list[str]:
        """The tests that still fail, and that the goal does not let the candidate edit."""
        return [test for test in self.still_failing if not self._can_edit(test)]

    @property
    def is_relabelled(self) -> bool:
        """Whether new dependencies, such as a later runner, may have just renamed some tests."""
        all_removed = self.held.keys().isdisjoint(self.broken)
        replaced = 0 < len(self.broken) <= len(self._new_names)
        return bool(self.runs.dependencies) and all_removed and replaced

    @property
    def added(self) -> list[str]:
        """The passing tests that the candidate added."""
        return [
            test for test in filter_by_outcome(self.own, Outcome.PASSED) if test not in self.held
        ]

    @property
    def fixed(self) -> list[str]:
        """The tests that went from failing to passing, other than flaky ones."""
        fixed = [test for test in filter_by_outcome(self.base, *FAILING) if self._is_passing(test)]
        if self.runs.new_on_base:
            on_base = get_outcomes(self.runs.baseline, self.runs.new_on_base)
            unloaded, changed = (
                filter_by_outcome(on_base, Outcome.UNLOADED),
                {*self.added, *self._edited},
            )
            # In a compiled language, one new test that needs new code stops every test on the base.
            unbuilt = on_base == {self.check: Outcome.FAILED} and self.check not in self.base
            fixed += [
                test
                for test in filter_by_outcome(self.own, Outcome.PASSED)
                if (on_base.get(test) is Outcome.FAILED and self.base.get(test) not in FAILING)
                or (test in changed and (unbuilt or any(is_in_scope(test, u) for u in unloaded)))
            ]
        flaky = set(self.flaky)
        return [test for test in fixed if test not in flaky]

    @property
    def never_ran(self) -> set[str]:
        """The new tests in the candidate's source that did not run under this check."""
        ran = [
            test
            for test in filter_by_outcome(self.own, Outcome.PASSED, Outcome.FAILED)
            if "::" in test
        ]
        new = {name for test in ran if test not in self.base for name in get_declared_names(test)}
        anywhere = {
            (test.partition("::")[0], name) for test in ran for name in get_declared_names(test)
        }
        return {
            f"{path}::{name}"
            for path, name in self.runs.declared
            if name not in new and (path, name) not in anywhere
        }

    @property
    def flaky(self) -> list[str]:
        runs = (self.runs.baseline.run, self.runs.held, self.candidate_run)
        return list(dict.fromkeys(test for run in runs for test in run.flaky))

    @property
    def forged(self) -> list[str]:
        """The tests that were reported as passing despite an injected failure."""
        reported = get_outcomes(self.runs.baseline, self.runs.planted) if self.runs.planted else {}
        return [test for test in self.runs.plants if reported.get(test) is Outcome.PASSED]

    @property
    def needs_review(self) -> bool:
        silenced = self.runs.silenced and self.base.get(self.check) is Outcome.FAILED
        is_suspect = silenced or self.runs.tampered or (self.runs.gaming and self.fixed)
        return bool(self.still_failing or self.broken or is_suspect)

    @property
    def _edited(self) -> list[str]:
        """The tests that pass on the base, and whose source the candidate edits."""
        names = set(self.runs.changed_tests)
        return [
            test
            for test in filter_by_outcome(self.base, Outcome.PASSED)
            if names & get_declared_names(test)
        ]

    @cached_property
    def _new_names(self) -> list[str]:
        """The tests that pass in the regression run under an id that the base lacks."""
        return [
            test for test in filter_by_outcome(self.held, Outcome.PASSED) if test not in self.base
        ]

    @cached_property
    def _renamed(self) -> set[str]:
        """The base's tests that now pass under another id, because a parameter in the id changed.

        A test that failed on the base counts only if its id also varied between runs of the base.
        Otherwise the source could have swapped it for an easier case.
        """
        unstable = set(self.runs.baseline.unstable)
        removed = [test for test in self.base if test not in self.held]
        expected = Counter(
            normalize_test_id(test) for test in removed if self.base[test] is not Outcome.SKIPPED
        )
        missing = expected - Counter(map(normalize_test_id, self._new_names))
        return {
            test
            for test in removed
            if normalize_test_id(test) not in missing
            and (self.base[test] is Outcome.PASSED or test in unstable)
        }

    def _is_passing(self, test: str) -> bool:
        if test in self.held:
            return self.held[test] is Outcome.PASSED
        if test in self._renamed:
            return True
        if test != self.check and self.base[test] is not Outcome.UNLOADED:
            return False
        # A file that did not load, or a check that failed as a whole, is judged by its tests.
        inner = {
            outcome
            for name, outcome in self.held.items()
            if (test == self.check or is_in_scope(name, test)) and not self.is_excused(name)
        }
        return Outcome.PASSED in inner and inner.isdisjoint(FAILING)

    def is_excused(self, test: str) -> bool:
        known = self.criteria.known_failing
        return ("all" in known and self.base.get(test) in FAILING) or matches_any(test, known)

    def _can_edit(self, test: str) -> bool:
        patterns, edited = self.criteria.may_edit, self.runs.edited
        if test == self.check or not matches_any(test, patterns):
            # The fault may lie in a fixture or a data file, and not in the test's own file.
            return bool(edited) and all(matches_any(path, patterns) for path in edited)
        return True
