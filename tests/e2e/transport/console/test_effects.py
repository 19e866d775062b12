"""Effects, as the console and the statistics show them."""

import pytest
from playwright.async_api import expect

from purrallel import commands
from purrallel.models.states import Step
from tests.support.programs.browser import visit

TOOLS = {"deploy": {"description": "Deploy it", "command": "true"}}


@pytest.mark.slow
async def test_an_effect_is_approved_and_once_unknown_it_is_settled(board_server, chromium):
    goal = await board_server.create_queued_goal(tools=TOOLS)
    proposal = commands.ProposeEffect(goal=goal, tool="deploy", arguments={})
    name = (await board_server.owner.execute(proposal)).effect
    page = await visit(chromium, await board_server.owner.create_console_link())

    await page.get_by_role("link", name="Decide").click()
    await page.get_by_role("button", name="Approve").click()
    await expect(page.locator("#head .pill")).to_have_text("under way")
    await expect(page.locator(".badge")).to_have_count(0)

    # Its executor begins, and is never heard from again.
    effect, grant = (
        await board_server.owner.effect(name),
        await board_server.take_lease(goal, Step.EFFECT, None, name),
    )
    await board_server.promoter.execute(
        commands.BeginEffect(grant=grant, effect=name, hash=effect.hash)
    )
    await board_server.expire_leases()
    await board_server.reconcile(goal)
    await page.get_by_role("link", name="Effects").click()
    await expect(page.locator(".badge")).to_have_text("1")
    await page.locator(".urgent").get_by_role("link").click()
    await page.get_by_label("Note").fill("It is <b>live</b>")
    await page.get_by_role("button", name="It happened").click()

    await expect(page.locator("#facts li").last).to_contain_text("It is <b>live</b>")
    await expect(page.locator(".badge")).to_have_count(0)
    assert (await board_server.owner.effect(name)).state == "done"
    assert (await board_server.owner.get_stats()).interventions == 3
