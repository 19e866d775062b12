"""Furrboard's one entry point. It runs each command in one transaction, as `dispatch.TABLE` says.

Locks are always taken in this order: the caller's token, the operation id, what the command's row
needs, and the head of the audit log. The clock is read once all but the last are held, so that
waiting for a lock never extends a lease or a token.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Concatenate

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine

from purrallel.commands import Command
from purrallel.domain.ferpa.principals import Identity
from purrallel.domain.furrboard.attempts import leases
from purrallel.domain.furrboard.goals import investigations
from purrallel.domain.furrboard.record import Context
from purrallel.domain.store.accounts import accounts
from purrallel.domain.store.audit import journal
from purrallel.domain.store.board import (
    authorisations,
    knowledge,
    limits,
    link_outbox,
    projects,
    records,
    schedules,
)
from purrallel.domain.store.board.changes import Changes
from purrallel.domain.store.board.dispatch import TABLE, Needs, Row
from purrallel.domain.store.board.downtime import Downtime
from purrallel.domain.store.board.transaction import Transaction
from purrallel.models.ids import derive_project_id
from purrallel.models.views import Receipt

_POLICY_LOCKED = projects.POLICY.with_for_update(read=True)
_NOW_AND_POLICY = sa.select(sa.func.clock_timestamp(), projects.POLICY.scalar_subquery())


@dataclass(frozen=True)
class Board:
    engine: AsyncEngine
    lease_duration: timedelta
    """How long a lease lasts after each renewal."""
    changes: Changes = field(default_factory=Changes)
    link_timeout: float | None = None
    """Seconds for which a revocation waits until Purrlink has stored it. None means no wait."""
    cluster: bool = False
    """Whether the workers share no disk with the people who submit goals."""

    @cached_property
    def downtime(self) -> Downtime:
        return Downtime(self.engine)

    @cached_property
    def connect_autocommit(self) -> Callable[[], AsyncConnection]:
        """Connect without opening a transaction, which saves a read two round trips."""
        return self.engine.execution_options(isolation_level="AUTOCOMMIT").connect

    async def read[**P, T](
        self,
        query: Callable[Concatenate[AsyncConnection, P], Awaitable[T]],
        *arguments: P.args,
        **keywords: P.kwargs,
    ) -> T:
        """Call one of the store's queries, with a connection as its first argument."""
        async with self.connect_autocommit() as db:
            return await query(db, *arguments, **keywords)

    async def execute(self, caller: str | Identity, operation: str, command: Command) -> Receipt:
        """`caller` is a token, or else one of the board service's own identities."""
        row, tx = TABLE[type(command)], None
        await self.downtime.extend_leases()
        async with self.engine.begin() as db:
            if isinstance(caller, str):
                caller = await accounts.identify(db, caller, lock=True)
            caller.require_valid(datetime.now(UTC))  # And again once the locks are held.
            caller.require_any_role(command.roles, command.name)
            receipt = await journal.claim(db, caller, operation, command) if row.recorded else None
            if receipt is None:
                tx = await self._lock(db, caller, operation, command, row.needs)
                receipt = await _apply(tx, command, row)

        if tx and tx.added_to_outbox:
            self.changes.outgoing.set()
        if receipt.revision is not None:
            self.changes.notify(receipt.goal)
        if timeout := self.link_timeout:
            await link_outbox.confirm(self.engine, self.changes, command, receipt, timeout)
        return receipt

    async def _lock(
        self, db: AsyncConnection, caller: Identity, operation: str, command: Any, needs: Needs
    ) -> Transaction:
        """Take the command's locks, check the caller's authority, and read the rule's context."""
        record, project, spec = None, None, None
        if Needs.GOAL in needs:
            record = await records.lock(db, caller, command.goal)
            project, spec = record.goal.project, record.goal.terms
        if Needs.NEW_GOAL in needs:
            project, spec = derive_project_id(command.terms.checkout), command.terms
        if Needs.KNOWLEDGE in needs:
            record, project = await knowledge.lock(db, caller, command), command.project
        if Needs.SCHEDULE in needs:
            project = await schedules.lock(db, caller, command.schedule)
        principal = caller.authorise(project, command.roles, command.name)

        investigation = spec.investigation if spec and Needs.AUTHORISATION in needs else None
        allowed = (
            await authorisations.lock(db, caller, investigation.authorisation)
            if investigation
            else None
        )
        queue = (
            await records.lock_behind(db, record.goal)
            if record and Needs.WAITING_GOALS in needs
            else ()
        )
        held = await limits.lock(db, record.goal) if record and Needs.LIMITS in needs else ()
        this_project = {"engagement": caller.engagement, "project": project}
        if Needs.POLICY in needs:
            await db.execute(_POLICY_LOCKED, this_project)
        head = None
        if Needs.MERGE_QUEUE in needs and record and record.goal.queued_at:
            first = await records.get_queue_head(db, record.goal)
            head = None if first == record.goal.id else first

        now, policy = (await db.execute(_NOW_AND_POLICY, this_project)).one()
        caller.require_valid(now)
        if caller.attempt and record:
            leases.require_running(record, caller.attempt, now)
        if spec and investigation:
            allowed = investigations.require_covered(spec, allowed, now)
        if Needs.PROJECT in needs:
            await projects.require(db, caller.engagement, command.project)
        context = Context(
            principal, now, self.lease_duration, held, policy or "", head, allowed, queue
        )
        return Transaction(db, caller, operation, context, record, self.cluster)


async def _apply(tx: Transaction, command: Command, row: Row) -> Receipt:
    result = tx.apply(row.rule, command) if row.rule else None
    if row.write:
        await row.write(tx, command)
    await tx.save(new_revision=row.recorded, wake=row.wakes)

    receipt = tx.build_receipt(command, result)
    if not row.recorded:
        return receipt
    return await journal.write(tx.db, tx.context.principal, command, receipt, tx.changes)
