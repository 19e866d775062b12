"""Only the stack's own user, and owners who are signed in to its console, reach its Temporal."""

import os
import stat
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx2
import psutil
import pytest

from purrallel.host.home import Home
from purrallel.workers.temporal import connect
from tests.support.cli import Cli

WORKFLOWS = "api/v1/namespaces/default/workflows"


@pytest.fixture(scope="module")
def ui_url(stack):
    return stack("status", "--json").expect(0).json["services"]["temporal"]["url"]


@pytest.fixture
async def workflow(stack):
    client = await connect(Home.resolve())
    handle = await client.start_workflow("any", id=uuid.uuid4().hex, task_queue="unpolled")
    yield handle
    await handle.terminate()


@contextmanager
def sign_in(cli, ui_url):
    with httpx2.Client(base_url=ui_url, trust_env=False, timeout=60) as client:
        client.get(cli("ui", "--json").expect(0).json["url"])
        yield client


def get_origin(url):
    return url.removesuffix(httpx2.URL(url).path)


async def is_cancel_requested(workflow):
    events = (await workflow.fetch_history()).events
    return any(e.HasField("workflow_execution_cancel_requested_event_attributes") for e in events)


def test_temporal_has_no_port_on_the_host_and_its_sockets_are_private(stack):
    pid = stack.pid("temporal")

    assert psutil.Process(pid).name() == "temporal"
    assert Path(f"/proc/{pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()
    assert pid not in {connection.pid for connection in psutil.net_connections("inet")}
    directory = stack.home / "sockets"
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (directory, *directory.iterdir())]
    assert modes == [0o700, 0o600, 0o600]


async def test_a_browser_that_is_not_signed_in_is_told_how_to(ui_url, workflow):
    with httpx2.Client(base_url=ui_url, trust_env=False, timeout=60) as client:
        responses = [
            client.get(ui_url),
            client.get(WORKFLOWS),
            client.post(
                f"{WORKFLOWS}/{workflow.id}/cancel", json={}, headers={"Origin": get_origin(ui_url)}
            ),
        ]

    assert [response.status_code for response in responses] == [401] * 3
    assert "purrallel ui" in responses[0].text
    assert not await is_cancel_requested(workflow)


@pytest.mark.parametrize("grant", [("viewer",), ("member",), ("owner", "--repo", ".")])
async def test_only_an_owner_of_the_whole_engagement_is_admitted(cli, ui_url, workflow, grant):
    account = f"guest-{os.urandom(4).hex()}"
    cli("access", "grant", account, *grant).expect(0)
    token = cli("access", "token", account).expect(0).out.strip()

    with sign_in(Cli(cli.cwd, PURRALLEL_TOKEN=token), ui_url) as client:
        origin = get_origin(ui_url)
        board_page = client.get(f"{origin}/console/")
        responses = [
            client.get(WORKFLOWS),
            client.post(f"{WORKFLOWS}/{workflow.id}/cancel", json={}, headers={"Origin": origin}),
        ]

    assert board_page.status_code == 200
    assert "/console/temporal" not in board_page.text
    assert [response.status_code for response in responses] == [403, 403]
    assert not await is_cancel_requested(workflow)


async def test_an_owners_requests_count_only_from_the_consoles_origin(stack, ui_url, workflow):
    cancel_path = f"{WORKFLOWS}/{workflow.id}/cancel"
    with sign_in(stack, ui_url) as client:
        refused = [
            client.post(cancel_path, json={}),
            client.post(cancel_path, json={}, headers={"Origin": "http://127.0.0.1:1"}),
            client.get(WORKFLOWS, headers={"Host": "elsewhere.test"}),
            client.get(WORKFLOWS, headers={"Sec-Fetch-Site": "same-site"}),
            client.get("render?content=text", headers={"Sec-Fetch-Site": "cross-site"}),
        ]
        assert [response.status_code for response in refused] == [403] * 5
        assert client.get(f"x/%2e%2e/{WORKFLOWS}").status_code == 404
        assert not await is_cancel_requested(workflow)

        page = client.get(ui_url, headers={"Sec-Fetch-Site": "cross-site"})  # A link to the UI.
        assert page.status_code == 200
        assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
        assert "Set-Cookie" not in page.headers
        client.post(cancel_path, json={}, headers={"Origin": get_origin(ui_url)}).raise_for_status()

    assert await is_cancel_requested(workflow)


def test_without_a_network_namespace_the_stack_does_not_start(isolated_stack):
    cli = Cli(isolated_stack.cwd, **isolated_stack.variables, PURRALLEL_BWRAP="/bin/false")

    error = cli("up").expect(4).err

    assert "user namespaces" in error
    assert "PURRALLEL_ISOLATE_TEMPORAL=false" in error


@pytest.mark.slow
def test_isolation_can_be_turned_off_where_bubblewrap_cannot_run(isolated_stack):
    variables = {"PURRALLEL_BWRAP": "/bin/false", "PURRALLEL_ISOLATE_TEMPORAL": "false"}
    cli = Cli(isolated_stack.cwd, **isolated_stack.variables, **variables)

    services = cli("up", "--json").expect(0).json["services"]

    with sign_in(cli, services["temporal"]["url"]) as client:
        assert client.get(WORKFLOWS).status_code == 200
