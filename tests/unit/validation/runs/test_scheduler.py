"""Which run may start beside which."""

import threading
from contextlib import ExitStack

import pytest

from purrallel.sandbox.spec import StoppedError
from purrallel.validation.runs.scheduler import Scheduler, Slot

GIB = 1024**3
BUSY, ASLEEP = {"load": 1}, {"load": 0}

CASES = {
    "the first, whatever the memory": ([], {}, 0, True),
    "one to a core": ([BUSY], {}, 64, True),
    "no more than one to a core": ([BUSY, BUSY], {}, 64, False),
    "not beside one that uses every core": ([{"load": 2}], {}, 64, False),
    "beside many that sleep": ([ASLEEP] * 20, {}, 64, True),
    "not without memory": ([ASLEEP] * 2, {}, 1, False),
    "alone, not beside a busy one": ([BUSY], {"exclusive_seconds": 60}, 64, False),
    "alone, once its timeout expires": ([BUSY], {"exclusive_seconds": 1e-9}, 64, True),
    "not beside one that is alone": ([ASLEEP | {"exclusive_seconds": 60}], {}, 64, False),
    "not beside its own series": ([ASLEEP | {"series": "a"}], {"series": "a"}, 64, False),
    "beside another series": ([ASLEEP | {"series": "a"}], {"series": "b"}, 64, True),
}


@pytest.mark.parametrize("case", CASES)
def test_a_run_on_two_cores_starts(case):
    running, new, gib, starts = CASES[case]
    free, stop_event = [64 * GIB], threading.Event()
    stop_event.set()
    scheduler, slot = Scheduler(2, lambda: free[0]), Slot(**new)

    with ExitStack() as admitted:
        for fields in running:
            admitted.enter_context(scheduler.admit(Slot(**fields), stop_event))
        free[0] = gib * GIB
        with (
            ExitStack() if starts else pytest.raises(StoppedError),
            scheduler.admit(slot, stop_event),
        ):
            assert slot.was_shared == bool(running)
