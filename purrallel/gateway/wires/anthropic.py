"""Anthropic's Messages."""

from collections.abc import Sequence

from purrallel.gateway.wires import wire
from purrallel.gateway.wires.wire import Dialogue, Json, UsagePart, Wire, to_positive_int

_COUNTED = "model messages system tools tool_choice thinking output_config context_management"
_TOKEN_FIELDS = (
    "input_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "output_tokens",
)
_ITERATION_FIELDS = (
    *_TOKEN_FIELDS,
    "cache_creation.ephemeral_5m_input_tokens",
    "cache_creation.ephemeral_1h_input_tokens",
    "output_tokens_details.thinking_tokens",
)
# A web fetch costs only its tokens.
_USAGE_FIELDS = " ".join(
    [
        *_ITERATION_FIELDS,
        *(f"iterations.{name}" for name in (*_ITERATION_FIELDS, "type", "model")),
        "server_tool_use.web_search_requests server_tool_use.web_fetch_requests fallback_credit.*",
        "service_tier speed inference_geo",
        wire.OPENROUTER_USAGE_FIELDS,
    ]
)
_MESSAGE_ITERATIONS = ("message", "fallback_message")
_ITERATION_TYPES = (*_MESSAGE_ITERATIONS, "compaction", "advisor_message")


def _set_output_limit(body: Json, tokens: int, _url: str) -> None:
    body["max_tokens"] = tokens
    match body:
        case {"thinking": {"budget_tokens": int(budget)} as thinking} if budget >= tokens:
            thinking["budget_tokens"] = max(tokens // 2, 1024)  # It must be under `max_tokens`.


def _find_usage(events: Sequence[Json]) -> Json | None:
    usage: Json = {}
    for event in events:
        match event:
            case {"type": "message_start", "message": {"usage": dict(opening)}}:
                usage = opening
            case {"usage": dict(totals)}:  # A `message_delta`, or a reply that is not streamed.
                usage = usage | {name: value for name, value in totals.items() if value is not None}
    return {"usage": usage} if usage else None


def _split_usage(reply: Json) -> list[UsagePart]:
    """The top-level usage omits compactions, advisors, and models that declined to answer."""
    usage = reply["usage"]
    iterations = usage.get("iterations") or []
    messages = [entry for entry in iterations if entry.get("type") in _MESSAGE_ITERATIONS]
    other_parts = [
        UsagePart({"usage": entry}, entry.get("model"))
        for entry in iterations
        if entry.get("type") not in _MESSAGE_ITERATIONS
    ]
    models = {entry.get("model") for entry in messages} - {None}
    has_fallback = len(models) > 1 or any(entry["type"] == "fallback_message" for entry in messages)
    if not has_fallback and sum(map(_count_tokens, messages)) <= _count_tokens(usage):
        return [UsagePart(reply), *other_parts]

    message_parts = [
        UsagePart({"usage": entry}, entry.get("model") if has_fallback else None)
        for entry in messages
    ]
    tool_usage = dict.fromkeys(_TOKEN_FIELDS, 0) | wire.select_fields(usage, "server_tool_use")
    return [UsagePart({"usage": tool_usage}), *message_parts, *other_parts]


def _count_tokens(usage: Json) -> int:
    return sum(usage.get(name) or 0 for name in _TOKEN_FIELDS)


def _find_unmetered(reply: Json) -> dict[str, float]:
    iteration_types = (entry.get("type") for entry in reply["usage"].get("iterations") or [])
    unknown_types = [
        f"iterations.{name}" for name in iteration_types if name not in _ITERATION_TYPES
    ]
    return wire.find_unknown_fields(reply["usage"], _USAGE_FIELDS) | dict.fromkeys(unknown_types, 0)


def _count_passes(body: Json) -> int:
    """A compaction reads the conversation and writes a summary, before the reply is sampled."""
    return 2 if b'"type":"compact_' in wire.encode(body.get("context_management")) else 1


def _add_text(messages: list[Json], index: int, text: str) -> None:
    # Tool results have to come first in their turn, so this goes last in it.
    turn = next(
        (message for message in reversed(messages[:index]) if message.get("role") == "user"), {}
    )
    if isinstance(content := turn.get("content"), str):
        content = [{"type": "text", "text": content}]
    if isinstance(content, list):
        turn["content"] = [*content, {"type": "text", "text": text}]


MESSAGES = Wire(
    vendor="anthropic",
    flavor="default",
    output_limit=lambda body: to_positive_int(body.get("max_tokens")),
    limit_output=_set_output_limit,
    find_usage=_find_usage,
    split_usage=_split_usage,
    find_unmetered=_find_unmetered,
    is_finished=lambda events: any(isinstance(event.get("usage"), dict) for event in events),
    dialogue=Dialogue("messages", lambda item: item.get("role") == "assistant", _add_text),
    count_passes=_count_passes,
    count_request=lambda path, body: (f"{path}/count_tokens", wire.select_fields(body, _COUNTED)),
    max_price_options={"inference_geo": "us"},
)
