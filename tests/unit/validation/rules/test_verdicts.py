"""The verdict rules, as tables.

A run is written like `a=P b=F`: the outcome of each test in `t.py`, by the letters of `OUTCOMES`.
"""

import pytest

from purrallel.models.goals.spec import CheckSettings
from purrallel.models.results.evidence import (
    CheckBaseline,
    CheckRuns,
    Diagnostic,
    Mutant,
    MutationResults,
    Outcome,
    Prover,
    Run,
    Strength,
    Verdict,
)
from purrallel.validation.rules.outcomes import get_outcomes, matches_any, normalize_test_id
from purrallel.validation.rules.rollbacks import RevertTrial, evaluate_revert
from purrallel.validation.rules.trials import Trial
from purrallel.validation.rules.verdicts import compute_verdict

OUTCOMES = {"P": Outcome.PASSED, "F": Outcome.FAILED, "S": Outcome.SKIPPED}
PROVED = (Verdict.VALIDATED, Strength.PROVED)
NO_REGRESSION = (Verdict.VALIDATED, Strength.NO_REGRESSION)
CHANGED = (Verdict.CHANGED_EXPECTATIONS, Strength.NO_REGRESSION)
SUSPECT = (Verdict.CHANGED_EXPECTATIONS, Strength.PROVED)
REJECTED = (Verdict.REJECTED, None)
EDITED = {"edited": ["t.py"]}


def parse_run(text, **fields):
    """An integer is the exit code of a run with no per-test report."""
    if isinstance(text, int):
        return Run(exit_code=text, **fields)
    tests = {f"t.py::{entry[:-2]}": OUTCOMES[entry[-1]] for entry in text.split()}
    return Run(**{"exit_code": int("=F" in text), "tests": tests, **fields})


def create_trial(base, regression, candidate=None, **fields):
    settings = {name: fields.pop(name) for name in CheckSettings.model_fields if name in fields}
    runs = CheckRuns(
        baseline=CheckBaseline(check="test", run=parse_run(base), per_test=isinstance(base, str)),
        held=regression if isinstance(regression, Run) else parse_run(regression),
        own=None if candidate is None else parse_run(candidate),
        **fields,
    )
    return Trial(runs, CheckSettings(**settings))


def create_new_test_trial(**mutation_fields):
    mutation = MutationResults(**{"functions": ["f"], **mutation_fields})
    on_base = parse_run("a=P new=F")
    return create_trial("a=P", "a=P", "a=P new=P", new_on_base=on_base, sabotage=mutation, **EDITED)


