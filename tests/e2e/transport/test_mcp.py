"""The MCP server, as the official client uses it."""

import os

from mcp import Client, StdioServerParameters

from tests.support.cli import PROGRAM
from tests.support.repos import CHECK, FIX, FIXED, QUICK_CHECK


async def test_an_assistant_submits_and_follows_a_goal_but_cannot_approve_it(cli, repo):
    repo.commit({"purrallel.toml": 'review = "person"'})
    server = StdioServerParameters(
        command=str(PROGRAM), args=["mcp"], env=dict(os.environ), cwd=repo.path
    )
    async with Client(server) as client:
        tools = {tool.name for tool in (await client.list_tools()).tools}
        assert tools == {
            *("submit_goal", "wait_for_goal", "list_goals", "read_diff", "read_output"),
            *("revise_goal", "cancel_goal", "check_work"),
        }

        async def call(tool, fails=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert result.is_error == fails, result.content
            return result.content[0].text if fails else result.structured_content

        repo.write({"bills.py": FIXED})
        checked = await call("check_work", checks=[QUICK_CHECK])
        assert (checked["verdict"], checked["proved_by"]) == ("validated", "base")
        assert "not a commit" in await call("check_work", True, ref="nothing")

        agent = f"echo Working; {FIX}"
        opened = await call("submit_goal", objective="fix it", agent_cmds=[agent], checks=[CHECK])
        goal = opened["goal"]
        waiting = await call("wait_for_goal", goal=goal, seconds=200)
        assert waiting["state"] == "awaiting_approval"
        assert "A person must decide" in waiting["standing"]
        assert "+++ b/bills.py" in (await call("read_diff", goal=goal))["result"]
        assert "Working" in (await call("read_output", goal=f"{goal}.1"))["result"]
        assert goal in str(await call("list_goals", limit=100))

        assert "Did you mean claude" in await call(
            "submit_goal", True, objective="x", agents=["clade"]
        )
        assert f"Did you mean {goal}" in await call("wait_for_goal", True, goal=f"{goal}x")
        assert "it is empty" in await call("revise_goal", True, goal=goal, comment=" ")
        assert (await call("cancel_goal", goal=goal))["state"] == "cancelled"
