"""The gateway by itself, on its real socket, with a scripted provider and a scripted resolver."""

import asyncio
import json
import threading
import time
from email.utils import formatdate

import pytest

from purrallel.gateway.budget import Budget
from purrallel.gateway.hosts import is_public
from purrallel.gateway.rate_limits import parse_retry_delay
from purrallel.models.hosts import HostRule
from purrallel.models.money import Allowance
from tests.support import provider as scripted
from tests.support.gateways import start_gateway
from tests.support.servers.model_calls import KEY, serve_raw_http

REPLY_COST = 1200 + 30 + 800
MESSAGES, BODY = "/anthropic/v1/messages", {"model": "m", "max_tokens": 5000, "messages": []}
START_EVENT = (
    b'data: {"type":"message_start","message":{"usage":{"input_tokens":9,"output_tokens":1}}}\n\n'
)
END_EVENT = b'data: {"type":"message_delta","usage":{"output_tokens":7}}\n\n'


def build_wire_cases(stream):
    """For each format, return a path, a body with a web tool, and the output limit's field."""
    action = "streamGenerateContent?alt=sse&key=inside" if stream else "generateContent"
    base_body = {"model": "m", "stream": stream}
    codex_style = [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]
    return [
        (MESSAGES, base_body | BODY | {"tools": [{"type": "web_search_20250305"}]}, "max_tokens"),
        ("/openai/v1/responses", base_body | {"input": codex_style}, "max_output_tokens"),
        (
            "/openai/v1/chat/completions",
            base_body | {"messages": [], "web_search_options": {}},
            "max_tokens",
        ),
        (
            f"/gemini/v1beta/models/m:{action}",
            {"contents": [], "tools": [{"google_search": {}}]},
            "maxOutputTokens",
        ),
    ]


@pytest.mark.parametrize(
    ("path", "body", "limit"), [*build_wire_cases(False), *build_wire_cases(True)]
)
async def test_each_format_is_authenticated_limited_filtered_and_metered(path, body, limit):
    with scripted.Provider() as provider:
        async with start_gateway(provider.url, micros=30_000) as client:
            agent_headers = {"x-api-key": "inside", "authorization": "Bearer inside"}
            assert (await client.post(path, json=body, headers=agent_headers)).status_code == 200

    [request] = provider.requests
    assert KEY in str(request.headers)
    assert "inside" not in str(request.headers) + request.path
    assert "search" not in str(request.body)
    assert 2000 < (request.body | request.body.get("generationConfig", {}))[limit] < 2800
    assert client.budget.spend.model_dump() == {"known": REPLY_COST, "at_most": 0, "unknown": False}
    assert len(client.incidents.refused) == 1


async def test_the_scope_can_allow_the_providers_web_tools():
    path, body, _ = build_wire_cases(False)[0]
    with scripted.Provider() as provider:
        async with start_gateway(provider.url, web=True) as client:
            await client.post(path, json=body)

    assert provider.requests[0].body == body


async def test_a_stream_is_forwarded_unbuffered_and_metered_after_the_agent_disconnects():
    received = threading.Event()

    def send_reply(handler):
        handler.reply(200, START_EVENT, Content_Type="text/event-stream")
        if received.wait(20):
            handler.wfile.write(END_EVENT)

    with serve_raw_http(send_reply) as provider:
        async with start_gateway(provider.url) as client:
            async with client.stream("POST", MESSAGES, json=BODY) as reply:
                assert await anext(reply.aiter_raw()) == START_EVENT
            received.set()

    assert client.budget.spend.model_dump() == {"known": 9 + 70, "at_most": 0, "unknown": False}


@pytest.mark.parametrize(
    "reply",
    [START_EVENT, b"data: {\xff usage\n\n", START_EVENT + END_EVENT.replace(b"7", b"-7"), None],
    ids=["cut", "malformed", "negative", "no answer"],
)
async def test_a_reply_with_no_usage_is_unknown_and_keeps_its_hold(reply):
    def send_reply(handler):
        return reply and handler.reply(200, reply, Content_Type="text/event-stream")

    with serve_raw_http(send_reply) as provider:
        async with start_gateway(provider.url, micros=60_000) as client:
            statuses = [(await client.post(MESSAGES, json=BODY)).status_code for _ in range(2)]

    assert statuses == [200 if reply else 502, 403]
    assert (client.budget.spend.known, client.budget.spend.unknown) == (0, True)
    assert client.budget.spend.at_most > 50_000


