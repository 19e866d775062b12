"""The authority of a Chief, and of an agent that has been replaced."""

import asyncio

from purrallel import Refused, commands
from purrallel.models.tokens import hash_token
from tests.support.board import raises_refused

TASKS = [{"id": name, "objective": "Do it."} for name in "abc"]


async def start_agent(board_server, goal, number=1):
    grant = await board_server.assign(goal, number, token=hash_token(token := f"{goal}.{number}"))
    return grant, await board_server.connect_with_token(token)


async def test_a_plan_that_races_a_revocation_is_admitted_before_it_or_not_at_all(board_server):
    async def run_after(delay, request):
        await asyncio.sleep(delay)
        return await request

    outcomes = set()
    for offset in (-0.3, -0.01, -0.002, 0, 0.002, 0.01, 0.3):
        goal = await board_server.create_queued_goal(chief={}, checkout=f"/code/{offset}")
        _, chief = await start_agent(board_server, goal)
        plan, revocation = await asyncio.gather(
            run_after(max(-offset, 0), chief.execute(commands.ProposePlan(goal=goal, tasks=TASKS))),
            run_after(
                max(offset, 0), board_server.owner.execute(commands.RevokeMandate(goal=goal))
            ),
            return_exceptions=True,
        )
        view = await board_server.owner.goal(goal)
        outcome = (view.state, sum(task.kind == "part" for task in view.tasks))
        outcomes.add(outcome)
        if isinstance(plan, Refused):
            assert outcome == ("blocked", 0)
        else:
            assert (outcome, plan.revision < revocation.revision) == (("running", 3), True)
    assert len(outcomes) == 2


async def test_only_the_chief_plans_and_only_while_its_mandate_lasts(board_server):
    goal = await board_server.create_queued_goal()
    _, worker = await start_agent(board_server, goal)
    with raises_refused("forbidden"):
        await worker.execute(commands.ProposePlan(goal=goal, tasks=TASKS))

    goal = await board_server.create_queued_goal(chief={}, agents=2)
    _, chief = await start_agent(board_server, goal)
    with raises_refused("forbidden"):
        await chief.execute(commands.GrantMandate(goal=goal, mandate={"max_tasks": 50}))
    with raises_refused("bad_plan"):
        await chief.execute(commands.ProposePlan(goal=goal, tasks=[TASKS[0] | {"agent": "sh"}]))
    await board_server.owner.execute(commands.GrantMandate(goal=goal, mandate={"expires": 1e-6}))
    with raises_refused("no_mandate"):
        await chief.execute(commands.ProposePlan(goal=goal, tasks=TASKS))


async def test_a_handoff_transfers_no_lease_token_or_reservation(board_server):
    goal = await board_server.create_queued_goal(attempts=1, fallback_cmds=["other"])
    old, agent = await start_agent(board_server, goal)
    await board_server.owner.execute(commands.HandOff(goal=goal, attempt=f"{goal}.1"))

    with raises_refused("unauthenticated"):
        await agent.task()
    with raises_refused("not_yet"):
        await board_server.assign(goal, 2)
    await board_server.proposer.execute(commands.Release(goal=goal, attempt=f"{goal}.1", nonce="n"))
    assert (await board_server.assign(goal, 2)).fence == old.fence + 1
    with raises_refused("stale_lease"):
        await board_server.proposer.execute(commands.Renew(grant=old))
    view = await board_server.owner.goal(goal)
    assert [(view.agents[a.agent], a.holds_slot) for a in view.attempts] == [
        ("true", False),
        ("other", True),
    ]
