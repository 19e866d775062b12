"""Long polling for a goal: the board responds once to a burst of changes."""

import asyncio


async def test_a_debounced_wait_returns_the_final_state(board_server):
    goal = await board_server.create_queued_goal()
    revision = (await board_server.owner.goal(goal)).revision
    await board_server.assign(goal)

    wait_task = asyncio.create_task(board_server.owner._fetch_goal(goal, after=revision, linger=2))
    await board_server.owner.cancel(goal)

    assert (await wait_task).state == "cancelled"
