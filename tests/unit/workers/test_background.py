"""Background work cannot end unnoticed."""

import asyncio

import pytest

from purrallel.workers.background import run_in_background, run_periodically


async def test_a_task_that_dies_stops_its_owner_and_its_siblings():
    async def raise_error():
        raise RuntimeError("a bug")

    async def run_owner():
        async with run_in_background(raise_error(), asyncio.Event().wait()):
            await asyncio.Event().wait()

    before = asyncio.all_tasks()
    with pytest.raises(asyncio.CancelledError):
        await asyncio.create_task(run_owner())
    assert asyncio.all_tasks() == before


async def test_a_loop_goes_on_when_something_that_it_awaited_was_cancelled():
    (cancelled := asyncio.Future()).cancel()
    rounds, went_on = [cancelled], asyncio.Event()

    async def run_iteration():
        if rounds:
            await rounds.pop()
        went_on.set()

    async with asyncio.timeout(30), run_in_background(run_periodically(run_iteration, pause=0)):
        await went_on.wait()
    assert not rounds
