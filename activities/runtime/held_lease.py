"""A lease that this worker holds: renewed in the background, and released on any error."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Awaitable, Callable

import structlog

from purrallel.activities.runtime.output import LogStream
from purrallel.client.worker import WorkerClient
from purrallel.commands import (
    MAX_PROGRESS_ENTRIES,
    LeasedCommand,
    Renew,
    ReportFault,
    ReportObstacle,
)
from purrallel.models.errors import BadInput, PurrallelError, Refused, Unavailable
from purrallel.models.results.evidence import RunProgress
from purrallel.models.states import BlockingErrorKind
from purrallel.models.views import Grant
from purrallel.sandbox.host import Host
from purrallel.sandbox.spec import SandboxUnavailableError, StoppedError
from purrallel.support.background import supervise
from purrallel.support.text import to_one_line

log = structlog.get_logger()


DISK_FULL = "its worker's disk is full"
_RENEW_INTERVAL = 1.5  # A cancel arrives as a refused renewal, so this bounds how long it takes.
_MAX_MISSES = 3
_IDLE_TIMEOUT = 600  # The seconds for which a lease waits for its workflow's next step.


class LeaseEndedError(Exception):
    """Furrboard has ended the lease, so its step was stopped or never started."""


class HeldLease:
    def __init__(self, core: WorkerClient, host: Host, grant: Grant) -> None:
        self.core, self.host, self.grant = core, host, grant
        self.output = LogStream(core, grant.goal, self.subject)
        self.stop = threading.Event()
        """Setting this stops the lease's sandboxes."""
        self.ended = threading.Event()
        """Is set only once the lease ends, whereas `stop` is also set to stop an agent."""
        self.cleanup = contextlib.AsyncExitStack()
        """What to undo once the lease has ended, and no step runs any more."""
        self.blocking_errors: tuple[type[Exception], ...] = (BadInput, SandboxUnavailableError)
        """The errors that only a person can mend. After any other, the step is tried again."""
        self.running: list[Callable[[], RunProgress]] = []
        """As in `RunControl`."""
        self.progress: tuple[RunProgress, ...] = ()
        """What the latest renewal said of those runs."""
        self._renewed = self._last_step = time.monotonic()
        self._step_lock = asyncio.Lock()
        self._ended: asyncio.Future[BaseException | None] = asyncio.Future()

    @property
    def subject(self) -> str:
        return self.grant.attempt or self.grant.effect or self.grant.task or self.grant.goal

    @property
    def has_ended(self) -> bool:
        return self._ended.done()

    async def run_until_ended(self) -> None:
        """Renew the lease and stream its output until it ends. Then release it, and clean up."""
        tasks = [
            supervise(coroutine, self.end) for coroutine in (self._renew(), self.output.stream())
        ]
        async with self.cleanup:
            try:
                error = await self._ended
                async with self._step_lock:
                    if error:
                        await self._release(error)
            finally:
                for task in tasks:
                    task.cancel()

    async def run[R](self, step: Callable[[], Awaitable[R]]) -> R:
        """Run a step, after any that is under way. An error in it ends the lease."""
        async with self._step_lock:
            try:
                if self.has_ended:
                    raise LeaseEndedError
                return await step()
            except Exception as error:
                self.end(error)
                raise self._ended.result() or error from None
            finally:
                self._last_step = time.monotonic()

    def end(self, error: BaseException | None) -> None:
        """Stop the sandboxes and the renewals. Furrboard is told of the first `error`."""
        self.stop.set()
        self.ended.set()
        if not self.has_ended:
            self._ended.set_result(error)

    async def report(self, command: LeasedCommand, number: int = 0) -> None:
        """Give a command under the lease, once. `number` tells apart two commands of one kind."""
        await self.output.flush(final=True)
        grant = self.grant
        operation = f"{self.subject}/{grant.step}/{grant.fence}/{command.name}/{number}"
        await self.core.execute(command, operation)
        log.info("reported", command=command.name)

    async def finish(self, command: LeasedCommand) -> None:
        """Give the command that completes the lease's work, and so ends the lease."""
        await self.report(command)
        self.end(None)

    async def is_live(self) -> bool:
        """Whether the lease still holds. If it may have expired, wait for the next renewal."""
        while not self.stop.is_set() and time.monotonic() >= self._renewed + self.grant.term:
            await asyncio.sleep(0.1)
        return not self.stop.is_set()

    def require_disk_space(self) -> None:
        """A check or an agent that failed on a full disk says nothing about the code."""
        if self.host.is_full:
            raise Unavailable(DISK_FULL)

    async def _renew(self) -> None:
        timeout, misses = self.grant.term / _MAX_MISSES, 0
        # After a term with no renewal the lease is over, even if the board cannot say so. That is
        # counted and not timed, so that a sleep of any length is one miss at most.
        while misses < _MAX_MISSES:
            await asyncio.sleep(min(_RENEW_INTERVAL, timeout * 0.75))
            request_time = time.monotonic()
            if request_time > self._last_step + _IDLE_TIMEOUT and not self._step_lock.locked():
                return self.end(TimeoutError("its workflow did not go on for ten minutes"))
            try:
                self.progress = tuple(
                    get_progress() for get_progress in self.running[:MAX_PROGRESS_ENTRIES]
                )
                async with asyncio.timeout(timeout):
                    await self.core.execute(Renew(grant=self.grant, progress=self.progress))
                self._renewed, misses = request_time, 0
            except Refused as refusal:
                return self.end(LeaseEndedError(str(refusal)))
            except Exception as error:
                log.warning("renewal_missed", why=repr(error))
                await asyncio.sleep(request_time + timeout - time.monotonic())
                misses += 1
        return self.end(TimeoutError("it could not renew its lease"))

    async def _release(self, error: BaseException) -> None:
        command: LeasedCommand
        if isinstance(error, self.blocking_errors):
            blocker = (
                BlockingErrorKind.INPUT
                if isinstance(error, BadInput)
                else BlockingErrorKind.ENVIRONMENT
            )
            command = ReportObstacle(grant=self.grant, obstacle=blocker, reason=str(error))
        else:
            command = ReportFault(grant=self.grant, reason=_describe_error(error))
        expected = isinstance(error, PurrallelError | StoppedError | LeaseEndedError)
        log.warning("step_not_finished", why=repr(error), exc_info=None if expected else error)
        with contextlib.suppress(PurrallelError):  # The lease is gone already, or will expire.
            await self.report(command)


def _describe_error(error: BaseException) -> str:
    if isinstance(error, StoppedError):
        return "its worker stopped"
    if isinstance(error, PurrallelError):
        return to_one_line(str(error), 500)
    return f"its worker failed: {to_one_line(str(error) or repr(error), 500)}"