@pytest.mark.parametrize(
    ("raw", "status"),
    [
        (
            b"POST /anthropic/v1/messages HTTP/1.1\r\nHost: g\r\nContent-Length: 99999999\r\n\r\n",
            413,
        ),
        (b"POST /anthropic/v1/messages HTTP/1.1\r\nHost: g\r\nContent-Length: 1\r\n\r\n{", 400),
        (b"POST /anthropic/v1/messages HTTP/1.1\r\nHost: g\r\nContent-Length: 2\r\n\r\n{}", 400),
        (b"POST /anthropic/v1/messages/batches HTTP/1.1\r\nHost: g\r\n\r\n", 404),
        (b"GET /openai/v1/models/../files HTTP/1.1\r\nHost: g\r\n\r\n", 404),
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
    ],
)
async def test_a_bad_request_gets_a_clear_error_and_reaches_no_provider(raw, status):
    with scripted.Provider() as provider:
        async with start_gateway(provider.url) as client:
            response = await send(client, raw)

    assert response.startswith(b"HTTP/1.1 %d" % status)
    assert b"Purrallel: " in response
    assert provider.requests == []


async def send(client, raw):
    reader, writer = await asyncio.open_unix_connection(client.socket)
    writer.write(raw)
    writer.write_eof()
    try:
        return await reader.read()
    finally:
        writer.close()


@pytest.mark.parametrize("tunnel", [True, False], ids=["CONNECT", "plain"])
@pytest.mark.parametrize(
    ("host", "is_reached", "is_resolved"),
    [
        ("Registry.corp.test", True, True),
        ("a.wild.test", False, True),
        ("other.test", False, False),
    ],
)
async def test_only_an_exact_name_may_have_a_private_address(tunnel, host, is_reached, is_resolved):
    lookups = []

    async def resolve_host(name):
        lookups.append(name)
        return ["127.0.0.1"]

    with serve_raw_http(lambda handler: handler.reply(200, b"hello")) as server:
        authority = f"{host}:{server.server_port}"
        raw = f"GET http://{authority}/ HTTP/1.1\r\nHost: {authority}\r\n\r\n"
        if tunnel:
            raw = f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\nGET / HTTP/1.0\r\n\r\n"
        async with start_gateway(
            hosts=["registry.corp.test", "*.wild.test"], resolver=resolve_host
        ) as client:
            response = await send(client, raw.encode())

    assert (response.endswith(b"hello"), bool(server.seen)) == (is_reached, is_reached)
    assert (bool(lookups), bool(client.incidents.refused)) == (is_resolved, not is_reached)


async def test_a_request_waits_for_a_large_hold_and_not_for_a_small_one():
    other_holds = [900, 50]

    async def reserve(_spend, retained, requested):
        held = other_holds[0]
        granted = min(requested, 1000 - held - retained)
        return Allowance(granted=granted, limit="the budget", left=0, held_elsewhere=held)

    hold_task = asyncio.create_task(
        Budget(reserve, lambda: None, print).acquire_hold(minimum=10, maximum=5000)
    )
    await asyncio.sleep(0)
    assert not hold_task.done()

    other_holds.pop(0)
    assert await asyncio.wait_for(hold_task, 20) == 950


def test_a_private_address_is_private_however_it_is_written():
    private = ["10.0.0.1", "100.64.0.1", "169.254.0.9", "::1", "::ffff:10.0.0.1", "64:ff9b::a00:1"]

    assert [address for address in [*private, "2002:a00:1::", "1.2.3.4"] if is_public(address)] == [
        "1.2.3.4"
    ]


def test_a_wildcard_matches_whole_labels_and_a_port_only_itself():
    rule = HostRule.parse("*.example.com:443")
    endpoints = [("a.b.example.com", 443), ("badexample.com", 443), ("a.example.com", 80)]

    assert [rule.matches(*endpoint) for endpoint in endpoints] == [True, False, False]


def test_a_reset_time_is_read_in_each_providers_form():
    reset_time = time.time() + 90
    forms = [
        ({"retry-after": formatdate(reset_time, usegmt=True)}, ""),
        ({"x-ratelimit-reset-tokens": "1m30s"}, ""),
        ({"anthropic-ratelimit-unified-reset": str(int(reset_time))}, ""),
        ({}, json.dumps({"error": {"details": [{"retryDelay": "90s"}]}})),
        ({}, "Please try again in 1m30s."),
    ]

    assert [parse_retry_delay(*form) for form in forms] == pytest.approx([90] * 5, abs=10)
    assert parse_retry_delay({"retry-after": "soon"}, "") is None
