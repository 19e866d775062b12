"""Filtering a request's query, headers and body."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode

from purrallel.gateway.allowlist.anthropic import filter_betas
from purrallel.gateway.allowlist.rules import DisallowedError, RequestFilter, Rule
from purrallel.gateway.wires.wire import Json

_QUERY_PARAMETERS = re.compile(
    r"beta|alt|api-version|client_version|limit|(after|before)_id|page(Size|Token)"
)
# These describe the client or its session.
_HEADERS = re.compile(
    r"accept(-language)?|user-agent|sec-fetch-mode|(http-)?referer|x-title|x-app|originator"
    r"|anthropic-(version|dangerous-direct-browser-access)|openai-beta|idempotency-key"
    r"|(x-)?(session|thread|request|client-request)[-_]id|x-session-affinity|x-parent-session-id"
    r"|trace(parent|state)|x-goog-api-client|x-server-timeout"
    r"|x-(stainless|claude-code|codex|opencode|openai-(internal-codex|subagent))(-.*)?"
)
# The gateway sets the connection's headers and the credential itself, so dropping the client's is
# not reported.
_REPLACED_HEADERS = re.compile(
    r"host|connection|keep-alive|te|upgrade|expect|cookie|proxy-.*|transfer-encoding|content-.*"
    r"|accept-encoding|authorization|.*api-key|x-http-method.*|openai-(organization|project)"
    r"|x-amz-.*|x-goog-user-project"
)


def filter_query(query: str, request: RequestFilter) -> str:
    parameters = [
        (name, value)
        for name, value in parse_qsl(query)
        if name != "key" and _is_allowed("the query parameter", name, _QUERY_PARAMETERS, request)
    ]
    return urlencode(parameters)


def filter_headers(headers: Mapping[str, str], request: RequestFilter) -> dict[str, str]:
    allowed_headers = {}
    for name, value in headers.items():
        if name == "anthropic-beta":
            if betas := filter_betas(value, request):
                allowed_headers[name] = ",".join(betas)
        elif not _REPLACED_HEADERS.fullmatch(name) and _is_allowed(
            "the header", name, _HEADERS, request
        ):
            allowed_headers[name] = value
    return allowed_headers


def filter_body(body: Json, rule: Rule, request: RequestFilter) -> Json:
    """Return the allowed part of `body`, or raise `DisallowedError` for a `Required` field."""
    allowed_body: Json = rule(body, request)
    # Providers reject an empty `tools`, and a `tool_choice` that no remaining tool satisfies.
    tools, original_tools = allowed_body.get("tools", []), body.get("tools")
    if isinstance(original_tools, list) and len(tools) < len(original_tools):
        if not tools:
            del allowed_body["tools"]
        if not tools or isinstance(allowed_body.get("tool_choice"), dict):
            allowed_body.pop("tool_choice", None)
    return allowed_body


def _is_allowed(category: str, name: str, pattern: re.Pattern[str], request: RequestFilter) -> bool:
    try:
        if not pattern.fullmatch(name):
            request.require_feature(category, name)
    except DisallowedError as error:
        request.removals.append(str(error))
        return False
    return True
