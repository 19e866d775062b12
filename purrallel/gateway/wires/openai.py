"""OpenAI's Responses, and its Chat Completions, which many other servers speak too."""

from collections.abc import Sequence

from purrallel.gateway.wires import wire
from purrallel.gateway.wires.wire import Dialogue, Json, UsagePart, Wire, to_positive_int

_CHAT_LIMITS = ("max_completion_tokens", "max_tokens")
_FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_COUNTED = (
    "model input instructions tools tool_choice parallel_tool_calls reasoning text truncation "
    "conversation previous_response_id"
)
_RESPONSES_USAGE_FIELDS = (
    "input_tokens output_tokens total_tokens output_tokens_details.reasoning_tokens "
    "input_tokens_details.cached_tokens input_tokens_details.cache_write_tokens "
    "input_tokens_details.cache_write_tokens_details.ttl_30m_tokens "
    f"tool_usage.web_search.num_requests {wire.OPENROUTER_USAGE_FIELDS}"
)
# Each of the details is a part of `prompt_tokens` or `completion_tokens`. So are DeepSeek's cache
# counts, and Groq adds timings.
_CHAT_USAGE_FIELDS = (
    "prompt_tokens completion_tokens total_tokens prompt_tokens_details.*_tokens "
    "completion_tokens_details.*_tokens prompt_cache_hit_tokens prompt_cache_miss_tokens "
    f"queue_time prompt_time completion_time total_time {wire.OPENROUTER_USAGE_FIELDS}"
)
# These have a fee of their own, which `usage` does not include.
_BILLED_CALLS = ("code_interpreter_call", "file_search_call", "image_generation_call")


def _split_responses_usage(reply: Json) -> list[UsagePart]:
    match reply:
        case {"tool_usage": {"web_search": {"num_requests": int(search_count)}}}:
            pass
        case _:
            search_count = [item.get("type") for item in reply.get("output") or []].count(
                "web_search_call"
            )
    return [UsagePart(reply, web_search_count=search_count)]


def _find_responses_unmetered(reply: Json) -> dict[str, float]:
    billed_calls = [
        item["type"]
        for item in reply.get("output") or []
        if item.get("type") in _BILLED_CALLS or (item.get("environment") or {}).get("container_id")
    ]
    usage = reply["usage"] | wire.select_fields(reply, "tool_usage")
    return wire.find_unknown_fields(usage, _RESPONSES_USAGE_FIELDS) | dict.fromkeys(billed_calls, 0)


def _find_responses_usage(events: Sequence[Json]) -> Json | None:
    for event in reversed(events):
        reply = event.get("response") if event.get("type") in _FINAL_EVENTS else event
        if isinstance(reply, dict) and reply.get("usage"):
            return reply
    return None


def _find_chat_usage(events: Sequence[Json]) -> Json | None:
    return next((event for event in reversed(events) if event.get("usage")), None)


def _is_chat_finished(events: Sequence[Json]) -> bool:
    # Some servers count as they go, so usage is final only once the choices are.
    choices = (_find_chat_usage(events) or {}).get("choices") or []
    unfinished = any("delta" in choice and not choice.get("finish_reason") for choice in choices)
    finished = any(c.get("finish_reason") for e in events for c in e.get("choices") or [])
    return finished or not unfinished


def _set_chat_limit(body: Json, tokens: int, url: str) -> None:
    # OpenAI's newer models refuse `max_tokens`, and many other servers know nothing else.
    named = [name for name in _CHAT_LIMITS if name in body]
    if not url.startswith("https://api.openai.com") and not named:
        named = ["max_tokens"]
    body.update(dict.fromkeys(named or ["max_completion_tokens"], tokens))


def _request_usage(body: Json) -> None:
    if body.get("stream"):
        wire.ensure_object(body, "stream_options")["include_usage"] = True


def _is_output(item: Json) -> bool:
    kind = str(item.get("type"))
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def _add_input(items: list[Json], index: int, text: str) -> None:
    content = [{"type": "input_text", "text": text}]
    items.insert(index, {"type": "message", "role": "user", "content": content})


def _add_chat(messages: list[Json], index: int, text: str) -> None:
    match messages[index - 1]:
        case {"role": "user", "content": str(content)} as turn:  # Some servers refuse two in a row.
            turn["content"] = f"{content}\n\n{text}"
        case _:
            messages.insert(index, {"role": "user", "content": text})


RESPONSES = Wire(
    vendor="openai",
    flavor="responses",
    output_limit=lambda body: to_positive_int(body.get("max_output_tokens")),
    limit_output=lambda body, tokens, _url: body.update(max_output_tokens=tokens),
    find_usage=_find_responses_usage,
    split_usage=_split_responses_usage,
    find_unmetered=_find_responses_unmetered,
    is_finished=lambda _events: True,  # Only the last event has usage.
    dialogue=Dialogue("input", _is_output, _add_input),
    count_passes=lambda body: 2 if body.get("context_management") else 1,
    count_request=lambda _path, body: (
        "/responses/input_tokens",
        wire.select_fields(body, _COUNTED),
    ),
)

CHAT = Wire(
    vendor="openai",
    flavor="chat",
    output_limit=lambda body: (
        max(to_positive_int(body.get(name)) or 0 for name in _CHAT_LIMITS) or None
    ),
    limit_output=_set_chat_limit,
    find_usage=_find_chat_usage,
    split_usage=lambda reply: [UsagePart(reply)],
    find_unmetered=lambda reply: wire.find_unknown_fields(reply["usage"], _CHAT_USAGE_FIELDS),
    is_finished=_is_chat_finished,
    dialogue=Dialogue("messages", lambda item: item.get("role") == "assistant", _add_chat),
    prepare=_request_usage,
    get_reply_count=lambda body: body.get("n"),
)
