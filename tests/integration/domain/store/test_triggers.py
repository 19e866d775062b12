"""Triggered goals open once each, within limits, and for a schedule only when it is due."""

import asyncio

import pytest

from purrallel import commands
from purrallel.models.goals.triggers import Trigger, TriggerLimits
from purrallel.models.ids import derive_project_id
from purrallel.models.money import Spend, Traffic
from purrallel.models.states import Role, Step
from tests.support import samples
from tests.support.board import raises_refused

PROJECT, SOURCE = derive_project_id("/code/bills"), "forge.test/ann/bills"
NEWER_BASE = samples.make_spec().base.model_copy(update={"commit": "c" * 40})


async def submit_issue(core, number, max_concurrent=9, daily=None, **terms):
    command = commands.SubmitGoal(
        terms=samples.make_spec(**terms),
        trigger=Trigger(source=SOURCE, subject=f"issue {number}"),
        pace=TriggerLimits(at_once=max_concurrent, daily_budget=daily),
    )
    return (await core.execute(command)).goal


async def gather_codes(*calls):
    results = await asyncio.gather(*calls, return_exceptions=True)
    return sorted(getattr(result, "code", "opened") for result in results)


async def test_an_issue_gets_one_goal_across_accounts_and_clones(board_server):
    member = await board_server.client(Role.MEMBER, "member")
    submitters = [
        (board_server.owner, "/code/bills"),
        (member, "/code/bills"),
        (member, "/code/clone"),
    ]

    codes = await gather_codes(*(submit_issue(core, 1, checkout=path) for core, path in submitters))

    assert codes == ["conflict", "conflict", "opened"]
    assert len((await board_server.owner.get_watch_state(PROJECT, SOURCE)).triggered) == 1


async def test_concurrent_watchers_respect_the_goal_limit(board_server):
    codes = await gather_codes(
        *(submit_issue(board_server.owner, number, max_concurrent=2) for number in range(4))
    )

    assert codes == ["no_slot", "no_slot", "opened", "opened"]


async def test_the_daily_budget_counts_spent_and_reserved_money(board_server):
    budget_fields = {"daily": 10, "budget": 6, "providers": ("openai",)}
    first = await submit_issue(board_server.owner, 1, **budget_fields)
    with raises_refused("not_yet"):
        await submit_issue(board_server.owner, 2, **budget_fields)

    grant = await board_server.take_lease(first, Step.BASELINE)
    await board_server.validator.execute(
        commands.RecordBaseline(grant=grant, baseline=samples.BASELINE)
    )
    traffic = Traffic(spends={"openai": Spend(known=3_000_000, at_most=2_000_000)})
    grant = await board_server.assign(first)
    await board_server.proposer.execute(
        commands.FailAttempt(grant=grant, reason="no", final=True, traffic=traffic)
    )
    with raises_refused("not_yet") as error:
        await submit_issue(board_server.owner, 2, **budget_fields)
    assert "$5.00 of the daily budget of $10.00" in str(error.value)

    await board_server.sql("UPDATE goals SET ended_at = ended_at - interval '25 hours'")
    assert await submit_issue(board_server.owner, 2, **budget_fields)


@pytest.fixture
async def weekly_schedule(board_server):
    """Return the id of a member's schedule, and a function that runs it and returns the new
    goal."""
    member = await board_server.client(Role.MEMBER, "member")
    schedule_fields = {"file": "upgrade.toml", "when": "weekly", "branch": "main"}
    for objective in ("an earlier wording", "upgrade"):
        terms = samples.make_spec(objective=objective)
        await member.execute(commands.SaveSchedule(terms=terms, **schedule_fields))
    (schedule,) = await member.schedules()

    async def run(*, a_week_later=True):
        if a_week_later:
            await board_server.sql("UPDATE schedules SET next_at = now()")
        command = commands.RunSchedule(schedule=schedule.id, base=NEWER_BASE)
        return (await board_server.promoter.execute(command)).goal

    return schedule.id, run


async def test_a_schedule_opens_one_goal_each_time_and_none_while_the_last_is_open(
    board_server, weekly_schedule
):
    name, run = weekly_schedule
    await board_server.sql("UPDATE schedules SET next_at = now() - interval '30 days'")
    assert await gather_codes(*(run(a_week_later=False) for _ in range(3))) == [
        *["not_due"] * 2,
        "opened",
    ]
    (first,) = await board_server.owner.goals()
    assert (first.objective, first.base, first.submitted_by) == (
        "upgrade",
        NEWER_BASE.commit,
        "member",
    )
    assert first.trigger.source == f"the schedule {name}"

    await board_server.owner.cancel(first.goal)
    revised = commands.ReviseGoal(goal=first.goal, comment="Again.")
    revision = (await board_server.owner.execute(revised)).goal
    assert await run() is None
    assert (await board_server.owner.schedules())[0].skipped == f"{revision} was still open."

    await board_server.owner.cancel(revision)
    assert await run() == (await board_server.owner.schedules())[0].last_goal != first.goal


async def test_a_schedule_opens_nothing_when_paused_removed_or_out_of_authority(
    board_server, weekly_schedule
):
    name, run = weekly_schedule
    outsider = await board_server.client(
        Role.MEMBER, "outsider", await add_other_project(board_server)
    )
    with raises_refused("not_found"):
        await outsider.execute(commands.RemoveSchedule(schedule=name))

    await board_server.owner.execute(commands.PauseSchedule(schedule=name))
    with raises_refused("not_due"):
        await run()
    await board_server.owner.execute(commands.PauseSchedule(schedule=name, paused=False))
    await board_server.owner.execute(commands.SetRole(account="member", role=None))
    assert await run() is None
    assert "which member lacks" in (await board_server.owner.schedules())[0].skipped

    await board_server.owner.execute(commands.RemoveSchedule(schedule=name))
    with raises_refused("not_found"):
        await run()
    assert await board_server.owner.goals() == []


async def add_other_project(board_server):
    await board_server.owner.execute(commands.AddProject(checkout="/code/other"))
    return derive_project_id("/code/other")
