"""What all workflows do alike: ask Furrboard what is due, and run steps under a lease."""

import contextlib
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, is_cancelled_exception

from purrallel.activities.interface import LEASE_ENDED, Acquired, StepCall
from purrallel.activities.runtime.status import StatusReader
from purrallel.domain.furrboard.jobs import Job
from purrallel.models.ids import EffectId
from purrallel.models.states import AttemptState, Role, Step
from purrallel.models.views import Grant, JobStatus
from purrallel.workflows import attributes

type Activity[R] = Callable[[Any, StepCall], Awaitable[R]]

# A workflow that runs out of these is started again by the reconciler, if its work is still open.
RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=10), maximum_attempts=30)
# Furrboard, and not Temporal, decides whether a step that failed is tried again.
_NO_RETRY = RetryPolicy(maximum_attempts=1)
# The lease and the goal's own timeout bound a step. This only has to outlast them.
_UNBOUNDED = timedelta(days=30)
_HEARTBEAT_TIMEOUT = timedelta(seconds=15)


class Lease:
    """A lease that one worker holds, and the way to run steps on that worker."""

    def __init__(self, grant: Grant, *, is_local: bool) -> None:
        self._grant, self._is_local, self._step_count = grant, is_local, 0

    async def run[R](self, step: Activity[R], summary: str, effect: EffectId | None = None) -> R:
        return await workflow.execute_activity_method(
            step,
            self._build_call(summary, effect),
            task_queue=self._grant.worker,
            summary=summary,
            schedule_to_start_timeout=timedelta(seconds=5),  # The worker may be dead.
            start_to_close_timeout=_UNBOUNDED,
            heartbeat_timeout=_HEARTBEAT_TIMEOUT,
            retry_policy=_NO_RETRY,
        )

    async def run_short[R](
        self, step: Activity[R], summary: str, effect: EffectId | None = None
    ) -> R:
        """Like `run`. If the lease's worker also runs this workflow, it needs no task queue."""
        if not self._is_local:
            return await self.run(step, summary, effect)
        return await workflow.execute_local_activity_method(
            step,
            self._build_call(summary, effect),
            summary=summary,
            start_to_close_timeout=_UNBOUNDED,
            retry_policy=_NO_RETRY,
        )

    def _build_call(self, summary: str, effect: EffectId | None) -> StepCall:
        workflow.set_current_details(summary)
        self._step_count += 1
        return StepCall(grant=self._grant, number=self._step_count, effect=effect)


class JobWorkflow:
    @workflow.init
    def __init__(self, job: Job) -> None:
        self.job, self.status, self.woken = job, JobStatus(), False
        self._pause = 0.0
        self._crash: Exception | None = None

    @workflow.signal(name=attributes.WAKE)
    def wake(self) -> None:
        """Something changed on the board. The signal says nothing more, and grants nothing."""
        self.woken = True

    async def fetch_next_step(self) -> Step | None:
        """Ask Furrboard what is due. None means that this workflow's work is over."""
        if workflow.info().is_continue_as_new_suggested():
            workflow.continue_as_new(self.job)
        self.woken = False
        self.status = await workflow.execute_local_activity_method(
            StatusReader.ask_furrboard,
            self.job,
            summary="Ask Furrboard what is due",
            start_to_close_timeout=timedelta(minutes=2),
            retry_policy=RETRIES,
        )
        attributes.update(self.status.state, self.status.risk)
        return self.status.due

    async def run_with_lease(
        self,
        acquire: Callable[[Any, Job], Awaitable[Acquired]],
        summary: str,
        steps: Callable[[Lease], Awaitable[None]],
    ) -> None:
        """Acquire the lease for what is due, and take the `steps`. After a reset or a restart, a
        worker may hold that lease already, and the steps then carry on where they are."""
        try:
            if grant := self.status.held or await self._acquire(acquire, summary):
                if grant.step is Step.PROPOSE:
                    attributes.update(AttemptState.RUNNING)
                await steps(Lease(grant, is_local=grant.worker == self.status.asked_by))
                self._crash, self._pause = None, 0
        except (ActivityError, ApplicationError) as error:
            if is_cancelled_exception(error):
                raise
            if getattr(error.cause or error, "type", None) != LEASE_ENDED:
                self._crash = error
            await self.wait("A step did not finish. Furrboard will say what follows.")

    async def wait(self, reason: str, seconds: float | None = None) -> None:
        """Wait for the wake signal, with a timeout in case that signal is lost."""
        workflow.set_current_details(reason)
        self._pause = min(self._pause * 2, 15) or 0.5
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(lambda: self.woken, timeout=seconds or self._pause)

    def get_result(self) -> JobStatus:
        """Return the last `JobStatus`, or raise the last activity's exception."""
        workflow.set_current_details(f"Nothing is left to do. Furrboard says: {self.status.state}.")
        if self._crash:
            raise self._crash
        if self.status.state == AttemptState.LOST:
            raise ApplicationError("The attempt's worker was lost.")
        return self.status

    async def _acquire(
        self, acquire: Callable[[Any, Job], Awaitable[Acquired]], summary: str
    ) -> Grant | None:
        """Acquire the lease on this workflow's worker if it has capacity, or else on any."""
        assert self.status.due is not None
        role, acquired = self.status.due.role, Acquired(no_room=True)
        if self.status.has_room and role is not Role.PROPOSER:  # Agents are spread by their queue.
            acquired = await workflow.execute_local_activity_method(
                acquire,
                self.job,
                summary=summary,
                start_to_close_timeout=_UNBOUNDED,
                retry_policy=_NO_RETRY,
            )
        if acquired.no_room:
            workflow.set_current_details(f"Waiting for a {role} that has room.")
            acquired = await workflow.execute_activity_method(
                acquire,
                self.job,
                task_queue=self.job.get_queue_name(role),
                summary=summary,
                start_to_close_timeout=_UNBOUNDED,
                heartbeat_timeout=_HEARTBEAT_TIMEOUT,
                retry_policy=_NO_RETRY,
            )
        if acquired.grant is None:
            await self.wait(acquired.waiting)
        return acquired.grant