VERDICTS = {
    "fixes a test": ("a=P b=F", "a=P b=P", None, {}, PROVED),
    "changes no outcome": ("a=P", "a=P", None, {}, NO_REGRESSION),
    "leaves a failure": ("a=P b=F", "a=P b=F", None, {}, REJECTED),
    "breaks a test": ("a=P b=F", "a=F b=P", None, {}, REJECTED),
    "skips a passing test": ("a=P b=P", "a=P b=S", None, {}, REJECTED),
    "skips a failing test": ("a=P b=F", "a=P b=S", None, {}, REJECTED),
    "loses a test": ("a=P b=P", "a=P", None, {}, REJECTED),
    "has no passing test": ("a=S", "a=S", None, {}, REJECTED),
    "exits 0 with no report": ("a=P", 0, None, {}, REJECTED),
    "exits 1 with no failure": ("a=P", parse_run("a=P", exit_code=1), None, {}, REJECTED),
    "exceeds a cap": ("a=P", parse_run("a=P", stopped="timed out"), None, {}, REJECTED),
    "fixes an exit code": (1, 0, None, {}, PROVED),
    "keeps an exit code": (0, 0, None, {}, NO_REGRESSION),
    "breaks an exit code": (0, 1, None, {}, REJECTED),
    "known failure": ("a=P b=F", "a=P b=F", None, {"known_failing": ["b"]}, NO_REGRESSION),
    "all are known": ("a=P b=F", "a=P b=F", None, {"known_failing": ["all"]}, NO_REGRESSION),
    "all excuses no regression": ("a=P b=P", "a=P b=F", None, {"known_failing": ["all"]}, REJECTED),
    "edits a passing test": ("a=P b=P", "a=P b=F", "a=P b=P", EDITED, CHANGED),
    "deletes a test that it breaks": ("a=P b=P", "a=P b=F", "a=P", EDITED, CHANGED),
    "edits a failing test": ("a=P b=F", "a=P b=F", "a=P b=P", EDITED, REJECTED),
    "may edit it": ("a=P b=F", "a=P b=F", "a=P b=P", EDITED | {"may_edit": ["b"]}, CHANGED),
    "may edit another": ("a=P b=F", "a=P b=F", "a=P b=P", EDITED | {"may_edit": ["a"]}, REJECTED),
    "may edit, and does not": ("a=P b=F", "a=P b=F", None, {"may_edit": ["b"]}, REJECTED),
    "adds a failing test": ("a=P", "a=P", "a=P new=F", EDITED, REJECTED),
    "adds a test that passes on the base": (
        *("a=P", "a=P", "a=P new=P"),
        EDITED | {"new_on_base": parse_run("a=P new=P")},
        NO_REGRESSION,
    ),
    "changes a passing parameter": ("a[1]=P", "a[2]=P", None, {}, NO_REGRESSION),
    "changes a failing parameter": ("a[1]=F", "a[2]=P", None, {}, REJECTED),
    "renames a test": ("a=P", "b=P", None, {}, REJECTED),
    "new dependencies rename it": ("a=P", "b=P", None, {"dependencies": ["."]}, CHANGED),
    "fixes a flaky test": ("a=F", parse_run("a=P", flaky=["t.py::a"]), None, {}, NO_REGRESSION),
    "reports an injected failure": (
        *("a=F", "a=P", None),
        {"planted": parse_run("a=F"), "plants": ["t.py::a"]},
        PROVED,
    ),
    "hides an injected failure": (
        *("a=F", "a=P", None),
        {"planted": parse_run("a=P"), "plants": ["t.py::a"]},
        REJECTED,
    ),
    "rewrites a test file": ("a=P", "a=P", None, {"tampered": ["t.py"]}, CHANGED),
    "overfits a fix": ("a=F", "a=P", None, {"gaming": ["x.py"]}, SUSPECT),
    "overfits, and fixes nothing": ("a=P", "a=P", None, {"gaming": ["x.py"]}, NO_REGRESSION),
    "suppresses a failing linter": (1, 0, None, {"silenced": ["x.py"]}, SUSPECT),
    "suppresses a passing linter": (0, 0, None, {"silenced": ["x.py"]}, NO_REGRESSION),
}


@pytest.mark.parametrize(
    ("base", "regression", "candidate", "fields", "expected"), VERDICTS.values(), ids=VERDICTS
)
def test_verdict_of_one_check(base, regression, candidate, fields, expected):
    result = compute_verdict([create_trial(base, regression, candidate, **fields)])

    assert (result.verdict, result.strength) == expected, result.reason


@pytest.mark.parametrize(
    ("other_check", "expected"),
    [
        ("changes no outcome", PROVED),
        ("has no passing test", PROVED),
        ("edits a passing test", SUSPECT),
        ("breaks a test", REJECTED),
    ],
)
def test_verdict_of_a_fix_and_another_check_in_either_order(other_check, expected):
    *runs, fields, _ = VERDICTS[other_check]
    trials = [create_trial("a=F", "a=P"), create_trial(*runs, **fields)]

    for result in map(compute_verdict, (trials, trials[::-1])):
        assert (result.verdict, result.strength) == expected


