"""The next attempt inherits partial work that a worker stores after it reports a fault."""

from purrallel import commands
from purrallel.models.errors import Code
from tests.support import samples
from tests.support.board import raises_refused


async def release_attempt(board_server, goal, number, partial_work=None):
    command = commands.Release(
        goal=goal, attempt=f"{goal}.{number}", nonce="n", salvage=partial_work
    )
    await board_server.proposer.execute(command)


async def get_starting_work(board_server, goal):
    return (await board_server.owner.goal(goal)).attempts[-1].start


async def test_the_next_attempt_waits_for_partial_work_after_a_reported_fault(board_server):
    goal = await board_server.create_queued_goal()
    grant = await board_server.assign(goal)
    await board_server.proposer.execute(
        commands.ReportFault(grant=grant, reason="its worker stopped")
    )

    with raises_refused(Code.NOT_YET):
        await board_server.assign(goal, 2)
    await release_attempt(board_server, goal, 1, samples.make_snapshot())
    await board_server.assign(goal, 2)

    assert await get_starting_work(board_server, goal) == samples.make_snapshot()


async def test_late_partial_work_is_inherited_if_the_next_attempt_has_none(board_server):
    goal = await board_server.create_queued_goal()
    await board_server.assign(goal)
    await board_server.expire_leases()
    await board_server.reconcile(goal)
    await board_server.assign(goal, 2)

    await release_attempt(board_server, goal, 1, samples.make_snapshot())
    await release_attempt(board_server, goal, 2)
    await board_server.assign(goal, 3)

    assert await get_starting_work(board_server, goal) == samples.make_snapshot()
