"""How the board finds out whether the parts that goals depend on are working."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client

from purrallel.activities.interface import WORKFLOW_QUEUE
from purrallel.commands import WORKERS
from purrallel.domain.store.board.board import Board
from purrallel.models.errors import Unavailable
from purrallel.transport.api.operators import Probe

_QUEUES = {
    WORKFLOW_QUEUE: TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    **{role.value: TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY for role in sorted(WORKERS)},
}
_MAX_POLL_GAP = timedelta(seconds=75)  # An idle worker's poll lasts up to a minute.


def build_probes(board: Board, temporal: Client) -> dict[str, Probe]:
    async def check_postgres() -> None:
        async with board.engine.connect() as db:
            await db.execute(sa.select(1))

    async def check_workers() -> None:
        if idle := [queue for queue in _QUEUES if not await _is_polled(temporal, queue)]:
            raise Unavailable(f"no worker is taking work from: {', '.join(idle)}")

    return {
        "postgres": check_postgres,
        "temporal": temporal.service_client.check_health,
        "workers": check_workers,
    }


async def _is_polled(temporal: Client, queue: str) -> bool:
    described = await temporal.workflow_service.describe_task_queue(
        DescribeTaskQueueRequest(
            namespace=temporal.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=_QUEUES[queue],
        )
    )
    cutoff = datetime.now(UTC) - _MAX_POLL_GAP
    return any(poller.last_access_time.ToDatetime(UTC) > cutoff for poller in described.pollers)
