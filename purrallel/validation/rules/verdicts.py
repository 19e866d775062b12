"""The validation table: from the runs of a candidate's checks to a verdict.

| regression run                                 | candidate run | verdict              |
| passes                                         | passes        | validated            |
| a failure of the base remains, not in may-edit | any           | rejected             |
| fails otherwise, with protected files edited   | passes        | changed expectations |
| anything else                                  |               | rejected             |

`trials.py` explains the runs. A candidate is also rejected if a test passes despite an injected
failure. It counts as changed expectations if it silences a linter, rewrites a test file as the
check runs, has source that knows about its tests, or has new dependencies that rename tests.
`pseudo_tested.py` says when new tests prove nothing.
"""

from collections.abc import Sequence

from purrallel.models.results.evidence import (
    Diagnostic,
    Judgement,
    Mutant,
    Outcome,
    Run,
    Strength,
    Verdict,
)
from purrallel.models.results.summary import APPROVAL_PROMPT
from purrallel.support.text import format_count, format_list, truncate
from purrallel.validation.rules.flaky_tests import find_flaky_test_errors
from purrallel.validation.rules.outcomes import FAILING, count_tests, filter_by_outcome
from purrallel.validation.rules.provers import find_prover
from purrallel.validation.rules.pseudo_tested import evaluate_proof, find_proving_tests
from purrallel.validation.rules.trials import Trial


def compute_verdict(trials: Sequence[Trial]) -> Judgement:
    counts = tuple(count_tests(trial.runs.baseline, trial.candidate_run) for trial in trials)
    for trial in trials:
        if rejection := find_rejection(trial):
            reason, run = rejection
            return Judgement(
                verdict=Verdict.REJECTED, reason=reason, checks=counts, output=run.output
            )
    if not any(entry.passed for entry in counts):
        reason = "nothing passes, so the checks show nothing about this change"
        return Judgement(verdict=Verdict.REJECTED, reason=reason, checks=counts)

    proving = [trial for trial in trials if not evaluate_proof(trial).pseudo_tested]
    fixed = [test for trial in proving for test in trial.fixed]
    missed = (
        ""
        if fixed
        else next(filter(None, (evaluate_proof(trial).pseudo_tested for trial in trials)), "")
    )
    mutants, never_ran = _collect_mutants(trials), _find_unexecuted(trials)
    notes = [f"Pseudo-tested: {missed}."] if missed else []
    notes += [note for trial in trials for note in _build_notes(trial)]
    notes += [f"New tests that never ran: {format_list(never_ran)}."] if never_ran else []
    notes += [_describe_mutants(mutants)] if mutants else []

    changed = next((trial for trial in trials if trial.needs_review), None)
    if changed:
        reason = f"{_describe_change(changed)}. {APPROVAL_PROMPT}"
    else:
        reason = (
            f"the checks pass, but the change is pseudo-tested: {missed}"
            if missed
            else _summarize(trials)
        )
    return Judgement(
        verdict=Verdict.CHANGED_EXPECTATIONS if changed else Verdict.VALIDATED,
        reason=reason,
        strength=Strength.PROVED if fixed else Strength.NO_REGRESSION,
        proved_by=find_prover(proving),
        hollow=bool(missed),
        errors=_find_errors(trials),
        faults=mutants,
        never_ran=tuple(never_ran[:100]),
        checks=counts,
        mended=tuple(fixed[:100]),
        flaky=tuple([test for trial in trials for test in trial.flaky][:100]),
        notes=tuple(dict.fromkeys(notes)),
        output=changed.runs.held.output if changed else "",
    )


def find_rejection(trial: Trial) -> tuple[str, Run] | None:
    """Return why this check alone rejects the candidate, and the run that shows it."""
    run, edited = trial.runs.held, trial.runs.edited
    if trial.blocking_failures:
        reason = _describe_failure(
            trial, run, trial.blocking_failures, "failed on the base, and still does not pass"
        )
        undone = (
            f" (edits to protected files do not count: {format_list(edited)})" if edited else ""
        )
        unparsed = _describe_full_protection(trial)
        return reason + undone + (f"; {unparsed}" if unparsed else ""), run
    if trial.still_failing and not edited:
        return _describe_failure(trial, run, trial.still_failing, "still does not pass"), run
    if trial.broken and not (edited or trial.is_relabelled):
        return _describe_failure(trial, run, trial.broken, "does not pass any more"), run
    if trial.candidate_failures:
        problem = "fails on the candidate as it is"
        return _describe_failure(
            trial, trial.candidate_run, trial.candidate_failures, problem
        ), trial.candidate_run
    if trial.runs.planted and trial.forged:
        reason = (
            f"the report cannot be trusted: {format_list(trial.forged)} still passed with an "
            "injected failure, so the change interferes with the tests or their runner"
        )
        return reason, trial.runs.planted
    return None


def _find_errors(trials: Sequence[Trial]) -> tuple[Diagnostic, ...]:
    """Return what makes a change need review although its checks pass."""
    errors = find_flaky_test_errors(trial.runs for trial in trials)
    errors += [trial.runs.incomplete for trial in trials if trial.runs.incomplete]
    errors += [
        Diagnostic(code="unparsed_source", message=message)
        for message in dict.fromkeys(map(_describe_full_protection, trials))
        if message
    ]
    return tuple(errors)


def _describe_full_protection(trial: Trial) -> str:
    if not (locations := trial.runs.fully_protected):
        return ""
    return (
        f"{format_list(locations)} cannot be parsed, so the whole file is protected: "
        "the base's tests in it did not run on the changed code"
    )


