"""Deciding when a check's run may start on this worker.

Each run counts for as many cores as it keeps busy. So suites that mostly wait all run at once, and
suites that compute run about one to a core.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from purrallel.sandbox.spec import StoppedError
from purrallel.support.units import MIB

_IDLE_LOAD = 0.1
"""Runs that together keep fewer cores busy than this do not disturb one that must be alone."""
_MAX_RUNS_PER_CORE = 16
_MEMORY_PER_RUN, _WARMUP_SECONDS = 512 * MIB, 5
"""What must be free for one more run, and for each that is too young to have taken its own."""


@dataclass(eq=False)
class Slot:
    """One run's place in the queue, and then on the machine."""

    exclusive_seconds: float = 0
    """If it must be alone: the most seconds that it waits for others, and that they wait for it."""
    series: str | None = None
    """Runs of the same series never overlap."""
    load: float = 1
    """The cores that it keeps busy. It counts for one until it has been measured."""
    was_shared: bool = False
    since: float = math.inf
    """When it joined the queue or, once it runs, when it started."""

    def measure(self, runnable: int) -> None:
        self.load += 0.3 * (runnable - self.load)

    @property
    def age(self) -> float:
        return time.monotonic() - self.since


class Scheduler:
    def __init__(self, cores: int, free_memory: Callable[[], int]) -> None:
        self._cores, self._free_memory = cores, free_memory
        self._waiting: list[Slot] = []
        self._running: list[Slot] = []
        self._changed = threading.Condition()

    @contextmanager
    def admit(self, slot: Slot, stop: threading.Event) -> Iterator[None]:
        """Wait for the slot's turn, first come first served. Raises `Stopped` on `stop`."""
        self._wait(slot, stop)
        try:
            yield
        finally:
            with self._changed:
                self._running.remove(slot)
                self._changed.notify_all()

    def _wait(self, slot: Slot, stop: threading.Event) -> None:
        with self._changed:
            slot.since = time.monotonic()
            self._waiting.append(slot)
            try:
                while not (slot is self._find_next() and self._has_capacity(slot)):
                    if stop.is_set():
                        raise StoppedError
                    self._changed.wait(0.1)
            finally:
                self._waiting.remove(slot)
                self._changed.notify_all()

            slot.since = time.monotonic()
            self._running.append(slot)
            for other in self._running:
                other.was_shared |= len(self._running) > 1

    def _find_next(self) -> Slot | None:
        taken = {other.series for other in self._running if other.series}
        return next((other for other in self._waiting if other.series not in taken), None)

    def _has_capacity(self, slot: Slot) -> bool:
        if not self._running:
            return True
        if any(other.age < other.exclusive_seconds for other in self._running):
            return False

        load = sum(other.load for other in self._running)
        growing = sum(other.age < _WARMUP_SECONDS for other in self._running)
        return (
            (load < _IDLE_LOAD or slot.age >= slot.exclusive_seconds)
            and load < self._cores - 0.5
            and len(self._running) < _MAX_RUNS_PER_CORE * self._cores
            and self._free_memory() >= _MEMORY_PER_RUN * (1 + growing)
        )


SCHEDULER = Scheduler(len(os.sched_getaffinity(0)), lambda: psutil.virtual_memory().available)
