"""When one of the gateway's background tasks dies, the attempt is stopped."""

import asyncio

from purrallel.gateway.budget import Budget
from purrallel.gateway.incidents import Incidents
from purrallel.gateway.targets import Targets
from purrallel.models.money import Spend


async def raise_key_error(*_arguments):
    raise KeyError("a bug")


async def test_a_report_of_spending_that_dies_stops_the_attempt():
    halts = asyncio.Queue()
    budget = Budget(raise_key_error, lambda: None, Incidents(print, halts.put_nowait).report_crash)
    budget.release_hold(await budget.acquire_hold(0, 0), Spend())

    assert "a bug" in (await asyncio.wait_for(halts.get(), 60)).reason


async def test_an_authorisation_that_is_no_longer_watched_admits_nothing_more():
    halts = asyncio.Queue()
    targets = Targets(None, raise_key_error, raise_key_error, Incidents(print, halts.put_nowait))
    async with targets.watch_authorisation():
        assert "a bug" in (await asyncio.wait_for(halts.get(), 60)).reason

    assert "can no longer be checked" in targets.end_reason