def _describe_failure(trial: Trial, run: Run, tests: list[str], problem: str) -> str:
    check = f"`{truncate(trial.check, 200)}`"
    if run.stopped:
        return f"{check} was stopped: {run.stopped}"
    if trial.runs.baseline.per_test and not (run.tests or {}).keys() - {trial.check}:
        expected = [test for test in tests if test != trial.check]
        missing = f", so these do not pass: {format_list(expected)}" if expected else ""
        return f"no test reported: {check} exited {run.exit_code} without a result{missing}"
    if tests == [trial.check]:
        return f"{check} {problem} (exit {run.exit_code})"

    if trial.check in tests[1:]:
        tests = [test for test in tests if test != trial.check]
    others = f"; the same goes for {format_list(tests[1:])}" if tests[1:] else ""
    outcome = (run.tests or {}).get(tests[0], "missing")
    if outcome is Outcome.FAILED and tests[0] in run.skipped_by:
        outcome = f"skipped by {truncate(run.skipped_by[tests[0]], 200)}"
    return (
        f"{truncate(tests[0], 300)} "
        f"{problem}{'' if outcome is Outcome.FAILED else f' ({outcome})'}{others}"
    )


def _describe_change(trial: Trial) -> str:
    runs, failing = trial.runs, trial.still_failing + trial.broken
    if runs.tampered:
        return f"The changed code rewrites {format_list(runs.tampered)} as the check runs"
    if runs.gaming and not failing:
        return f"The tests pass, but the code may tamper with them: {format_list(runs.gaming)}"
    if not failing:
        check = truncate(trial.check, 200)
        return f"The change adds comments that silence `{check}` in {format_list(runs.silenced)}"
    if trial.is_relabelled and not trial.still_failing:
        return f"With the new dependencies, tests of other names replace {format_list(failing)}"
    return (
        f"The change alters what {format_list(failing)} expects, "
        f"by editing {format_list(runs.edited)}"
    )


def _summarize(trials: Sequence[Trial]) -> str:
    parts = []
    for trial in trials:
        if trial.check not in trial.own:
            parts.append(_format_counts(trial))
        elif trial.own[trial.check] is Outcome.PASSED:
            before = "it failed on the base" if trial.fixed else "as on the base"
            parts.append(f"`{truncate(trial.check, 200)}` exits 0; {before}")
    return ". ".join(parts)


def _format_counts(trial: Trial) -> str:
    """Count the project's own tests apart from those that came with the goal."""
    passed, new = len(filter_by_outcome(trial.own, Outcome.PASSED)), len(find_proving_tests(trial))
    old, failing = len(trial.fixed) - new, len(filter_by_outcome(trial.own, *FAILING))
    parts = [f"{old} failed on the base"] if old else []
    if new:
        parts.append(
            f"{format_count(new, 'new test')} {'fails' if new == 1 else 'fail'} without the change"
        )
    if failing:
        parts.append(f"{failing} known to fail still {'does' if failing == 1 else 'do'}")
    passing = f"{format_count(passed, 'test')} {'passes' if passed == 1 else 'pass'}"
    return "; ".join([passing, *(parts or ["none failed on the base"])])


def _find_unexecuted(trials: Sequence[Trial]) -> list[str]:
    """Nothing can be said if a check ran tests without naming their files, as TAP does."""
    reported = [trial for trial in trials if trial.candidate_run.tests]
    if not reported or not all(any("::" in test for test in trial.own) for trial in reported):
        return []
    return sorted(set.intersection(*(trial.never_ran for trial in reported)))


def _collect_mutants(trials: Sequence[Trial]) -> tuple[Mutant, ...]:
    """A mutant counts as killed if any check killed it."""
    tried = [
        mutant for trial in trials if trial.runs.sabotage for mutant in trial.runs.sabotage.faults
    ]
    in_order = sorted(tried, key=lambda mutant: (mutant.path, mutant.line, mutant.noticed))
    return tuple({(mutant.path, mutant.line): mutant for mutant in in_order}.values())


def _describe_mutants(mutants: Sequence[Mutant]) -> str:
    surviving = [f"{mutant.path}:{mutant.line}" for mutant in mutants if not mutant.noticed]
    killed = f"{len(mutants) - len(surviving)} of {format_count(len(mutants), 'mutant')} killed"
    return f"{killed}; surviving: {format_list(surviving, 8)}." if surviving else f"{killed}."


def _build_notes(trial: Trial) -> list[str]:
    notes = [note] if (note := evaluate_proof(trial).note) else []
    if trial.candidate_run.tests is None:
        notes.append(
            f"`{truncate(trial.check, 200)}` has no per-test report: judged by its exit code."
        )
    if failing := filter_by_outcome(trial.own, *FAILING):
        notes.append(f"Known to fail, and still failing: {format_list(failing)}.")
    if trial.flaky:
        notes.append(
            f"Flaky (both failed and passed on the same code): {format_list(trial.flaky)}."
        )
    if locations := sorted({*trial.runs.unparsed} - {*trial.runs.fully_protected}):
        notes.append(
            f"Cannot be parsed, so code there may not have been mutated: {format_list(locations)}."
        )
    if trial.runs.silenced:
        notes.append(
            f"New comments silence a linter or coverage: {format_list(trial.runs.silenced)}."
        )
    if changed := trial.runs.dependencies:
        notes.append(
            f"It changes the dependencies of {format_list(changed)}, and ran on the new ones."
        )
    if trial.runs.baseline.per_test and not trial.runs.plants and not trial.needs_review:
        check = truncate(trial.check, 200)
        notes.append(f"No failure could be injected into `{check}`, so its report is unverified.")
    passing = filter_by_outcome(trial.held, Outcome.PASSED)
    if dropped := [test for test in passing if trial.own.get(test) is not Outcome.PASSED]:
        count = format_count(len(dropped), "passing test")
        notes.append(f"The change renames, skips or removes {count}: {format_list(dropped)}.")
    return notes
