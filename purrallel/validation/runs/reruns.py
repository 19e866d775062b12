"""Reruns a run's failures, to tell a broken test from a flaky or an overloaded one.

A rerun runs alone, and only the tests that failed. If one of them then has another outcome, the
whole check decides, since a test may fail only after some other test has run. A rerun that passes
does not erase the failure: `record_flaky_tests` compares it with the base.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

from purrallel.models.results.evidence import Outcome, Run
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.validation.runs.request import Request
from purrallel.validation.runs.runs import Runs

RERUNS = 2
CONFIRMED_MAX_AGE = 3600
"""The seconds for which a failure that was seen twice is reused without a rerun."""

Failing = Callable[[Run], Collection[str]]
"""Names the tests, files or check whose failure in a run matters."""


def confirm_failures(runs: Runs, request: Request, failing: Failing) -> Run:
    """Return a run without allowing for flakiness. If its failures came from a concurrent or cached
    run, and do not reproduce in isolation, return the isolated run instead."""
    first = runs.get_result(request)
    if not first.is_in_doubt or first.run.stopped:
        return first.run
    if not (tests := _select_failures(request.check, first.run, failing(first.run))):
        return first.run

    alone = replace(request, title=f"{request.title}, alone", max_age=CONFIRMED_MAX_AGE)
    again = run_again(runs, alone, first.run, tests)
    return first.run if again is None or again.stopped else again


def with_reruns(
    runs: Runs, request: Request, run: Run, failing: Failing, get_limit: Callable[[Run], int]
) -> Run:
    """Rerun while tests are `failing`, up to `get_limit` times. Any pass counts as a pass."""
    again = replace(request, title=f"{request.title}, rerun", max_age=0)
    rerun_count, full_run_count = 0, 0
    while (full_run_count or rerun_count) < get_limit(run):
        if not (tests := _select_failures(request.check, run, failing(run))):
            break
        rerun_count += 1
        selected = [request.check] if full_run_count else tests
        if full_run := run_again(runs, replace(again, rerun_number=rerun_count), run, selected):
            run, full_run_count = merge_runs(request.check, run, full_run), full_run_count + 1
    return run


def run_with_reruns(env: SandboxEnvironment, request: Request, failing: Failing) -> Run:
    """Run a check, and rerun it while tests are `failing`, in case they are flaky."""
    with Runs(env) as runs:
        run = with_reruns(runs, request, runs.get_result(request).run, failing, lambda _: RERUNS)
        return record_flaky_tests(runs, request, run, failing)


def record_flaky_tests(runs: Runs, request: Request, final_run: Run, failing: Failing) -> Run:
    """Return `final_run`, with each test that failed in an earlier run of `request` as `flaky`.

    Such a test is also in `new_flaky`, unless it is flaky on the base too. To find that out, the
    base repeats each rerun that the candidate had.
    """
    check, baseline = request.check, request.baseline
    if baseline is None or failing(final_run):
        return final_run
    finished = runs.get_finished_runs(request)
    # A test may depend on another, so a failure in a selection alone shows nothing.
    full_runs = [run for run in finished.values() if not run.is_selection]
    flaky = [test for run in full_runs for test in _select_failures(check, run, failing(run))]
    if not flaky:
        return final_run

    new_flaky = set(flaky) - set(baseline.flaky)
    passed_on_base = set(list_passes(baseline))
    if baseline.exit_code == 0 or _list_not_passed(baseline):
        passed_on_base.add(check)
    reruns = [rerun for rerun in finished if rerun.rerun_number]
    for number, rerun in enumerate(reruns, start=1):
        if new_flaky.isdisjoint(passed_on_base):
            break
        commit, title = runs.env.terms.base.commit, "baseline, rerun"
        base_request = replace(
            rerun,
            commit=commit,
            dependency_commit=None,
            title=title,
            rerun_number=number,
            max_age=0,
        )
        base_run = runs.get_result(base_request).run
        new_flaky -= passed_on_base.intersection(
            _select_failures(check, base_run, failing(base_run))
        )

    all_flaky = tuple(dict.fromkeys([*final_run.flaky, *flaky]))
    return final_run.model_copy(update={"flaky": all_flaky, "new_flaky": tuple(sorted(new_flaky))})


def run_again(runs: Runs, request: Request, first: Run, tests: Collection[str]) -> Run | None:
    """Return None if `tests` fail again by themselves, and otherwise a new run of `request`."""
    request = replace(request, rerun_number=request.rerun_number or 1, is_baseline=False)
    if request.check not in tests:
        selection_run = runs.get_result(replace(request, only=tuple(sorted(tests)))).run
        if not selection_run.is_selection:
            return selection_run
        if set(tests) <= set(_list_not_passed(selection_run)):
            return None
    return runs.get_result(replace(request, baseline=request.baseline or first)).run


def _select_failures(check: str, run: Run, failing: Collection[str]) -> list[str]:
    """Return what failed in `run`, among `failing`. A skipped or missing test is left out."""
    bad, named = _list_not_passed(run), set(failing)
    if check in named or (named and run.exit_code and not bad):
        return [check]
    files = tuple(named.difference(bad))
    return [test for test in bad if test in named or test.startswith(files)]


def _list_not_passed(run: Run) -> list[str]:
    accepted = (Outcome.PASSED, Outcome.SKIPPED)
    return [test for test, outcome in (run.tests or {}).items() if outcome not in accepted]


def list_failures(check: str, run: Run) -> list[str]:
    """Return what ran and failed. A skipped or missing test is not worth running again."""
    if run.tests is None:
        return [check] if run.exit_code else []
    return [test for test, outcome in run.tests.items() if outcome is Outcome.FAILED]


def list_passes(run: Run) -> list[str]:
    return [test for test, outcome in (run.tests or {}).items() if outcome is Outcome.PASSED]


def merge_runs(check: str, first: Run, second: Run) -> Run:
    """Return the second run, counting as passed each test that passed in either."""
    if second.stopped or (first.tests and not second.tests):
        return first
    if second.tests is None:
        return second.model_copy(update={"flaky": () if second.exit_code else (check,)})

    failed = {*list_failures(check, first), *list_failures(check, second)}
    # An id with a random value in it differs between runs, and must not count as two tests.
    passed = [test for test in (*list_passes(first), *list_passes(second)) if test in second.tests]
    flaky = dict.fromkeys([*first.flaky, *(test for test in passed if test in failed)])
    earlier = {test: Outcome.FAILED for test in list_failures(check, first) if test != check}
    tests = earlier | second.tests | dict.fromkeys(flaky, Outcome.PASSED)
    return second.model_copy(update={"tests": tests, "flaky": tuple(flaky)})
