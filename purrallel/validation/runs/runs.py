"""Getting the results of a check's runs, each of which may be started before it is needed."""

from dataclasses import replace
from functools import partial
from typing import Self

from purrallel.models.results.evidence import Run
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.validation.runs.concurrency import Task, TaskGroup
from purrallel.validation.runs.request import Request, Result
from purrallel.validation.runs.result_cache import get_or_run
from purrallel.validation.runs.runner import MIN_TIMEOUT, run_check
from purrallel.validation.runs.scheduler import SCHEDULER, Slot

_MIN_EXCLUSIVE_SECONDS = 5


class Runs:
    """Leaving the `with` block stops the runs whose results were never asked for.

    Other work that goes beside these runs is started in `group`, so that it shares their log.
    """

    def __init__(self, env: SandboxEnvironment) -> None:
        self.env, self.group = env, TaskGroup(env)
        self._started: dict[Request, Task[Result]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.group.__exit__(*error)

    def start(self, *requests: Request | None) -> None:
        """Start, concurrently, runs that will probably be needed."""
        for request in requests:
            if request and request not in self._started:
                self._started[request] = self.group.start(partial(_get_result, request))

    def get_result(self, request: Request) -> Result:
        """Wait for a run, started before or not. A timeout beside other runs is tried alone."""
        if request.rerun_number:
            for task in self._started.values():
                task.join()
        self.start(request)
        result = self._started[request].get_result()

        timeout = max(self.env.terms.timeout, MIN_TIMEOUT)
        timed_out = result.run.stopped and (result.run.seconds or 0) >= timeout
        if timed_out and result.is_in_doubt and not request.rerun_number:
            return self.get_result(
                replace(request, title=f"{request.title}, alone", rerun_number=1)
            )
        return result

    def get_finished_runs(self, request: Request) -> dict[Request, Run]:
        """Return each finished run of `request.commit` that spares the same tools, reruns too."""
        return {
            started: task.get_result().run
            for started, task in self._started.items()
            if (started.commit, started.skipped_tools) == (request.commit, request.skipped_tools)
            and task.future.done()
        }

    def stop(self) -> None:
        """Stop the runs that have not ended. One that is asked for later starts anew."""
        for request, task in list(self._started.items()):
            if not task.future.done():
                task.stop()
                task.join()
                del self._started[request]


def _get_result(request: Request, env: SandboxEnvironment) -> Result:
    return get_or_run(env, request, partial(_run, request, env))


def _run(request: Request, env: SandboxEnvironment) -> Result:
    expected = (request.baseline and request.baseline.seconds) or 0
    slot = Slot(
        exclusive_seconds=max(2 * expected, _MIN_EXCLUSIVE_SECONDS) if request.rerun_number else 0,
        series=None if env.terms.parallel else env.terms.checkout,
    )
    with SCHEDULER.admit(slot, env.control.stop):
        run, survey = run_check(
            env.copy(control=replace(env.control, on_load=slot.measure)),
            request.check,
            request.commit,
            request.title,
            skipped_tools=request.skipped_tools,
            dependency_commit=request.dependency_commit,
            is_baseline=request.is_baseline,
            only=request.only,
            baseline=request.baseline,
        )
    return Result(run, survey, slot.was_shared)
