"""Messages that Temporal has yet to get. Each is written in its command's transaction."""

from collections.abc import Awaitable, Callable, Iterable

import sqlalchemy as sa
import structlog
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.domain.furrboard.jobs import Job
from purrallel.domain.store.batch import Batch
from purrallel.domain.store.tables import attempts, goals, outbox
from purrallel.models.errors import Unavailable
from purrallel.models.ids import EngagementId
from purrallel.models.states import AttemptState, Step

log = structlog.get_logger()

PAGE_SIZE = 20
MAX_ATTEMPTS = 10
"""After this many, a message is dropped. If its workflow is needed, the reconciler starts it."""

_ADD = sa.insert(outbox).inline()
_NEXT = (  # Messages that have failed before come last, so that they cannot starve new ones.
    sa.select(outbox)
    .where(outbox.c.id != sa.all_(sa.bindparam("paused")))
    .order_by(outbox.c.id == sa.any_(sa.bindparam("failed")), outbox.c.id)
    .limit(PAGE_SIZE)
)
_REMOVE = sa.delete(outbox).where(outbox.c.id == sa.any_(sa.bindparam("sent")))

_QUEUE_POSITION = sa.func.row_number().over(
    partition_by=goals.c.project, order_by=attempts.c.queued_at
)
_QUEUE = (
    sa.select(attempts.c.id, attempts.c.goal, attempts.c.queued_at, _QUEUE_POSITION.label("place"))
    .join(goals, goals.c.id == attempts.c.goal)
    .where(attempts.c.state == sa.literal_column(f"'{AttemptState.QUEUED}'"))
    .where(goals.c.engagement == sa.bindparam("engagement"))
    .subquery()
)
_QUEUED = (
    sa.select(_QUEUE)
    .where(_QUEUE.c.place <= sa.bindparam("per_project"))
    .order_by(_QUEUE.c.queued_at)
    .limit(100)
)


async def add(db: AsyncConnection, start: Iterable[Job], wake: Iterable[Job]) -> None:
    """Queue the workflows to start, and those to wake so that they ask the board again."""
    messages = [*((job, False) for job in start), *((job, True) for job in wake)]
    if rows := [{"job": job.model_dump(mode="json"), "wake": wakes} for job, wakes in messages]:
        await db.execute(_ADD, rows)


async def list_oldest_queued(
    db: AsyncConnection, engagement: EngagementId, per_project: int
) -> list[Job]:
    """Return the jobs of the attempts that have waited longest for a slot in each project."""
    rows = await db.execute(_QUEUED, {"engagement": engagement, "per_project": per_project})
    return [Job(step=Step.PROPOSE, goal=row.goal, attempt=row.id) for row in rows]


async def drain(
    connect: Callable[[], AsyncConnection],
    send: Callable[[Job, bool], Awaitable[None]],
    batch: Batch[int],
) -> bool:
    """Send a page of messages, and return whether more may be waiting.

    A message may be sent twice, which does no harm. While `send` raises `Unavailable`, which means
    that Temporal is down, no message is dropped.
    """
    async with connect() as db:  # Closed again before Temporal is called.
        result = await db.execute(
            _NEXT, {"paused": [*batch.get_paused()], "failed": [*batch.failures]}
        )
    page = sorted(result, key=lambda row: row.id)
    latest = {(str(row.job), row.wake): row for row in page}  # Of equal messages, one is enough.
    rows = {row.id: row for row in latest.values()}
    done = [row.id for row in page if row.id not in rows]

    async def send_row(id_: int) -> None:
        await send(Job.model_validate(rows[id_].job), rows[id_].wake)

    for wake in (False, True):  # A workflow is started before it is woken.
        ids = [id_ for id_, row in rows.items() if row.wake is wake]
        done += await batch.run(ids, send_row)
    for id_ in rows.keys() & batch.failures.keys():
        last = batch.failures[id_]
        if last.backoff.failures >= MAX_ATTEMPTS and not isinstance(last.error, Unavailable):
            log.error("outbox_message_dropped", job=rows[id_].job)
            done.append(id_)

    if done:
        async with connect() as db:
            await db.execute(_REMOVE, {"sent": done})
    return len(page) == PAGE_SIZE
