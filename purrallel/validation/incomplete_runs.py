"""Finding the steps of a check that a known failure kept from running, as in `a && b`.

A probe run selects no test, so every runner that can select exits 0 and the check goes on to its
end. A runner that starts only in the probe run did not run. The other steps do run there, and its
exit code is theirs. Where a runner cannot select, the steps are read from the check's recipe.
"""

import re
import shlex
from collections import Counter

from purrallel.ecosystems.generic.tasks import is_test_command
from purrallel.ecosystems.recipe import FILE_TOOLS, Recipe
from purrallel.ecosystems.tools import Call
from purrallel.models.results.evidence import Diagnostic, Run
from purrallel.support.text import format_list, truncate
from purrallel.validation.rules.outcomes import FAILING, filter_by_outcome

_TEST_STEP = re.compile(r"(?i)test(?![a-z]{2})|spec\b|check|lint|verify|smoke|e2e|\.t$")
_STOPS_AT_FAILURE = re.compile(r"&&|\|\|\s*exit|\b(set|sh) -\w*e|errexit")
_SEQUENTIAL_TOOLS = {"make", "just", "tox", "nox"}
_MAX_NAMED_STEPS = 8


def needs_probe(recipe: Recipe, run: Run) -> bool:
    """Whether a probe run can show anything: `run` has a runner that selects, and other steps."""
    return bool(run.runners) and not recipe.is_single_runner


def diagnose_incomplete_run(
    recipe: Recipe, run: Run, probe: Run | None, known_failures: list[str]
) -> Diagnostic | None:
    """`known_failures` are the excused tests that fail in `run`."""
    cause = f"the check stopped at a known failure ({format_list(known_failures)})"
    not_run = list(run.not_run)
    if probe and len(probe.runners) > len(run.runners):
        not_run += Counter(probe.runners) - Counter(run.runners)
    if not_run:
        return _build_diagnostic(
            f"{cause}, so {format_list(not_run, _MAX_NAMED_STEPS)} did not run"
        )

    if probe and (probe.stopped or probe.exit_code) and not _has_same_failure(run, probe):
        steps = [call for call in _list_steps(recipe) if not recipe.is_runner(call)]
        location = f", in {_format_steps(steps)}" if steps else ""
        result = probe.stopped or f"exit {probe.exit_code}"
        return _build_diagnostic(
            f"a known failure ({format_list(known_failures)}) hides another: "
            f"with no test selected the check still fails ({result}){location}"
        )

    is_observed = run.runners and not (probe and probe.exit_code)
    if not is_observed and run.exit_code and (steps := _list_later_steps(recipe)):
        return _build_diagnostic(f"{cause}, so {_format_steps(steps)} may not have run")
    return None


def _build_diagnostic(message: str) -> Diagnostic:
    return Diagnostic(code="tests_not_run", message=message)


def _has_same_failure(run: Run, probe: Run) -> bool:
    """Whether a runner that cannot select stopped the probe run too."""
    failures = filter_by_outcome(probe.tests or {}, *FAILING)
    return bool(failures) and set(failures) <= set(filter_by_outcome(run.tests or {}, *FAILING))


def _list_steps(recipe: Recipe) -> list[Call]:
    """Return the calls that do a check's work, without the programs that only start others."""
    helpers = FILE_TOOLS | recipe.inert | {"$_"}  # `$_` stands for commands that were not read.
    calls = [call for call in recipe.steps if not call.is_guess and call.tool not in helpers]
    parents = {
        call
        for call in calls
        if any(_is_test_step(recipe, child) for child in recipe.children.get(call, ()))
        or (recipe.is_driver(call) and recipe.children.get(call))
    }
    return [call for call in calls if call not in parents]


def _list_later_steps(recipe: Recipe) -> list[Call]:
    """Return the tests and linters that follow the first one, if a failure can stop the check."""
    can_stop = recipe.tools & _SEQUENTIAL_TOOLS or any(
        map(_STOPS_AT_FAILURE.search, recipe.commands)
    )
    steps = [call for call in _list_steps(recipe) if _is_test_step(recipe, call)]
    first = next((index for index, call in enumerate(steps) if not recipe.is_linter(call)), 0)
    return steps[first + 1 :] if can_stop else []


def _is_test_step(recipe: Recipe, call: Call) -> bool:
    path = recipe.get_script_path(call)
    return (
        recipe.is_runner(call)
        or recipe.is_linter(call)
        or is_test_command(shlex.join(call.words))
        or bool(_TEST_STEP.search(path))
    )


def _format_steps(steps: list[Call]) -> str:
    names = [
        f"`{truncate(shlex.join(call.words), 100)}`"
        + (f" in {call.directory}" if call.directory not in ("", ".") else "")
        for call in steps
    ]
    return format_list(names, _MAX_NAMED_STEPS)
