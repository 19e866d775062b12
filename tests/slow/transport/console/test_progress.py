"""The runs of checks that are under way."""

from playwright.async_api import expect

from purrallel import commands
from purrallel.models.results.evidence import RunProgress
from purrallel.models.states import Step
from tests.support.programs.browser import visit


async def test_a_goals_page_follows_a_run_though_the_goal_does_not_change(board_server, chromium):
    goal = await board_server.create_goal_in_review()
    grant = await board_server.take_lease(goal, Step.VALIDATE, f"{goal}.1")
    page = await visit(chromium, await board_server.owner.create_console_link(f"goals/{goal}"))

    run = RunProgress(run="regression run", check="<b>make", done=1, total=2, seconds_left=5)
    await board_server.validator.execute(commands.Renew(grant=grant, progress=(run,)))

    await expect(page.locator("#attempts")).to_contain_text("(<b>make): 1 of 2 tests, about 5s")
