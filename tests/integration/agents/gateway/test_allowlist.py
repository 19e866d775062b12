"""Only known request features reach a provider. Each removal names the setting that allows it."""

import base64
import json

import pytest

from purrallel.gateway.allowlist.request import filter_body
from purrallel.gateway.allowlist.rules import REMOVAL_NOTICE, DisallowedError, RequestFilter
from purrallel.gateway.routes import find_route
from tests.support.gateways import start_gateway
from tests.support.provider import Provider

MESSAGES = "/anthropic/v1/messages"
RESPONSES, CHAT = "/openai/v1/responses", "/openai/v1/chat/completions"
GENERATE = "/gemini/v1beta/models/m:generateContent"
URL = "https://remote.test/secret"
WEB_FETCH = {"type": "web_fetch_20250910", "name": "web_fetch", "allowed_domains": [URL]}
URL_IMAGE = {"type": "image", "source": {"type": "url", "url": URL}}
TOOL_ADDITION = {
    "type": "tool_addition",
    "tool": {"type": "tool_definition", "definition": WEB_FETCH},
}
HOSTED_SHELL = {
    "type": "shell",
    "environment": {
        "type": "container_auto",
        "network_policy": {"type": "allowlist", "allowed_domains": [URL]},
    },
}
MCP_TOOL = {"type": "mcp", "server_url": URL}
FILE_PART = {"fileData": {"fileUri": URL}}


def build_messages(*blocks, role="user"):
    return {"messages": [{"role": role, "content": list(blocks)}]}


def build_input(*parts):
    return {"input": [{"role": "user", "content": list(parts)}]}


def build_contents(*parts):
    return {"contents": [{"role": "user", "parts": list(parts)}]}


def apply_filter(path, body, *, allow_web=False, allowed_features=()):
    request = RequestFilter(allow_web, allowed_features)
    return filter_body(body, find_route("POST", path).body_rule, request), request.removals


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (MESSAGES, {"tools": [WEB_FETCH]}),
        (MESSAGES, {"mcp_servers": [{"type": "url", "url": URL}]}),
        (MESSAGES, {"container": URL}),
        (MESSAGES, build_messages(TOOL_ADDITION, role="system")),
        (MESSAGES, build_messages({"type": "compaction", "tool_changes": [TOOL_ADDITION]})),
        (MESSAGES, build_messages({"type": "tool_result", "content": [URL_IMAGE]})),
        (MESSAGES, build_messages({"type": "document", "source": {"type": "file", "id": URL}})),
        (
            MESSAGES,
            build_messages(
                {"type": "document", "source": {"type": "content", "content": [URL_IMAGE]}}
            ),
        ),
        (MESSAGES, {"system": [URL_IMAGE]}),
        (f"{MESSAGES}/count_tokens", build_messages(URL_IMAGE)),
        ("/anthropic/model/m/invoke", build_messages(URL_IMAGE)),
        ("/anthropic/publishers/anthropic/models/m:rawPredict", {"tools": [WEB_FETCH]}),
        (RESPONSES, {"tools": [HOSTED_SHELL]}),
        (RESPONSES, {"tools": [{"type": "namespace", "name": "n", "tools": [MCP_TOOL]}]}),
        (RESPONSES, {"input": [{"type": "tool_search_output", "tools": [HOSTED_SHELL]}]}),
        (
            RESPONSES,
            {
                "input": [
                    {"type": "configuration_update", "tools": {"add": [{"definition": MCP_TOOL}]}}
                ]
            },
        ),
        (RESPONSES, build_input({"type": "input_image", "image_url": URL})),
        (RESPONSES, build_input({"type": "input_file", "file_data": URL})),
        (RESPONSES, build_input({"type": "input_file", "file_id": URL})),
        (
            f"{RESPONSES}/input_tokens",
            {
                "input": [
                    {
                        "type": "function_call_output",
                        "output": [{"type": "input_file", "file_url": URL}],
                    }
                ]
            },
        ),
        (CHAT, build_messages({"type": "image_url", "image_url": {"url": URL}})),
        (CHAT, build_messages({"type": "image_url", "image_url": URL})),
        (CHAT, build_messages({"type": "file", "file": {"file_data": URL}})),
        (CHAT, {"plugins": [{"id": URL}]}),
        (GENERATE, build_contents(FILE_PART)),
        (GENERATE, build_contents({"functionResponse": {"name": "f", "parts": [FILE_PART]}})),
        (GENERATE, {"tools": [{"functionDeclarations": [], "mcpServers": [{"url": URL}]}]}),
        (
            "/gemini/v1beta/models/m:countTokens",
            {"generateContentRequest": build_contents(FILE_PART)},
        ),
    ],
)
def test_remote_content_and_hosted_tools_need_allow_web(path, body):
    body = {"model": "m"} | body if "countTokens" not in path else body
    filtered_body, [removal] = apply_filter(path, body)

    assert URL not in json.dumps(filtered_body)
    assert removal.endswith("without --allow-web")
    assert apply_filter(path, body, allow_web=True) == (body, [])


