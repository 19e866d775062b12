"""The reconciler: the board's own upkeep of leases, slots, keys and workflows."""

import uuid

import sqlalchemy as sa

from purrallel.commands import AttestStopped, Command, ExpireLeases
from purrallel.domain.ferpa.principals import ALL_PROJECTS, Identity
from purrallel.domain.furrboard.jobs import Job, list_due_jobs
from purrallel.domain.furrboard.record import GoalRecord
from purrallel.domain.store.accounts.keyrings import Keyrings
from purrallel.domain.store.batch import Batch
from purrallel.domain.store.board import records, schedules
from purrallel.domain.store.board.board import Board
from purrallel.domain.store.tables import attempts, goals, leases, limits, reservations
from purrallel.models.ids import EngagementId, GoalId
from purrallel.models.states import Role
from purrallel.workers.board import labels
from purrallel.workers.board.relay import Relay

_OVERDUE = (
    sa.select(goals.c.id, goals.c.engagement)
    .join(leases)
    .where(~leases.c.ended, leases.c.expires_at <= sa.func.now())
    .distinct()
)
_TO_WRITE_OFF = (
    sa.select(reservations.c.engagement, reservations.c.goal, reservations.c.attempt)
    .join(attempts, attempts.c.id == reservations.c.attempt)
    .join(
        limits,
        (limits.c.engagement == reservations.c.engagement)
        & (limits.c.name == reservations.c.project),
    )
    .where(reservations.c.released_at.is_(None))
    .where(sa.extract("epoch", sa.func.now() - attempts.c.ended_at) > limits.c.write_off)
)
_KEYRINGS_IN_USE = (
    sa.select(goals.c.engagement, goals.c.submitted_by, goals.c.terms["keyring"].astext)
    .where(records.IS_OPEN)
    .union(schedules.KEYRINGS)
)


class Reconciler:
    """Each method is one round of a loop. In each, an item that fails does not hold up the rest."""

    def __init__(self, board: Board, relay: Relay, keyrings: Keyrings) -> None:
        self._board, self._relay, self._keyrings = board, relay, keyrings
        self._commands = Batch[tuple[EngagementId, Command]]("reconciler's commands")
        self._goals = Batch[GoalId]("reading open goals")
        self._restarts = Batch[str]("restarting workflows")
        self._missing: set[str] = set()

    async def expire_leases(self) -> None:
        async with self._board.connect_autocommit() as db:
            overdue = (await db.execute(_OVERDUE)).all()
        if not self._board.cluster:  # In a cluster, another replica may have been up all along.
            await self._board.downtime.record_heartbeat()
        commands = [(engagement, ExpireLeases(goal=goal)) for goal, engagement in overdue]
        await self._commands.run(commands, self._execute)

    async def write_off_slots(self) -> None:
        """Free the slots that silent hosts have held longer than their project's `write_off`."""
        async with self._board.connect_autocommit() as db:
            silent = (await db.execute(_TO_WRITE_OFF)).all()
        commands = [(row[0], AttestStopped(goal=row.goal, attempt=row.attempt)) for row in silent]
        await self._commands.run(commands, self._execute)

    async def delete_unused_keys(self) -> None:
        """Delete the provider keys and other secrets that no open goal or schedule needs."""
        async with self._board.connect_autocommit() as db:
            in_use = (await db.execute(_KEYRINGS_IN_USE)).all()
        await self._keyrings.prune(in_use)

    async def restart_workflows(self) -> None:
        """Start the workflows that open goals lack: failed, terminated, or lost by Temporal."""
        async with self._board.connect_autocommit() as db:
            stored = {goal: text async for goal, _, text in records.iter_json(db, records.IS_OPEN)}
        needed: dict[str, tuple[Job, GoalRecord]] = {}

        async def read(goal: GoalId) -> None:
            record = GoalRecord.model_validate_json(stored[goal])
            needed.update({job.workflow_id: (job, record) for job in list_due_jobs(record)})

        await self._goals.run(stored, read)
        if not needed:
            return
        listed = self._relay.temporal.list_workflows("ExecutionStatus = 'Running'")
        missing = needed.keys() - {execution.id async for execution in listed}
        # Most of those have only just begun or ended, so one must be missing twice in a row.
        lost, self._missing = (self._missing & missing) - self._restarts.get_paused(), missing
        if lost:
            await labels.register(self._relay.temporal)
        await self._restarts.run(lost, lambda name: self._relay.start(*needed[name]))

    async def _execute(self, order: tuple[EngagementId, Command]) -> None:
        engagement, command = order
        identity = Identity(engagement, Role.RECONCILER.value, {ALL_PROJECTS: Role.RECONCILER})
        await self._board.execute(identity, uuid.uuid4().hex, command)
