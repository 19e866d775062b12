"""One command's transaction, as the functions in the command table get it: with its locks held."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.commands import Command
from purrallel.domain.ferpa.principals import Identity
from purrallel.domain.furrboard import rules
from purrallel.domain.furrboard.jobs import Job, list_due_jobs
from purrallel.domain.furrboard.link_notices import Change
from purrallel.domain.furrboard.record import Context, GoalRecord
from purrallel.domain.store.board import outbox, records
from purrallel.domain.store.tables import goals
from purrallel.models.ids import EffectId, EngagementId, GoalId, generate_goal_id
from purrallel.models.money import Allowance
from purrallel.models.states import Step
from purrallel.models.views import Grant, Receipt


@dataclass
class Transaction:
    db: AsyncConnection
    identity: Identity
    operation: str
    context: Context
    locked: GoalRecord | None
    """The record of the goal that the command locked, as it was before the command."""
    cluster: bool
    changes: list[Change] = field(default_factory=list)
    added_to_outbox: bool = False

    @property
    def engagement(self) -> EngagementId:
        return self.identity.engagement

    @property
    def record(self) -> GoalRecord:
        assert self.locked is not None, "This command's row locks no goal."
        return self.locked

    def apply[T](self, rule: rules.Rule[T], command: Command) -> T:
        """Apply a pure rule to the locked goal, and return its result. `save` stores the change."""
        decision = rules.decide(rule, self.record, command, self.context)
        self.changes.append((self.record, decision.record))
        return decision.result

    async def save(self, *, new_revision: bool, wake: bool) -> None:
        """Store the changed goals, and queue the messages for their workflows."""
        for before, after in self.changes:
            after.goal.revision += new_revision
            await records.save(self.db, before, after)

            running = list_due_jobs(before) if before else []
            to_wake = [*running] if wake else []
            if before and after.held_slot_count < before.held_slot_count:
                to_wake += await outbox.list_oldest_queued(self.db, self.engagement, per_project=2)
            left_queue = before and before.goal.queued_at and not after.goal.queued_at
            if left_queue and (head := await records.get_queue_head(self.db, after.goal)):
                batch = after.get_attempt(after.goal.chosen).batch if after.goal.chosen else ()
                names = {head, *(member.goal for member in batch[1:])}
                to_wake += [Job(step=Step.PROMOTE, goal=name) for name in sorted(names)]
            await self.add_to_outbox(
                [job for job in list_due_jobs(after) if job not in running], to_wake
            )

    def build_receipt(self, command: Command, result: rules.Result = None) -> Receipt:
        # If the command opened a goal, that is the last change, and the one that the receipt names.
        subject = self.changes[-1][1] if self.changes else self.locked
        return Receipt(
            operation=self.operation,
            command=command.name,
            account=self.identity.account,
            at=self.context.now,
            revision=None,
            goal=subject.goal.id if subject else None,
            grant=result if isinstance(result, Grant) else None,
            allowance=result if isinstance(result, Allowance) else None,
            effect=EffectId(result) if isinstance(result, str) else None,
            execution=result if isinstance(result, int) else None,
        )

    async def add_to_outbox(self, start: Sequence[Job] = (), wake: Sequence[Job] = ()) -> None:
        await outbox.add(self.db, start, wake)
        self.added_to_outbox |= bool(start or wake)

    async def allocate_goal_id(self, objective: str) -> GoalId:
        """Return an id that no goal has, and that no other transaction can take meanwhile."""
        seed = f"{self.engagement} {self.identity.account} {self.operation}"
        for number in itertools.count():
            name = generate_goal_id(objective, f"{seed} {number}")
            await self.db.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(name))))
            if not await self.db.scalar(sa.select(sa.exists().where(goals.c.id == name))):
                break
        return name
