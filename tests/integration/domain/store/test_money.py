"""Reservations of money, against the real Postgres."""

import asyncio

import pytest
from sqlalchemy.exc import IntegrityError

from purrallel import commands
from purrallel.models.ids import derive_project_id
from purrallel.models.money import Spend, Traffic
from purrallel.workers.board.reconciler import Reconciler
from tests.support.board import raises_refused

PROJECT = derive_project_id("/code/bills")


def build_reservation(grant, requested, retained=0):
    return commands.ReserveMoney(
        grant=grant, provider="openai", spend=Spend(), keep=retained, want=requested
    )


@pytest.mark.parametrize("scope", [{}, {"project": PROJECT}, {"provider": "openai"}], ids=str)
async def test_concurrent_reservations_never_exceed_a_limit(board_server, scope):
    goal = await board_server.create_queued_goal(agents=8, providers=["openai"])
    await board_server.owner.execute(commands.SetLimit(budget=2, **scope))
    grants = await asyncio.gather(*(board_server.assign(goal, number) for number in range(1, 8)))

    await asyncio.gather(
        *(board_server.proposer.execute(build_reservation(grant, 700_000)) for grant in grants)
    )

    assert await board_server.sql("SELECT sum(reserved) FROM charges") == [(2_000_000,)]
    with raises_refused("no_slot"):
        await board_server.assign(goal, 8)
    with pytest.raises(IntegrityError):
        await board_server.sql("UPDATE charges SET reserved = reserved + 1")


async def test_a_providers_slot_limit_blocks_only_its_callers(board_server):
    await board_server.owner.execute(commands.SetLimit(provider="openai", slots=0))

    await board_server.assign(await board_server.create_queued_goal(providers=["gemini"]))
    with raises_refused("no_slot"):
        await board_server.assign(await board_server.create_queued_goal(providers=["openai"]))


@pytest.mark.parametrize("released_by", ["owner", "reconciler"])
async def test_an_unresponsive_hosts_reservation_is_unknown_spend_once_its_slot_is_freed(
    board_server, released_by
):
    goal = await board_server.create_queued_goal(providers=["openai"])
    await board_server.proposer.execute(build_reservation(await board_server.assign(goal), 500_000))
    attest = commands.AttestStopped(goal=goal, attempt=f"{goal}.1")
    with raises_refused("wrong_state"):
        await board_server.owner.execute(attest)
    await board_server.expire_leases()
    await board_server.reconcile(goal)

    reconciler = Reconciler(board_server.board, relay=None, keyrings=None)
    await reconciler.write_off_slots()
    assert (await board_server.owner.goal(goal)).attempts[0].holds_slot
    if released_by == "owner":
        await board_server.owner.execute(attest)
    else:
        await board_server.owner.execute(commands.SetLimit(project=PROJECT, write_off=1e-6))
        await reconciler.write_off_slots()

    assert await board_server.sql("SELECT released_by FROM reservations") == [(released_by,)]
    limit = (await board_server.owner.limits())[0]
    assert (limit.held, limit.spent, limit.reserved) == (0, 500_000, 0)
    assert (await board_server.owner.goal(goal)).cost.unknown

    late_traffic = Traffic(spends={"openai": Spend(known=30_000)})
    await board_server.proposer.execute(
        commands.Release(goal=goal, attempt=f"{goal}.1", nonce="n", traffic=late_traffic)
    )
    assert (await board_server.owner.goal(goal)).cost.usd == 0.03


async def test_what_looks_like_a_secret_stays_out_of_the_audit_log(board_server):
    await board_server.create_queued_goal(
        objective=f"use sk-ant-{'a1' * 20} at https://me:hunter2@example.com"
    )

    stored = str([row.event for row in await board_server.sql("SELECT event FROM audit_events")])
    assert "use [redacted] at https://me:[redacted]@example.com" in stored
