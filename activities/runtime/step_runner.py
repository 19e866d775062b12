"""The leases that this worker holds, and the steps that workflows ask it to run under them.

A step is bound by its lease, and not by its activity. If the activity times out, or its workflow is
reset or terminated, the step carries on, and the next workflow that asks for it gets its result.
"""

import asyncio
import contextlib
import socket
import uuid
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import structlog
from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from purrallel.activities.interface import LEASE_ENDED, Acquired, StepCall
from purrallel.activities.runtime.held_lease import DISK_FULL, HeldLease, LeaseEndedError
from purrallel.client.worker import WorkerClient
from purrallel.commands import Assign, TakeLease
from purrallel.domain.furrboard.jobs import Job
from purrallel.models.errors import Code, Refused
from purrallel.models.states import Role, Step
from purrallel.models.views import Grant
from purrallel.sandbox.host import Host
from purrallel.sandbox.spec import StoppedError
from purrallel.support.background import supervise


class Work(Protocol):
    """What the steps under one lease share. Its methods are those steps."""

    @property
    def take_lease(self) -> HeldLease: ...


class Capacity(Protocol):
    """How many more leases this worker may take from one task queue."""

    @property
    def is_full(self) -> bool: ...

    def reserve(self) -> contextlib.AbstractContextManager[None]: ...


_TOO_EARLY = (Code.NO_SLOT, Code.NOT_YET, Code.NEEDS_PERSON)
_TOO_LATE = (Code.NOT_DUE, Code.NOT_FOUND, Code.CONFLICT)
_NO_LEASE = (Code.LEASE_ENDED, Code.LEASE_EXPIRED, Code.STALE_LEASE)


@dataclass(frozen=True)
class _LeaseEntry:
    work: Work
    renewal_task: asyncio.Task[None]
    steps: dict[tuple[str, StepCall], asyncio.Task[Any]] = field(default_factory=dict)


class StepRunner:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.name = f"worker-{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
        """It is recorded with each lease, and is also the name of this worker's own task queue."""
        self.released = asyncio.Event()
        """Set whenever a lease has ended. Whoever waits for that clears it."""
        self.capacities: dict[str, Capacity] = {}
        """The task queues from which this worker takes new work."""
        self._held: dict[Grant, _LeaseEntry] = {}
        self._closing = False

    def count_leases(self, role: Role) -> int:
        return sum(grant.step.role is role for grant in self._held)

    def find_capacity(self, job: Job, role: Role) -> Capacity | None:
        capacity = self.capacities.get(job.get_queue_name(role))
        return None if capacity is None or capacity.is_full or self.host.is_full else capacity

    def build_lease_request(self, job: Job, step: Step) -> TakeLease:
        names = job.model_dump(include={"goal", "attempt", "effect", "task"})
        return TakeLease.model_validate(names | {"step": step, "worker": self.name})

    async def take_lease(
        self, core: WorkerClient, command: TakeLease | Assign, operation: str | None = None
    ) -> HeldLease:
        grant = (await core.execute(command, operation)).grant
        assert grant is not None
        return HeldLease(core, self.host, grant)

    async def acquire(self, job: Job, role: Role, begin: Callable[[], Awaitable[Work]]) -> Acquired:
        """Call `begin`, which takes a lease, and keep that lease for the steps that follow."""
        if not activity.info().is_local:  # The task queue's poll has reserved the capacity.
            return await self._acquire(job, begin)
        if capacity := self.find_capacity(job, role):
            with capacity.reserve():
                return await self._acquire(job, begin)
        return Acquired(no_room=True)

    async def _acquire(self, job: Job, begin: Callable[[], Awaitable[Work]]) -> Acquired:
        async def start_lease() -> Acquired:
            work = await begin()
            grant, renewal_task = (
                work.take_lease.grant,
                supervise(work.take_lease.run_until_ended(), work.take_lease.end),
            )
            self._held[grant] = _LeaseEntry(work, renewal_task)
            renewal_task.add_done_callback(lambda _: self._remove_lease(grant))
            if self._closing:
                work.take_lease.end(StoppedError())
            return Acquired(grant=grant)

        if self.host.is_full:
            return Acquired(waiting=DISK_FULL)
        try:
            return await _await_result(_start(start_lease(), job))
        except Refused as refusal:
            if refusal.code in (*_TOO_EARLY, *_TOO_LATE):
                return Acquired(waiting=str(refusal))
            raise

    async def run[W: Work, R](
        self, call: StepCall, kind: type[W], step: Callable[[W], Awaitable[R]]
    ) -> R:
        """Run a step from its activity, or wait for it if it has been started already."""
        held = self._held.get(call.grant)
        if held is None or not isinstance(work := held.work, kind):
            raise _to_application_error(LeaseEndedError(), call.grant)

        key = (activity.info().activity_type, call)
        if key not in held.steps:
            held.steps[key] = _start(work.take_lease.run(lambda: step(work)), call.grant)
            # The lease logs a step's error, so asyncio need not if no activity is left to take it.
            held.steps[key].add_done_callback(lambda step: step.cancelled() or step.exception())
        try:
            result: R = await _await_result(held.steps[key], work.take_lease)
        except Exception as error:
            await _wait_for(held.renewal_task)  # So that the workflow finds the board up to date.
            raise _to_application_error(error, call.grant) from None
        return result

    def _remove_lease(self, grant: Grant) -> None:
        del self._held[grant]
        self.released.set()

    async def wait_until_drained(self) -> None:
        while self._held:
            await asyncio.wait([entry.renewal_task for entry in self._held.values()])

    async def close(self, timeout: float) -> None:
        """Stop every sandbox, and give the leases time to store their work and tell the board."""
        self._closing = True
        for entry in self._held.values():
            entry.work.take_lease.end(StoppedError())
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.wait_until_drained(), timeout)


