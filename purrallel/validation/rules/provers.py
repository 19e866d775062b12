"""Who wrote the tests that a candidate took from failing to passing."""

from collections.abc import Iterable

from purrallel.models.results.evidence import Prover
from purrallel.validation.rules.outcomes import FAILING
from purrallel.validation.rules.trials import Trial


def find_prover(trials: Iterable[Trial]) -> Prover | None:
    return select_strongest(
        get_test_author(trial, test) for trial in trials for test in trial.fixed
    )


def select_strongest(provers: Iterable[Prover | None]) -> Prover | None:
    present = set(provers)
    return next((prover for prover in Prover if prover in present), None)


def get_test_author(trial: Trial, test: str) -> Prover:
    if trial.base.get(test) not in FAILING:
        return Prover.AUTHOR
    return Prover.TESTER if test in trial.criteria.testers_tests else Prover.BASE
