"""A test that fails because of the sandbox stops each command with exit 4, and costs no agent."""

import os
import socket

import pytest
from mcp import Client, StdioServerParameters

from tests.support.cli import PROGRAM
from tests.support.repos import CHECK, FIX, FIXED


@pytest.fixture
def loopback_test(repo):
    """A committed test that passes in the shell, where a server listens on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"socket.create_connection({server.getsockname()})"
        repo.commit({"tests/test_api.py": f"import socket\ndef test_health():\n    {connect}\n"})
        yield


def assert_network_hint(result):
    message = result.expect(4).err.partition("Error: ")[2]
    assert "tests/test_api.py::test_health: ConnectionRefusedError" in message
    assert "The sandbox has no network" in message
    assert "services" in message
    assert "--known-failing" not in result.err + result.out


def test_run_starts_no_agent_until_the_test_is_excused(cli, loopback_test):
    result = cli.run(FIX, check=CHECK)

    assert_network_hint(result)
    assert result.json["attempts"] == []
    cli("retry", result.goal, "--known-failing", "test_health").expect(0)


def test_check_and_init_name_the_sandbox(cli, repo, loopback_test):
    repo.write({"bills.py": FIXED})

    assert_network_hint(cli("check", "--check", CHECK))
    assert_network_hint(cli("init", "--check", CHECK))


@pytest.mark.slow
async def test_mcp_names_the_sandbox(cli, repo, loopback_test):
    repo.write({"bills.py": FIXED})
    server = StdioServerParameters(
        command=str(PROGRAM), args=["mcp"], env=dict(os.environ), cwd=repo.path
    )
    async with Client(server) as client:
        checked = await client.call_tool("check_work", {"checks": [CHECK]})
        settings = {"objective": "fix it", "agent_cmds": [FIX], "checks": [CHECK]}
        goal = (await client.call_tool("submit_goal", settings)).structured_content["goal"]
        ended = await client.call_tool("wait_for_goal", {"goal": goal, "seconds": 200})

    assert checked.is_error
    assert "The sandbox has no network" in checked.content[0].text
    assert "The sandbox has no network" in ended.structured_content["reason"]
    assert "environment stopped it" in ended.structured_content["standing"]


def test_check_judges_a_change_that_supplies_what_the_base_lacked(cli, repo):
    check = "python -c 'import helpers; assert helpers.VALUE == 1'"

    repo.write({"helpers.py": "VALUE = 2"})
    cli("check", "--check", check).expect(1)
    repo.write({"helpers.py": "VALUE = 1"})
    cli("check", "--check", check).expect(0)


@pytest.mark.slow
def test_a_new_test_that_needs_a_variable_is_rejected_with_a_hint(cli, repo):
    new_test = "import os\ndef test_url():\n    assert os.environ['API_URL']\n"
    repo.write({"bills.py": FIXED, "tests/test_api.py": new_test})

    assert "--env API_URL" in cli("check", "--check", CHECK).expect(1).out


@pytest.mark.slow
def test_a_merge_onto_a_base_with_such_a_test_names_the_sandbox(cli, repo, loopback_test):
    repo.commit({"purrallel.toml": f'checks = ["{CHECK}"]'})
    repo.git("switch", "-c", "fix")
    repo.commit({"bills.py": FIXED})
    repo.git("switch", "main")

    assert_network_hint(cli("merge", "fix"))
