"""Removing the logs and artifacts of old goals. The audit log holds only digests, and stays.

These are never removed: checkpoints, decisions, work that was not delivered with the base under
it, and any artifact that a goal which has not expired, or a schedule, also uses.
"""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
import structlog
from pydantic import ValidationError
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.commands import ApplyRetention
from purrallel.domain.furrboard.record import GoalRecord
from purrallel.domain.store.artifacts.artifacts import ArtifactStore
from purrallel.domain.store.audit import heads
from purrallel.domain.store.batch import Batch
from purrallel.domain.store.board import records, schedules
from purrallel.domain.store.board.transaction import Transaction
from purrallel.domain.store.tables import applied_messages, goals, log_chunks, reservations
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import Digest, EngagementId, ProjectId
from purrallel.models.snapshots import iter_bases
from purrallel.models.views import SweepResult
from purrallel.support.text import format_count, to_one_line

log = structlog.get_logger()

_DIGEST = re.compile(r"\b[0-9a-f]{64}\b")
_MAY_LEAVE_WORK = sa.select(reservations.c.goal).filter_by(released_at=None)
"""The goals with an agent that is still running, whose partial work will need its base."""
_OFFER_TTL = timedelta(days=1)
"""How long a pack is spared after it was offered to a submission, which may not use it."""


async def expire(tx: Transaction, command: ApplyRetention) -> None:
    now = tx.context.now
    expired = (
        sa.update(goals)
        .filter_by(engagement=tx.engagement, expired_at=None)
        .where(goals.c.ended_at < now - timedelta(seconds=command.period))
        .where(goals.c.id.not_in(records.UNSETTLED))
        .where(goals.c.id.not_in(_MAY_LEAVE_WORK))
        .values(expired_at=now, revision=goals.c.revision + 1)
        .returning(goals.c.id)
        .cte()
    )
    expired_ids = sa.select(expired)
    messages = sa.delete(applied_messages).where(applied_messages.c.goal.in_(expired_ids)).cte()
    await tx.db.execute(
        sa.delete(log_chunks).where(log_chunks.c.goal.in_(expired_ids)).add_cte(messages)
    )


async def remove_expired(
    db: AsyncConnection, store: ArtifactStore, engagement: EngagementId
) -> SweepResult:
    """Remove the artifacts that only expired goals refer to."""
    retained: dict[ProjectId, set[Digest]] = defaultdict(set)
    last_used: dict[tuple[ProjectId, Digest], datetime] = {}
    lapsed = datetime.now(UTC) - _OFFER_TTL
    async for name, project, text in records.iter_json(db, goals.c.engagement == engagement):
        named = set(_DIGEST.findall(text))
        try:
            record = GoalRecord.model_validate_json(text)
        except ValidationError:  # It keeps every artifact that it names.
            log.warning("goal_unreadable", goal=name)
            record = None
        if record and record.goal.expired_at and (ended_at := record.goal.ended_at):
            packs = {digest for base in iter_bases(record) for digest in base.packs}
            for digest in named:
                used = max(ended_at, lapsed) if digest in packs else ended_at
                last_used[project, digest] = max(used, last_used.get((project, digest), used))
            named = _get_permanent_digests(record)
        retained[project] |= named
    for project, text in await schedules.list_specs_as_json(db, engagement):
        retained[project] |= set(_DIGEST.findall(text))

    await db.rollback()  # Removing may take longer than a transaction may stay idle.
    await store.blobs.list_names(heads.DIRECTORY)  # If the whole store is down, this fails at once.
    batch = Batch[tuple[ProjectId, Digest]]("removing expired artifacts")
    unused = [(project, digest) for project, digest in last_used if digest not in retained[project]]
    sizes = await batch.run(unused, lambda key: store.remove(engagement, *key, last_used[key]))
    removed = [size for size in sizes.values() if size is not None]
    if errors := [str(failure.error) for failure in batch.failures.values()]:
        raise Refused(
            Code.UNAVAILABLE,
            f"Removed {format_count(len(removed), 'artifact')}, "
            f"but could not remove {len(errors)} more "
            f"({to_one_line(errors[0], 300)}). Fix that, and run this again.",
        )
    return SweepResult(artifacts=len(removed), bytes=sum(removed))


def _get_permanent_digests(record: GoalRecord) -> set[Digest]:
    delivered = record.delivery.attempt if record.delivery else None
    work = [item.work for item in record.candidates if item.attempt != delivered]
    work += [item.salvage for item in record.attempts if item.salvage]
    signed = [review.checkpoint for review in record.reviews]
    signed += [delivery.decision for delivery in record.deliveries]
    files = [name for item in work for name in (item.bundle, item.diff, *item.large_files)]
    # The repository may no longer have the work's base. But a base with no `contents` is a whole
    # copy of the repository, which is too much to keep for the tries that a delivery beat.
    under = {item.base for item in work}
    bases = [e for e in iter_bases(record) if e.commit in under and (e.contents or not delivered)]
    files += [digest for base in bases for digest in base.packs]
    return {*files, *filter(None, [*signed, *(base.layer for base in bases)])}