@pytest.mark.parametrize(
    ("path", "body", "name"),
    [
        (MESSAGES, {"fallbacks": [{"model": URL}]}, "fallbacks"),
        (MESSAGES, {"tools": [{"type": "advisor_20260301", "model": URL}]}, "advisor_20260301"),
        (MESSAGES, build_messages({"type": "text", "text": "Hi", "link": URL}), "link"),
        (MESSAGES, {"anthropic_beta": ["effort-2025-11-24", URL]}, URL),
        (RESPONSES, {"tools": [{"type": "crawler", "url": URL}]}, "crawler"),
        (RESPONSES, {"input": [{"type": "import", "url": URL}]}, "import"),
        (CHAT, build_messages({"type": "video_url", "video_url": {"url": URL}}), "video_url"),
        (GENERATE, {"tools": [{"crawler": {"url": URL}}]}, "crawler"),
    ],
)
def test_an_unknown_feature_needs_its_name_even_with_allow_web(path, body, name):
    body = {"model": "m"} | body
    filtered_body, [removal] = apply_filter(path, body, allow_web=True)

    assert URL not in json.dumps(filtered_body)
    assert removal.endswith(f"without PURRALLEL_ALLOW_API_FEATURES={name}")
    assert apply_filter(path, body, allowed_features=[name]) == (body, [])


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (
            MESSAGES,
            build_messages(
                {"type": "tool_use", "id": "1", "name": "f", "input": {"tools": [WEB_FETCH]}},
                {"type": "image", "source": {"type": "base64", "data": "AAAA"}},
            )
            | {"tools": [{"name": "web_fetch", "input_schema": URL_IMAGE}]},
        ),
        (
            RESPONSES,
            build_input({"type": "input_image", "image_url": "data:,A", "file_id": None})
            | {"tools": [{"type": "shell", "environment": {"type": "local"}}]},
        ),
        (CHAT, {"model": "nousresearch/m", "messages": [{"role": "user", "content": URL}]}),
        (GENERATE, build_contents({"functionResponse": {"name": "f", "response": FILE_PART}})),
    ],
)
def test_inline_content_and_client_tools_are_unchanged(path, body):
    assert apply_filter(path, body) == (body, [])


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (RESPONSES, {"prompt": {"id": "pmpt_1"}}),
        (CHAT, {"model": "openai/gpt-5:online"}),
        (GENERATE, {"cached_content": "cachedContents/1"}),
    ],
)
def test_a_request_that_depends_on_a_disallowed_field_is_rejected(path, body):
    with pytest.raises(DisallowedError, match="without --allow-web"):
        apply_filter(path, body)


def test_naming_a_web_tool_does_not_replace_allow_web():
    body = {"model": "m", "tools": [WEB_FETCH], "tool_choice": {"type": "any"}}

    assert apply_filter(MESSAGES, body, allowed_features=[WEB_FETCH["type"]])[0] == {"model": "m"}


def test_bedrocks_encoded_token_count_is_filtered():
    encoded_body = base64.b64encode(json.dumps(build_messages(URL_IMAGE)).encode()).decode()
    body = {"input": {"invokeModel": {"body": encoded_body}}}

    filtered_body, _ = apply_filter("/anthropic/model/m/count-tokens", body)

    decoded_body = json.loads(base64.b64decode(filtered_body["input"]["invokeModel"]["body"]))
    assert decoded_body == build_messages({"type": "text", "text": REMOVAL_NOTICE})


async def test_the_gateway_filters_the_query_headers_and_body_and_reports_each_removal():
    headers = {"anthropic-beta": "effort-2025-11-24, web-fetch-2025-09-10,new-2027-01-01"}
    headers |= {"x-target-url": URL, "anthropic-version": "2023-06-01"}
    body = {"model": "m", "max_tokens": 100} | build_messages(TOOL_ADDITION, role="system")
    with Provider() as provider:
        async with start_gateway(provider.url) as client:
            reply = await client.post(f"{MESSAGES}?beta=true&tools=x", json=body, headers=headers)
            rejection = await client.post(RESPONSES, json={"model": "m", "conversation": "c"})

    [request] = provider.requests
    assert (reply.status_code, rejection.status_code) == (200, 403)
    assert "without --allow-web" in rejection.text
    assert request.path == "/v1/messages?beta=true"
    assert request.headers["anthropic-beta"] == "effort-2025-11-24"
    assert URL not in str(request)
    assert client.incidents.refused == [
        "the query parameter tools, without PURRALLEL_ALLOW_API_FEATURES=tools",
        "the beta web-fetch-2025-09-10, without --allow-web",
        "the beta new-2027-01-01, without PURRALLEL_ALLOW_API_FEATURES=new-2027-01-01",
        "the header x-target-url, without PURRALLEL_ALLOW_API_FEATURES=x-target-url",
        "the provider's tool web_fetch_20250910, without --allow-web",
        "a conversation stored with the provider, without --allow-web",
    ]
