"""Recording on the board that an attempt's workflow was cancelled in Temporal.

The board service does this itself, so that the audit log names Temporal and not a worker's account.
"""

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from purrallel.activities.interface import BOARD_QUEUE, CANCEL
from purrallel.commands import CancelAttempt
from purrallel.domain.ferpa.principals import ALL_PROJECTS, Identity
from purrallel.domain.furrboard.jobs import Job
from purrallel.domain.store.board import records
from purrallel.domain.store.board.board import Board
from purrallel.models.states import Role

_ACCOUNT = "the Temporal UI"  # No person's account can have a space in its name.


async def record_cancels(board: Board, temporal: Client) -> None:
    @activity.defn(name=CANCEL)
    async def cancel(job: Job) -> None:
        (record,) = await board.read(records.load_many, [job.goal])
        caller = Identity(record.goal.engagement, _ACCOUNT, {ALL_PROJECTS: Role.RECONCILER})
        command = CancelAttempt(goal=job.goal, attempt=record.get_attempt(job.attempt).id)
        await board.execute(caller, f"{job.attempt}/cancel", command)

    await Worker(
        temporal,
        task_queue=BOARD_QUEUE,
        activities=[cancel],
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
    ).run()