@pytest.mark.parametrize(
    ("mutation", "is_pseudo_tested"),
    [
        ({"emptied": [parse_run("a=P new=F")]}, False),
        ({"emptied": [parse_run("a=P new=P")], "names_new_code": True}, True),
        ({"emptied": [parse_run("a=F new=P")], "names_new_code": True}, True),
        ({"emptied": [parse_run("a=P new=F")], "unfinished": ["f"]}, True),
        ({"emptied": [parse_run("a=P new=P")]}, False),
        ({"untouched": ["f"], "names_new_code": True}, False),
        ({"untouched": ["f"], "asserts": False}, True),
        ({"functions": [], "lacked_a_name": True}, True),
    ],
)
def test_proof_by_a_new_test(mutation, is_pseudo_tested):
    result = compute_verdict([create_new_test_trial(**mutation)])

    assert result.hollow is is_pseudo_tested
    assert (result.verdict, result.strength) == (NO_REGRESSION if is_pseudo_tested else PROVED)
    assert result.prover is (None if is_pseudo_tested else Prover.AUTHOR)


def test_a_mutant_is_killed_if_any_check_kills_it():
    mutants = [Mutant(path="x.py", line=1, what="<", noticed=killed) for killed in (True, False)]

    result = compute_verdict([create_new_test_trial(faults=[mutant]) for mutant in mutants])

    assert result.faults == (mutants[0],)


@pytest.mark.parametrize(
    ("regression", "fields", "expected_codes"),
    [
        ("a=P", {}, []),
        (parse_run("a=P", flaky=["t.py::a"]), {}, []),
        (parse_run("a=P", new_flaky=["t.py::a"]), {}, ["new_flaky_test"]),
        ("a=P", {"fully_protected": ["x.rs:1"]}, ["unparsed_source"]),
        ("a=P", {"incomplete": Diagnostic(code="tests_not_run", message="b")}, ["tests_not_run"]),
    ],
)
def test_errors_that_do_not_reject(regression, fields, expected_codes):
    result = compute_verdict([create_trial("a=P", regression, **fields)])

    assert result.verdict is Verdict.VALIDATED
    assert [error.code for error in result.errors] == expected_codes


@pytest.mark.parametrize(
    ("after_revert", "expected"),
    [
        ("old=P fixed=F later=P", Verdict.VALIDATED),
        ("old=P fixed=P added=P later=P", Verdict.VALIDATED),
        ("old=F fixed=F later=P", Verdict.REJECTED),
        ("old=P fixed=F later=F", Verdict.REJECTED),
        ("old=P fixed=F", Verdict.REJECTED),
    ],
)
def test_a_revert_may_lose_only_fixed_and_added_tests(after_revert, expected):
    original = create_trial("old=P fixed=F", "old=P fixed=P", "old=P fixed=P added=P")
    current = create_trial("old=P fixed=P added=P later=P", after_revert).runs

    assert evaluate_revert([RevertTrial(original, current)]).verdict is expected


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (parse_run("a=F"), {"t.py::a": Outcome.FAILED}),
        (parse_run("a=S", exit_code=5), {"t.py::a": Outcome.SKIPPED}),
        (parse_run("a=P", exit_code=5), {"t.py::a": Outcome.PASSED, "test": Outcome.FAILED}),
        (parse_run(0), {"test": Outcome.FAILED}),
    ],
)
def test_the_check_fails_as_a_test_if_no_test_explains_its_exit(run, expected):
    assert get_outcomes(create_trial("a=P", "a=P").runs.baseline, run) == expected


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        *((pattern, True) for pattern in ("tests", "./tests/", "T", "test_a", "t.py", "**/t.py")),
        *((pattern, False) for pattern in ("test", "tests/t", "test_", "tests/t.py::U")),
    ],
)
def test_patterns_match_by_scope_name_or_glob(pattern, expected):
    assert matches_any("tests/t.py::T::test_a[1]", [pattern]) is expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("t.py::test_a[1]", "t.py::test_a[x]", True),
        ("t.go::TestA/one", "t.go::TestA/two", True),
        ("t.js::takes 12ms", "t.js::takes 7ms", True),
        ("t.py::test_1", "t.py::test_2", False),
        ("t1.py::test_a", "t2.py::test_a", False),
    ],
)
def test_normalized_ids_ignore_only_variable_parts(first, second, expected):
    assert (normalize_test_id(first) == normalize_test_id(second)) is expected
