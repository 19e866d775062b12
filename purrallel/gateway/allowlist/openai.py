"""OpenAI's Responses and Chat Completions APIs, with compatible servers' common extensions."""

import re

from purrallel.gateway.allowlist.rules import (
    REMOTE_FILE,
    REMOTE_URL,
    REMOVAL_NOTICE,
    Fields,
    ListOf,
    RequestFilter,
    Required,
    Rule,
    Variants,
    allow_data,
    require_data_url,
    require_inline_data,
    require_web,
)

# These models search the web with no tool in the request. An OpenRouter preset can add one.
_WEB_MODEL = re.compile(
    r"-search-(preview|api)|deep-research|:online|@preset/|^(perplexity/|sonar\b|groq/compound)"
)
_COMMON_FIELDS = (
    "stream stream_options temperature top_p top_logprobs parallel_tool_calls metadata user store "
    "safety_identifier service_tier moderation prompt_cache_key prompt_cache_options "
    "prompt_cache_retention provider"
)


def check_model(model: object, request: RequestFilter) -> object:
    if _WEB_MODEL.search(str(model).lower()):
        request.require_web(f"the model {model}, which can search the web")
    return model


def _build_part(data_fields: str, /, **field_rules: Rule) -> Fields:
    return Fields(f"type cache_control prompt_cache_breakpoint {data_fields}", **field_rules)


def _build_item(data_fields: str, /, **field_rules: Rule) -> Fields:
    codex_fields = "provenance incomplete internal_chat_message_metadata_passthrough"
    common_fields = "type id call_id status caller name namespace"
    return Fields(f"{common_fields} {codex_fields} {data_fields}", **field_rules)


_FILE_RULES: dict[str, Rule] = {
    "file_data": Required(require_inline_data),
    "file_id": Required(REMOTE_FILE),
    "file_url": Required(REMOTE_URL),
    "image_url": Required(require_data_url),
    "audio_url": Required(require_data_url),
}
_PART = Variants(
    "the content block",
    {
        "input_text output_text text summary_text reasoning_text": _build_part(
            "text annotations logprobs"
        ),
        "refusal encrypted_content": _build_part("refusal encrypted_content"),
        "input_image input_file input_audio computer_screenshot": _build_part(
            "detail filename format", **_FILE_RULES
        ),
    },
)
_CONTENT = Required(ListOf(_PART, {"type": "input_text", "text": REMOVAL_NOTICE}))
_SHELL_ENVIRONMENT = Required(
    Variants(
        "the provider's shell environment",
        {"local": Fields("type", skills=Fields("name description path"))},
        web_types="container_auto container_reference",
    )
)
_WEB_TOOL_TYPES = "web_search web_search_preview mcp code_interpreter file_search"
_TOOL_FIELDS = "type name description allowed_callers defer_loading"
# The client runs these, except for tool search and the clock, which read nothing outside.
_TOOL_RULES: dict[str, Rule] = {
    "function custom": Fields(f"{_TOOL_FIELDS} parameters strict output_schema format async"),
    "local_shell apply_patch clock": Fields(_TOOL_FIELDS),
    "tool_search": Fields(f"{_TOOL_FIELDS} parameters execution"),
    "computer computer_use_preview": Fields("type display_height display_width environment"),
    "shell": Fields(_TOOL_FIELDS, environment=_SHELL_ENVIRONMENT),
}
_NAMESPACE = Fields(
    _TOOL_FIELDS, tools=Variants("the provider's tool", _TOOL_RULES, web_types=_WEB_TOOL_TYPES)
)
_TOOL = Variants(
    "the provider's tool", _TOOL_RULES | {"namespace": _NAMESPACE}, web_types=_WEB_TOOL_TYPES
)
_TOOL_REFERENCE = Variants(
    "the provider's tool",
    dict.fromkeys([*_TOOL_RULES, "namespace"], Fields("type name namespace function custom")),
    web_types=_WEB_TOOL_TYPES,
)
_TOOL_CHOICE = Variants(
    "the provider's tool",
    dict.fromkeys(_TOOL_RULES, _TOOL_REFERENCE)
    | {"allowed_tools": Fields("type mode allowed_tools", tools=_TOOL_REFERENCE)},
    web_types=_WEB_TOOL_TYPES,
)
_TOOL_UPDATE = Fields(definition=Required(_TOOL), reference=Required(_TOOL_REFERENCE))
_REASONING = Fields("effort summary generate_summary context mode max_tokens enabled exclude")
_ITEM = Variants(
    "the input item",
    {
        "message agent_message": _build_item("role phase author recipient", content=_CONTENT),
        "reasoning": _build_item("encrypted_content", summary=_PART, content=_PART),
        "function_call custom_tool_call tool_search_call": _build_item(
            "arguments encrypted_function_args input execution async"
        ),
        "function_call_output custom_tool_call_output computer_call_output": _build_item(
            "acknowledged_safety_checks", output=_CONTENT
        ),
        "local_shell_call shell_call apply_patch_call computer_call clock_call": _build_item(
            "action actions operation pending_safety_checks", environment=_SHELL_ENVIRONMENT
        ),
        "local_shell_call_output shell_call_output apply_patch_call_output clock_call_output": (
            _build_item("output max_output_length")
        ),
        "additional_tools tool_search_output": _build_item("role execution", tools=_TOOL),
        "configuration_update": _build_item(
            "text",
            reasoning=_REASONING,
            tools=Fields(add=_TOOL_UPDATE, replace=_TOOL_UPDATE, remove=allow_data),
        ),
        "compaction context_compaction compaction_trigger": _build_item("encrypted_content"),
        "item_reference current_time_reminder": _build_item("current_time"),
    },
    web_types="web_search_call file_search_call code_interpreter_call mcp_call mcp_list_tools "
    "mcp_approval_request mcp_approval_response",
    default_type="message",
)
_OPENROUTER_PLUGINS = require_web("the request field plugins")

