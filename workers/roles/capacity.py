"""Polls a role's task queue only while this worker has capacity for another lease.

Temporal's own limit counts activities, but a lease outlasts the activity that acquires it.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from temporalio.worker import CustomSlotSupplier, FixedSizeSlotSupplier, SlotPermit, WorkerTuner

from purrallel.activities.runtime.step_runner import StepRunner
from purrallel.models.states import Role


class Capacity(CustomSlotSupplier):
    def __init__(self, runner: StepRunner, role: Role, limit: int) -> None:
        self._runner, self._role, self._limit = runner, role, limit
        self._reserved, self._loop = 0, asyncio.get_running_loop()

    @property
    def tuner(self) -> WorkerTuner:
        unused = FixedSizeSlotSupplier(1)
        return WorkerTuner.create_composite(
            activity_supplier=self,
            workflow_supplier=unused,
            local_activity_supplier=unused,
            nexus_supplier=unused,
        )

    @property
    def is_full(self) -> bool:
        return self._reserved + self._runner.count_leases(self._role) >= self._limit

    @contextmanager
    def reserve(self) -> Iterator[None]:
        """Reserve capacity for a lease that a local activity acquires, bypassing the queue."""
        self._reserved += 1
        try:
            yield
        finally:
            self._release()

    async def reserve_slot(self, _context: object) -> SlotPermit:
        while self.is_full:
            self._runner.released.clear()
            await self._runner.released.wait()
        self._reserved += 1
        return SlotPermit()

    def try_reserve_slot(self, _context: object) -> None:
        return None

    def mark_slot_used(self, _context: object) -> None:
        pass

    def release_slot(self, _context: object) -> None:
        self._loop.call_soon_threadsafe(self._release)  # Temporal calls this from its own thread.

    def _release(self) -> None:
        self._reserved -= 1
        self._runner.released.set()
