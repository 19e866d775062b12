"""Whether tests that came with a goal prove its change, or pass whatever its code does.

The first row that applies decides. `analyses.extreme_mutation` explains the mutations.

| the change and its new tests                                          | result           |
| it adds a function that only says "not implemented"                   | pseudo-tested    |
| a new test kills each kind of extreme mutant that could be run        | proved           |
| they fail on the base by an assertion, and name no new function       | proved, by data  |
| they assert something, and the code could not be mutated              | proved, noted    |
| anything else                                                         | pseudo-tested    |
"""

from collections.abc import Sequence
from dataclasses import dataclass

from purrallel.models.results.evidence import MutationResults, Outcome, Prover, Run
from purrallel.support.text import format_list
from purrallel.validation.rules.outcomes import (
    FAILING,
    filter_by_outcome,
    get_declared_names,
    is_in_scope,
)
from purrallel.validation.rules.provers import find_prover, get_test_author
from purrallel.validation.rules.trials import Trial


@dataclass(frozen=True)
class Proof:
    pseudo_tested: str = ""
    """What the new tests missed, if the change is pseudo-tested."""
    note: str = ""


def find_proving_tests(trial: Trial) -> list[str]:
    """Return the tests that went from failing to passing, and that the project did not write.

    A tester's file or check that could not load on the base stands for the tests inside it.
    """
    new_tests = [test for test in trial.fixed if get_test_author(trial, test) is not Prover.BASE]
    passing = filter_by_outcome(trial.own, Outcome.PASSED)
    unloaded = [test for test in new_tests if test not in trial.own]
    inside = [
        test
        for test in passing
        if test not in trial.base
        and any(e == trial.check or is_in_scope(test, e) for e in unloaded)
    ]
    return list(dict.fromkeys([*(test for test in new_tests if test in trial.own), *inside]))


def evaluate_proof(trial: Trial) -> Proof:
    mutation, tests = trial.runs.sabotage, find_proving_tests(trial)
    if mutation is None or not tests or find_prover([trial]) is Prover.BASE:
        return Proof()
    if mutation.unfinished:
        return Proof(
            pseudo_tested=f"{format_list(mutation.unfinished)} only says that it is not implemented"
        )

    kinds = (mutation.emptied, mutation.restored)
    killed = [_is_killed(trial, mutation, runs) for runs in kinds if runs]
    if True in killed and False not in killed:
        return Proof()

    by_assertion = mutation.asserts and not mutation.lacked_a_name
    if by_assertion and not mutation.names_new_code:
        reason = "could not be mutated" if None in killed else "is not in a function"
        return Proof(
            note=f"What the new tests check {reason}. They fail on the base by an assertion."
        )
    if mutation.asserts and (mutation.untouched or (killed and False not in killed)):
        code = format_list(mutation.untouched or mutation.functions)
        return Proof(note=f"Mutation testing could not run on {code}, so it may be pseudo-tested.")

    names, one = format_list(tests), len(tests) == 1
    if not mutation.functions:
        fail = "fails" if one else "fail"
        return Proof(pseudo_tested=f"{names} {fail} on the base only because a name is missing")
    functions = format_list(mutation.functions)
    still_pass = "still passes" if one else "still pass"
    return Proof(pseudo_tested=f"{names} {still_pass} after extreme mutation of {functions}")


def find_new_failures(trial: Trial, run: Run) -> list[str]:
    """Return the tests that fail in a mutated run, but not on the unmutated candidate."""
    failed = filter_by_outcome(run.tests or {}, Outcome.FAILED)
    return [test for test in failed if test != trial.check and trial.own.get(test) not in FAILING]


def _is_killed(trial: Trial, mutation: MutationResults, runs: Sequence[Run]) -> bool | None:
    """None if the mutated code did not build, load or terminate, which is inconclusive."""
    tests, edited = set(find_proving_tests(trial)), set(mutation.edited_tests)
    for test in (test for run in runs for test in find_new_failures(trial, run)):
        if test in tests or test not in trial.base or get_declared_names(test) & edited:
            return True
    passed = (Outcome.PASSED, Outcome.SKIPPED)
    return (
        False
        if any(tests <= set(filter_by_outcome(run.tests or {}, *passed)) for run in runs)
        else None
    )