RESPONSES = Fields(
    f"{_COMMON_FIELDS} max_output_tokens max_tool_calls include text truncation personality image "
    "previous_response_id client_metadata",
    model=Required(check_model),
    instructions=_ITEM,
    input=_ITEM,
    tools=_TOOL,
    tool_choice=_TOOL_CHOICE,
    reasoning=_REASONING,
    context_management=Variants(
        "the context edit", {"compaction": Fields("type compact_threshold")}
    ),
    plugins=_OPENROUTER_PLUGINS,
    # Either can hold hosted tools and files that the gateway cannot see.
    prompt=Required(require_web("a prompt stored with the provider")),
    conversation=Required(require_web("a conversation stored with the provider")),
)


def _filter_chat_image(image: object, request: RequestFilter) -> object:
    rule = Fields("detail", url=Required(require_data_url))
    return (rule if isinstance(image, dict) else require_data_url)(image, request)


_CHAT_PART = Variants(
    "the content block",
    {
        "text refusal": _build_part("text refusal"),
        "image_url": _build_part("", image_url=Required(_filter_chat_image)),
        "input_audio": _build_part(
            "", input_audio=Required(Fields("format", data=Required(require_inline_data)))
        ),
        "file": _build_part("", file=Required(Fields("filename", **_FILE_RULES))),
    },
)

CHAT = Fields(
    f"{_COMMON_FIELDS} max_tokens max_completion_tokens n stop seed frequency_penalty logprobs "
    "presence_penalty logit_bias response_format reasoning_effort verbosity modalities audio "
    "prediction functions function_call top_k min_p repetition_penalty repeat_penalty thinking "
    "enable_thinking chat_template_kwargs cache_prompt usage",
    model=Required(check_model),
    messages=Fields(
        "role name refusal annotations audio tool_calls tool_call_id function_call cache_control "
        "reasoning reasoning_content reasoning_details extra_content",
        content=Required(ListOf(_CHAT_PART, {"type": "text", "text": REMOVAL_NOTICE})),
    ),
    tools=Variants(
        "the provider's tool",
        {"function custom": Fields("type function custom cache_control")},
        web_types=_WEB_TOOL_TYPES,
    ),
    tool_choice=_TOOL_CHOICE,
    reasoning=_REASONING,
    plugins=_OPENROUTER_PLUGINS,
    web_search_options=require_web("the provider's tool web_search_options"),
)