@activity.defn(dynamic=True)
async def reject_unknown_activity(_arguments: Sequence[RawValue]) -> None:
    """Fail an activity of another role or version, so that its workflow queries Furrboard again.

    Any worker may take over a workflow. Without this fallback, Temporal would refuse to replay an
    unregistered local activity, and would retry an unregistered remote one.
    """
    raise ApplicationError(
        "The workflow has changed workers.",
        type=LEASE_ENDED,
        non_retryable=True,
        category=ApplicationErrorCategory.BENIGN,
    )


def _start[R](work: Coroutine[Any, Any, R], subject: Job | Grant) -> asyncio.Task[R]:
    """In a task of its own, so that cancelling the activity does not cancel the work."""
    with structlog.contextvars.bound_contextvars(goal=subject.goal, attempt=subject.attempt):
        return asyncio.create_task(work)


async def _wait_for(task: asyncio.Task[Any], lease: HeldLease | None = None) -> None:
    """The Temporal UI shows heartbeats to anyone, so they never have a check's command."""
    while (await asyncio.wait([task], timeout=2))[1]:
        if not activity.info().is_local:
            runs = lease.progress if lease else ()
            activity.heartbeat(*(str(run.model_copy(update={"check": None})) for run in runs))


async def _await_result[R](task: asyncio.Task[R], lease: HeldLease | None = None) -> R:
    await _wait_for(task, lease)
    return task.result()


def _to_application_error(error: Exception, grant: Grant) -> ApplicationError:
    """The error's own text may quote an agent or a check, so it stays out of the history."""
    hint = f"`purrallel show {grant.goal}` says why."
    if isinstance(error, LeaseEndedError) or getattr(error, "code", None) in _NO_LEASE:
        benign = ApplicationErrorCategory.BENIGN
        return ApplicationError(f"Its lease has ended. {hint}", type=LEASE_ENDED, category=benign)
    return ApplicationError(f"The step did not finish. {hint}", type=type(error).__name__)
