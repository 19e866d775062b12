"""Finding out whether a guess at a check runs tests, without waiting for all of them."""

import re
import time
from concurrent.futures import wait
from functools import partial

from purrallel.models.results.evidence import Outcome, Run
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.validation.runs.concurrency import TaskGroup
from purrallel.validation.runs.request import Request
from purrallel.validation.runs.runs import Runs

_TIMEOUT_WITH_RESULTS, _TIMEOUT_WITHOUT_RESULTS = 3, 20
"""The seconds after which a run that is still going counts as started."""
_MISSING_DEPENDENCY = re.compile(
    r"(?im)No module named|Cannot find module|not found$|No such file|name resolution"
    r"|No matching distribution|network is unreachable|could not resolve"
)


def probe_check(env: SandboxEnvironment, check: str) -> Run | None:
    """Return the check's run on the base if it ends soon. Otherwise stop it, and return None."""
    with TaskGroup(env) as group:
        (task := group.start(partial(_run, check))).begin()
        start_time = time.monotonic()
        while not wait([task.future], 0.1).done:
            progress = [get_progress() for get_progress in list(env.control.running)]
            if not progress:  # Dependencies are being installed.
                start_time = time.monotonic()
            timeout = (
                _TIMEOUT_WITH_RESULTS if any(e.done for e in progress) else _TIMEOUT_WITHOUT_RESULTS
            )
            if time.monotonic() - start_time > timeout:
                return None
        return task.get_result()


def _run(check: str, env: SandboxEnvironment) -> Run:
    with Runs(env) as runs:
        return runs.get_result(Request(check, env.terms.base.commit, "trial", is_baseline=True)).run


def get_probe_warning(run: Run) -> str | None:
    """Say why a run that started still suggests that the tests are meant to be run another way."""
    if Outcome.PASSED in (run.tests or {}).values():
        return None
    lacks_dependency = run.exit_code and _MISSING_DEPENDENCY.search(run.output)
    if run.tests is None:
        return f"it exited {run.exit_code}: {extract_cause(run)}" if lacks_dependency else None
    summary = "no test passed" if run.tests else "it found no test"
    return f"{summary}: {extract_cause(run)}" if lacks_dependency else summary


def extract_cause(run: Run) -> str:
    """Return the line of a failed run's output that is likeliest to say why it failed."""
    lines = run.output.strip().splitlines() or [""]
    errors = [line for line in reversed(lines) if re.search(r"(?i)\berror\b", line)]
    return next(iter([*filter(_MISSING_DEPENDENCY.search, lines), *errors]), lines[-1]).strip()
