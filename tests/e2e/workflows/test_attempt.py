"""What is done to a workflow in Temporal can never make a second run or a second delivery."""

import pytest
from playwright.async_api import expect

from purrallel import Core
from purrallel.host.home import Home
from purrallel.workers.temporal import connect
from tests.support.cli import create_sleep_command, wait_until
from tests.support.programs.browser import launch_browser, visit
from tests.support.repos import FIX
from tests.support.temporal import reset

pytestmark = pytest.mark.usefixtures("quick_check")


@pytest.fixture
async def temporal(stack):
    return await connect(Home.resolve())


async def list_audit_commands(goal):
    async with Core.embedded() as core:
        return [event.command for event in await core.audit(goal=goal)]


async def test_d6_resetting_finished_workflows_delivers_nothing_twice(cli, repo, temporal):
    goal = cli.run(FIX).expect(0).json
    before = await list_audit_commands(goal["goal"])
    repo.git("branch", "--delete", "--force", goal["branch"])

    for suffix in ("baseline", "1", "promote"):
        await reset(temporal, workflow := f"{goal['goal']}.{suffix}")
        await temporal.get_workflow_handle(workflow).result()

    assert await list_audit_commands(goal["goal"]) == before
    promotion = await temporal.get_workflow_handle(workflow).describe()
    assert {pair.key.name: pair.value for pair in promotion.typed_search_attributes}.items() >= {
        "Project": goal["project"],
        "Goal": goal["goal"],
        "State": "delivered",
        "Risk": "R1",
    }.items()
    assert repo.list_delivery_branches() == []


@pytest.mark.parametrize("action", ["reset", "terminate"])
async def test_d6_a_running_attempt_survives_with_its_one_agent(cli, repo, temporal, action):
    sleep, count_sleepers = create_sleep_command()
    goal = cli.run(f"echo Started; timeout 3 {sleep}; {FIX}", "--detach").expect(0).goal
    wait_until(count_sleepers)

    if action == "reset":
        await reset(temporal, f"{goal}.1")
    else:
        await temporal.get_workflow_handle(f"{goal}.1").terminate()

    assert cli("wait", goal, "--json").expect(0).states == ["accepted"]
    assert cli.logs(goal).count("Started") == 1
    assert (await list_audit_commands(goal)).count("accept") == 1


@pytest.mark.slow
async def test_cancel_in_the_temporal_ui_stops_the_agent_and_the_board_says_so(cli):
    sleep, count_sleepers = create_sleep_command()
    goal = cli.run(sleep, "--detach", attempts=3).expect(0).goal
    wait_until(count_sleepers)
    ui = cli("status", "--json").expect(0).json["services"]["temporal"]["url"]

    async with launch_browser() as opened:
        console = await visit(opened, cli("ui", goal, "--json").expect(0).json["url"])
        page = await console.context.new_page()
        await page.goto(console.url)
        await page.get_by_role("link", name="Workflows").click()
        await expect(page).to_have_url(f"{ui}/namespaces/default/workflows")
        await page.goto(f"{page.url}?query=Goal='{goal}' AND Agent='command'")
        await page.get_by_role("link", name=f"{goal}.1").click()
        await page.get_by_role("button", name="Request Cancellation").click()
        await page.get_by_role("dialog").get_by_role("button", name="Confirm").click()

        await console.bring_to_front()
        await expect(console.locator("#attempts .pill")).to_have_text("cancelled")
        await expect(console.locator("#head .pill")).to_have_text("cancelled")
        wait_until(lambda: not count_sleepers())

        await console.goto(console.url.replace(f"goals/{goal}", f"attempts/{goal}.1"))
        await console.get_by_role("link", name="Temporal", exact=True).click()
        await console.get_by_text("User Metadata").click()
        details = console.frame_locator("iframe[src*='Purrallel']")
        async with console.context.expect_page() as popup:
            await details.get_by_role("link", name="Open in the Purrallel console").click()
        timeline = (await popup.value).locator("#timeline")
        await expect(timeline).to_contain_text("The attempt was cancelled")
        assert console.faults == []


@pytest.mark.slow
async def test_large_output_and_diffs_stay_out_of_the_history(cli, repo, temporal):
    loud = "yes 'a line of output' | head -c 50M; head -c 15M /dev/urandom | base64 > big.txt"
    goal = cli.run(f"{FIX}{loud}; echo The end", objective="a private objective").expect(0).json

    assert int(repo.git("cat-file", "-s", f"{goal['branch']}:big.txt")) > 20_000_000
    logs = cli.logs(goal["goal"])
    assert "of output are not kept" in logs
    assert "The end" in logs

    for suffix in ("baseline", "1", "promote"):
        history = await temporal.get_workflow_handle(f"{goal['goal']}.{suffix}").fetch_history()
        stored = b"".join(event.SerializeToString() for event in history.events)
        assert len(stored) < 10_000
        assert b"a private objective" not in stored
        assert b"a line of output" not in stored  # Which is in the agent's command, too.
