"""Anthropic's Messages API, also as Bedrock, Vertex AI and Foundry serve it."""

import base64
import json
import re

from purrallel.gateway.allowlist.rules import (
    REMOTE_FILE,
    REMOTE_URL,
    REMOVAL_NOTICE,
    DisallowedError,
    Fields,
    ListOf,
    RequestFilter,
    Required,
    Rule,
    Variants,
    require_inline_data,
    require_web,
    strip_date_suffix,
)
from purrallel.gateway.wires.wire import encode

_BETAS = (
    "advanced-tool-use cache-diagnosis claude-code claude-code-side-query compact computer-use "
    "context-1m context-hint context-management dev-full-thinking effort extended-cache-ttl "
    "fallback-credit fast-mode fine-grained-tool-streaming inline-tools interleaved-thinking "
    "message-threads mid-conversation-output-config mid-conversation-system "
    "mid-conversation-system-clear-at mid-conversation-tool-changes model-context-window-exceeded "
    "output-128k output-300k pdfs per-turn-control prompt-caching prompt-caching-scope "
    "redact-thinking resumption structured-outputs task-budgets thinking-binding-controls "
    "thinking-display-titles thinking-display-updates thinking-resumption thinking-token-count "
    "token-counting token-efficient-tools tool-examples tool-search-tool"
)
_WEB_BETAS = (
    "code-execution code-execution-web-tools files-api mcp-client mcp-servers mcp-tunnels skills "
    "web-fetch web-search web-search-results-only"
)
_PLACEHOLDER = {"type": "text", "text": REMOVAL_NOTICE}


def filter_betas(betas: object, request: RequestFilter) -> list[str]:
    names = betas if isinstance(betas, list) else re.findall(r"[^,\s]+", str(betas))
    if not request.allow_web:
        # Claude Code always sends this to Vertex AI and Foundry, so its removal is not reported.
        names = [name for name in names if strip_date_suffix(str(name)) != "web-search"]
    return ListOf(_check_beta).filter_elements(names, request)


def _check_beta(beta: object, request: RequestFilter) -> object:
    base_name = strip_date_suffix(str(beta))
    if base_name in _WEB_BETAS.split():
        request.require_web(f"the beta {beta}")
    elif base_name not in _BETAS.split():
        request.require_feature("the beta", str(beta))
    return beta


def _build_block(data_fields: str, /, **field_rules: Rule) -> Fields:
    return Fields(f"type cache_control {data_fields}", **field_rules)


_TOOL = Variants(
    "the provider's tool",
    {
        # The client runs these, except for tool search, which reads only the request's own tools.
        "custom bash text_editor memory computer computer_toolset browser_toolset wait "
        "tool_search_tool_bm25 tool_search_tool_regex": _build_block(
            "name description input_schema input_examples allowed_callers defer_loading strict "
            "eager_input_streaming max_characters max_wait_seconds configs display_height_px "
            "display_width_px display_number enable_zoom"
        )
    },
    web_types="web_search web_fetch code_execution mcp_toolset",
    default_type="custom",
)
_TOOL_CHANGE = _build_block(
    "",
    tool=Required(
        Variants(
            "the tool change",
            {
                "tool_reference": Fields("type name"),
                "tool_definition": Fields("type", definition=Required(_TOOL)),
            },
            web_types="mcp_tool_reference mcp_toolset_reference",
        )
    ),
)
_TOOL_CHANGE_RULES = {"tool_addition tool_removal": _TOOL_CHANGE}
_TEXT = _build_block("text citations")
_SOURCE_RULES: dict[str, Rule] = {
    "base64": Fields("type media_type", data=Required(require_inline_data)),
    "text": Fields("type media_type data"),
    "url": REMOTE_URL,
    "file": REMOTE_FILE,
}
_IMAGE = _build_block("transformations", source=Required(Variants("the source", _SOURCE_RULES)))
_TEXT_AND_IMAGES = ListOf(
    Variants("the content block", {"text": _TEXT, "image": _IMAGE}), _PLACEHOLDER
)
_DOCUMENT_SOURCE = Variants(
    "the source", _SOURCE_RULES | {"content": Fields("type", content=Required(_TEXT_AND_IMAGES))}
)
_INPUT_BLOCK_RULES: dict[str, Rule] = {
    "text": _TEXT,
    "image": _IMAGE,
    "document": _build_block("citations context title", source=Required(_DOCUMENT_SOURCE)),
    "search_result": _build_block("source title citations", content=_TEXT_AND_IMAGES),
    "tool_reference": _build_block("tool_name"),
    "browser_state": _build_block("tabs state_changes"),
}
_BLOCK = Variants(
    "the content block",
    {
        **_INPUT_BLOCK_RULES,
        **_TOOL_CHANGE_RULES,
        "thinking redacted_thinking": _build_block("thinking signature data"),
        "tool_use server_tool_use": _build_block("id name input caller toolset_name"),
        "tool_result": _build_block(
            "tool_use_id is_error status toolset_name",
            content=ListOf(Variants("the content block", _INPUT_BLOCK_RULES), _PLACEHOLDER),
        ),
        "tool_search_tool_result advisor_tool_result": _build_block("tool_use_id content"),
        "compaction": _build_block(
            "content encrypted_content signature",
            tool_changes=Variants("the content block", _TOOL_CHANGE_RULES),
        ),
        "fallback": _build_block("from to trigger"),
    },
    web_types="web_search_tool_result web_fetch_tool_result code_execution_tool_result "
    "bash_code_execution_tool_result text_editor_code_execution_tool_result container_upload "
    "mcp_tool_use mcp_tool_result mcp_tool_listing",
)
_CONTENT = Required(ListOf(_BLOCK, _PLACEHOLDER))
_OUTPUT_CONFIG = Fields("effort format task_budget")
_CONTEXT_EDIT = Variants(
    "the context edit",
    {
        "clear_thinking clear_tool_uses compact": Fields(
            "type keep trigger clear_at_least clear_tool_inputs exclude_tools instructions "
            "pause_after_compaction"
        )
    },
)

# `fallbacks` and the advisor tool are absent: they run other models, which no hold covers.
MESSAGES = Fields(
    "model max_tokens stream temperature top_k top_p stop_sequences metadata cache_control "
    "thinking tool_choice output_format service_tier speed inference_geo anthropic_version "
    "compaction context_hint diagnostics fallback_credit_token resumption server_timeout_minutes "
    "thread",
    messages=Fields("role clear_at", content=_CONTENT, output_config=_OUTPUT_CONFIG),
    system=_CONTENT,
    tools=_TOOL,
    output_config=_OUTPUT_CONFIG,
    context_management=Fields(edits=_CONTEXT_EDIT),
    anthropic_beta=filter_betas,
    mcp_servers=require_web("the request field mcp_servers"),
    container=require_web("the request field container"),
)


def _filter_encoded_body(encoded_body: str, request: RequestFilter) -> str:
    try:
        body = json.loads(base64.b64decode(encoded_body))
    except ValueError, TypeError, RecursionError:
        raise DisallowedError("an invokeModel.body that is not JSON in base64") from None
    return base64.b64encode(encode(MESSAGES(body, request))).decode()


BEDROCK_TOKEN_COUNT = Fields(
    input=Required(Fields(invokeModel=Required(Fields(body=Required(_filter_encoded_body)))))
)
