"""The outbox relay: telling Temporal what the board has committed."""

from dataclasses import dataclass, field
from datetime import timedelta

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from purrallel.activities.interface import WORKFLOW_QUEUE
from purrallel.domain.furrboard.jobs import Job
from purrallel.domain.furrboard.record import GoalRecord
from purrallel.domain.store.batch import MIN_RETRY_DELAY, Batch
from purrallel.domain.store.board import outbox, records
from purrallel.domain.store.board.board import Board
from purrallel.models.errors import Unavailable
from purrallel.models.states import Step
from purrallel.support.background import wait_for_event
from purrallel.workers.board import labels
from purrallel.workflows.attributes import WAKE

# By name, since importing a workflow would import its activities and the whole harness.
_WORKFLOWS = {
    Step.BASELINE: "BaselineWorkflow",
    Step.PROPOSE: "AttemptWorkflow",
    Step.PROMOTE: "PromotionWorkflow",
    Step.EFFECT: "EffectWorkflow",
}
_RPC_TIMEOUT = timedelta(seconds=10)
_TEMPORAL_IS_DOWN = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
)


@dataclass(frozen=True)
class Relay:
    board: Board
    temporal: Client
    console_url: str
    batch: Batch[int] = field(default_factory=lambda: Batch("outbox", concurrency=outbox.PAGE_SIZE))

    async def drain_outbox(self) -> None:
        outgoing = self.board.changes.outgoing
        outgoing.clear()
        if not await outbox.drain(self.board.connect_autocommit, self._send, self.batch):
            await wait_for_event(MIN_RETRY_DELAY if self.batch.get_paused() else 2, outgoing)

    async def start(self, job: Job, record: GoalRecord) -> None:
        """Start the job's workflow, unless it is running. One that has closed is started anew."""
        await self.temporal.start_workflow(
            _WORKFLOWS[job.step],
            job,
            id=job.workflow_id,
            task_queue=WORKFLOW_QUEUE,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            task_timeout=timedelta(seconds=5),
            rpc_timeout=_RPC_TIMEOUT,
            **labels.build_labels(job, record, self.console_url),
        )

    async def _send(self, job: Job, wake: bool) -> None:
        try:
            if wake:
                handle = self.temporal.get_workflow_handle(job.workflow_id)
                await handle.signal(WAKE, rpc_timeout=_RPC_TIMEOUT)
            else:
                (record,) = await self.board.read(records.load_many, [job.goal])
                await self.start(job, record)
        except RPCError as error:
            if error.status in _TEMPORAL_IS_DOWN:
                raise Unavailable(f"Temporal does not answer: {error}") from error
            if error.status == RPCStatusCode.INVALID_ARGUMENT:
                # Temporal may have lost its database, and with it Purrallel's search attributes.
                await labels.register(self.temporal)
            if not (wake and error.status == RPCStatusCode.NOT_FOUND):  # Gone, so nothing to wake.
                raise
