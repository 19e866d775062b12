"""`purrallel-tool`, as a script uses it and as the official MCP client does."""

import json
import subprocess

import pytest
from mcp import Client, StdioServerParameters

from tests.integration.sandbox.inside.programs import build_command
from tests.integration.sandbox.inside.relay import TASK, TOOLS, serve_relay


@pytest.fixture
def gateway():
    with serve_relay() as server:
        yield server


def run_tool(gateway, *arguments, stdin="", **variables):
    return subprocess.run(
        build_command("tool.py", *arguments),
        input=stdin,
        env={"PURRALLEL_GATEWAY": gateway.url, **variables},
        capture_output=True,
        text=True,
        timeout=10,
    )


def test_with_no_name_it_lists_the_tools(gateway):
    assert json.loads(run_tool(gateway).stdout) == {"tools": TOOLS}


def test_a_call_passes_its_arguments_and_prints_the_result(gateway):
    assert json.loads(run_tool(gateway, "read_task").stdout) == TASK
    assert run_tool(gateway, "give_up", stdin='{"reason": "naïve"}').returncode == 0
    assert gateway.calls == [("read_task", {}), ("give_up", {"reason": "naïve"})]


def test_the_proxy_is_bypassed(gateway):
    with serve_relay() as proxy:
        result = run_tool(gateway, "read_task", http_proxy=proxy.url, HTTP_PROXY=proxy.url)

    assert (result.returncode, proxy.external_requests) == (0, [])


@pytest.mark.parametrize(
    ("name", "stdin", "expected_error"),
    [("give_up", "{", "not JSON"), ("give_up", "[]", "JSON object"), ("fly", "", "no tool named")],
)
def test_an_invalid_call_prints_its_error(gateway, name, stdin, expected_error):
    result = run_tool(gateway, name, stdin=stdin)

    assert (result.returncode, result.stdout, gateway.calls) == (1, "", [])
    assert expected_error in result.stderr


def test_an_unreachable_gateway_leaves_the_outcome_unknown():
    with serve_relay() as stopped_gateway:
        pass

    result = run_tool(stopped_gateway, "read_task")

    assert result.returncode == 1
    assert "the outcome is unknown" in result.stderr


async def test_the_official_client_lists_and_calls_the_tools(gateway):
    program, *arguments = build_command("tool.py", "--mcp")
    variables = {"PURRALLEL_GATEWAY": gateway.url}

    async with Client(
        StdioServerParameters(command=program, args=arguments, env=variables)
    ) as client:
        tools = (await client.list_tools()).tools
        task = await client.call_tool("read_task")
        error = await client.call_tool("fly", {})

    assert [(t.name, t.input_schema) for t in tools] == [
        (expected["name"], expected["input_schema"]) for expected in TOOLS
    ]
    assert (task.is_error, json.loads(task.content[0].text)) == (False, TASK)
    assert (error.is_error, error.content[0].text) == (True, "There is no tool named fly.")


def test_the_mcp_server_survives_invalid_messages(gateway):
    lines = ["{", "[]", '{"id": 1, "method": "fly"}', '{"id": 2, "method": "tools/call"}']
    lines += ['{"method": "notifications/initialized"}', '{"id": 3, "method": "ping"}']

    *errors, pong = map(
        json.loads, run_tool(gateway, "--mcp", stdin="\n".join(lines)).stdout.split("\n")[:-1]
    )

    assert [error["error"]["code"] for error in errors] == [-32700, -32600, -32601, -32602]
    assert pong == {"jsonrpc": "2.0", "id": 3, "result": {}}
