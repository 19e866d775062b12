"""Runs a check on the base, to find the tests that a candidate must fix and must not break."""

import re
from dataclasses import replace

from purrallel.ecosystems.registry import load_check_rules
from purrallel.ecosystems.shell_parser import parse_calls
from purrallel.ecosystems.tools import Call
from purrallel.models.errors import BadInput
from purrallel.models.results.evidence import CheckBaseline, Run
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.watchdog import IDLE_SUFFIX
from purrallel.support.text import format_list, truncate
from purrallel.validation.runs.request import Request
from purrallel.validation.runs.reruns import (
    CONFIRMED_MAX_AGE,
    confirm_failures,
    list_failures,
    list_passes,
    merge_runs,
    run_again,
)
from purrallel.validation.runs.runner import format_last_lines, get_recipe
from purrallel.validation.runs.runs import Runs

_NOT_STARTED = re.compile(r"^(/bin/)?sh: (line )?\d+: .*not found$|\] Error 12[67]$", re.M)


def run_baseline(env: SandboxEnvironment, check: str) -> CheckBaseline:
    """Run a check on the base. Raises `BadInput` for one that no agent could make pass."""
    request = Request(check, env.terms.base.commit, "baseline", is_baseline=True)
    with Runs(env) as runs:
        first = runs.get_result(request)
        run, unstable = first.run, list[str]()
        _require_usable(env, check, run)

        if failed := [test for test in list_failures(check, run) if test != check]:
            rerun_request = replace(
                request, title="baseline, rerun", baseline=run, max_age=CONFIRMED_MAX_AGE
            )
            if rerun := run_again(runs, rerun_request, run, failed):
                unstable = [test for test in failed if rerun.tests and test not in rerun.tests]
                run = (
                    merge_runs(check, run, rerun) if set(failed) & set(list_passes(rerun)) else run
                )
        else:
            run = confirm_failures(
                runs, request, lambda result: [check] if result.exit_code else []
            )
    return CheckBaseline(
        check=check,
        run=run,
        per_test=_is_per_test(env, check, first.run),
        survey=first.survey,
        unstable=tuple(unstable),
    )


def _require_usable(env: SandboxEnvironment, check: str, run: Run) -> None:
    subject = f"The check `{truncate(check, 200)}`"
    if run.stopped and IDLE_SUFFIX in run.stopped:
        raise BadInput(
            f"{subject} did not finish on the base: "
            f"{run.stopped}.\n{format_last_lines(run.output)}\n"
            "Turn off its watch mode, or start the server that it waits for with `services`."
        )
    if run.stopped:
        raise BadInput(
            f"{subject} did not finish on the base: {run.stopped}. "
            "Raise --timeout, or that cap under [caps] in purrallel.toml."
        )
    if is_startup_failure(check, run):
        raise BadInput(
            f"{subject} cannot start in the sandbox (exit {run.exit_code}):\n"
            f"{format_last_lines(run.output)}\n"
            "Correct the command, commit what it needs, or activate the environment that has it."
        )
    if run.exit_code == 0 and run.tests is None and _requires_junit(env, check):
        raise BadInput(
            f"{subject} wrote no {format_list(env.terms.junit)}. Correct `junit`, or the check."
        )


def _is_per_test(env: SandboxEnvironment, check: str, run: Run) -> bool:
    if _requires_junit(env, check):
        return True
    if run.tests is None:
        return any(
            rules.expects_report(_list_certain_calls(check), run) for rules in load_check_rules()
        )
    return bool(run.tests) or run.exit_code != 0


def _list_certain_calls(check: str) -> list[Call]:
    return [call for call in parse_calls(check) if not call.is_guess]


def _requires_junit(env: SandboxEnvironment, check: str) -> bool:
    """A check must write the `junit` files only if it is the goal's one check that runs tests."""
    checks = env.terms.checks if env.terms.junit else ()
    return [command for command in checks if not get_recipe(env, command).only_lints] == [check]


def is_startup_failure(check: str, run: Run) -> bool:
    if run.exit_code in (126, 127):
        return True
    if run.tests or run.exit_code == 0:
        return False
    refused = any(
        rules.is_startup_failure(_list_certain_calls(check), run) for rules in load_check_rules()
    )
    return refused or bool(_NOT_STARTED.search(run.output))
