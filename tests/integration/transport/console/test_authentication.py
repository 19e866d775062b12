"""The console requires a session, and allows only what the user's role allows."""

import os
import re
import socket
from contextlib import asynccontextmanager

import httpx2

from purrallel import commands
from purrallel.models.ids import derive_project_id
from purrallel.models.states import Role
from purrallel.transport.console.app import PAGES
from purrallel.transport.console.peer_user import find_peer_uid
from tests.support import samples
from tests.support.board import raises_refused
from tests.support.cases import large_boards
from tests.support.programs.browser import FOREIGN_HOST, visit
from tests.support.servers.model_calls import serve_raw_http

DIFF = large_boards.build_new_file_diff("secret.py", 3)
APPROVAL = {"operation": "0" * 32, "commit": samples.make_snapshot().commit}


def iter_routes(goal):
    """Yield the method and path of each page and form, so that new ones are tested too."""
    for route in (route for page in PAGES for route in page.router.routes):
        if route.path not in ("/enter", "/leave"):
            name = f"{goal}.1" if route.path.startswith("/attempts") else goal
            yield min(route.methods), re.sub(r"{\w+}", name, route.path)


@asynccontextmanager
async def open_session(board_server, core):
    options = {"base_url": f"{board_server.url}/console", "headers": {"Origin": board_server.url}}
    async with httpx2.AsyncClient(**options, trust_env=False) as http:
        assert (await http.get(await core.create_console_link())).status_code == 303
        yield http


async def test_anonymous_users_other_origins_and_foreign_hosts_are_refused(board_server, chromium):
    goal = await large_boards.create_goal_awaiting_approval(
        board_server, DIFF, objective="a secret plan"
    )
    link = await board_server.owner.create_console_link()
    owner = await visit(chromium, link)
    assert "a secret plan" in await owner.content()
    assert await owner.evaluate("document.cookie") == ""

    anonymous = await visit(chromium, link)
    assert anonymous.first_answer.status == 401
    assert (await anonymous.goto(board_server.url)).status == 401
    assert "purrallel ui" in await anonymous.inner_text("main")
    for method, path in iter_routes(goal):
        options = {"method": method, "headers": {"Origin": board_server.url}}
        response = await anonymous.request.fetch(f"{board_server.url}/console{path}", **options)
        assert (response.status, "secret" in await response.text()) == (401, False), path

    fields = "".join(f'<input name="{key}" value="{value}">' for key, value in APPROVAL.items())
    action = f"{board_server.url}/console/goals/{goal}/approve"
    form = f'<form method="post" action="{action}">{fields}<button>Go</button></form>'.encode()
    with serve_raw_http(
        lambda handler: handler.reply(200, form, Content_Type="text/html")
    ) as other:
        # Another port is the same site, so this comes with the owner's cookie.
        await owner.goto(other.url)
        async with owner.expect_response(action) as posted:
            await owner.get_by_role("button").click()
        assert "purrallel-" in await (await posted.value).request.header_value("cookie")
        assert (await posted.value).status == 403
    assert (await board_server.owner.goal(goal)).state == "awaiting_approval"

    link = await board_server.owner.create_console_link()
    assert (await anonymous.goto(link.replace("127.0.0.1", FOREIGN_HOST))).status == 403
    assert (await anonymous.goto(link)).status == 200


async def test_a_session_has_only_its_tokens_permissions(board_server):
    own_goal = await large_boards.create_goal_awaiting_approval(board_server, DIFF)
    other_goal = await large_boards.create_goal_awaiting_approval(
        board_server, DIFF, checkout="/code/x", objective="unseen"
    )
    viewer = await board_server.client(
        Role.VIEWER, "visitor", derive_project_id(samples.make_spec().checkout)
    )
    with raises_refused("forbidden"):
        await board_server.proposer.create_console_link()

    async with open_session(board_server, viewer) as http:
        for path in ("/", "/goals", "/stats", f"/attempts/{own_goal}.1/review"):
            page = (await http.get(path)).raise_for_status().text
            assert "unseen" not in page
            assert "data-command" not in page
        for method, path in iter_routes(other_goal):
            if other_goal in path:
                assert (await http.request(method, path, data=APPROVAL)).status_code in (403, 404)
        assert (await http.get("/audit")).status_code == 403
        assert (await http.post(f"/goals/{own_goal}/approve", data=APPROVAL)).status_code == 403

        cookie = {"Authorization": f"Bearer {next(iter(http.cookies.values()))}"}
        assert (await http.get(f"{board_server.url}/v1/goals", headers=cookie)).status_code == 401
        await board_server.owner.execute(commands.RevokeTokens(of="visitor"))
        assert (await http.get("/")).status_code == 401

    async with open_session(board_server, board_server.owner) as http:
        for path in ("/goals?page=0", "/goals?state=x", "/goals?words=%00", "/stats?days=1e9"):
            assert (await http.get(path)).status_code == 400
        other = APPROVAL | {"commit": "f" * 40}
        assert (await http.post(f"/goals/{own_goal}/approve", data=other)).status_code == 409
        for _twice in range(2):
            assert (await http.post(f"/goals/{own_goal}/approve", data=APPROVAL)).status_code == 303

        saved_cookies = dict(http.cookies)
        await http.post("/leave")
        http.cookies.update(saved_cookies)
        assert (await http.get("/")).status_code == 401

        expired_link = await board_server.owner.create_console_link()
        await board_server.sql("UPDATE sessions SET expires_at = now()")
        assert (await http.get(expired_link)).status_code == 401


async def test_a_session_cookie_works_only_for_the_local_user_who_signed_in(
    board_server, monkeypatch
):
    async with open_session(board_server, board_server.owner) as http:
        assert (await http.get("/")).status_code == 200
        ((name, value),) = http.cookies.items()
        forwarded = {"X-Forwarded-For": "127.0.0.1", "Cookie": f"{name}={value}:{os.getuid()}"}
        assert (await http.get("/", headers=forwarded)).status_code == 401

        # Only root can open a socket as another user.
        monkeypatch.setattr(
            "purrallel.transport.console.session.find_peer_uid", lambda *_: os.getuid() + 1
        )
        assert (await http.get("/")).status_code == 401


def test_a_connection_has_a_user_only_while_its_client_holds_the_socket():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server_address = listener.getsockname()
        with socket.create_connection(server_address) as client:
            client_address = client.getsockname()
            assert find_peer_uid(client_address, server_address) == os.getuid()

        assert find_peer_uid(client_address, server_address) is None
        assert find_peer_uid(server_address, ("127.0.0.1", 1)) is None
