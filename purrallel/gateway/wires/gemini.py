"""Gemini's generateContent."""

from collections.abc import Sequence

from purrallel.gateway.wires import wire
from purrallel.gateway.wires.wire import (
    Dialogue,
    Json,
    UsagePart,
    Wire,
    ensure_object,
    to_positive_int,
)

_USAGE_FIELDS = (
    "promptTokenCount cachedContentTokenCount candidatesTokenCount thoughtsTokenCount "
    "toolUsePromptTokenCount totalTokenCount promptTokensDetails.* cacheTokensDetails.* "
    "candidatesTokensDetails.* toolUsePromptTokensDetails.* trafficType serviceTier"
)


def _get_settings(body: Json) -> Json:
    return ensure_object(body, "generationConfig")


def _split_usage(reply: Json) -> list[UsagePart]:
    groundings = (entry.get("groundingMetadata") or {} for entry in reply.get("candidates") or [])
    search_count = sum(len(grounding.get("webSearchQueries") or []) for grounding in groundings)
    return [UsagePart(reply, web_search_count=search_count)]


def _find_usage(events: Sequence[Json]) -> Json | None:
    # Every chunk has the usage so far.
    return next((event for event in reversed(events) if event.get("usageMetadata")), None)


def _is_finished(events: Sequence[Json]) -> bool:
    return any(
        event.get("promptFeedback")
        or any(c.get("finishReason") for c in event.get("candidates", []))
        for event in events
    )


def _build_count_request(path: str, body: Json) -> tuple[str, Json]:
    address = path.rpartition(":")[0]
    model = f"models/{address.rpartition('/')[2]}"
    return f"{address}:countTokens", {"generateContentRequest": body | {"model": model}}


def _add_text(contents: list[Json], index: int, text: str) -> None:
    if isinstance(parts := contents[index - 1].get("parts"), list):
        parts.append({"text": text})


GENERATE = Wire(
    vendor="google",
    flavor="default",
    output_limit=lambda body: to_positive_int(_get_settings(body).get("maxOutputTokens")),
    limit_output=lambda body, tokens, _url: _get_settings(body).update(maxOutputTokens=tokens),
    find_usage=_find_usage,
    split_usage=_split_usage,
    find_unmetered=lambda reply: wire.find_unknown_fields(reply["usageMetadata"], _USAGE_FIELDS),
    is_finished=_is_finished,
    dialogue=Dialogue("contents", lambda item: item.get("role") == "model", _add_text),
    get_reply_count=lambda body: _get_settings(body).get("candidateCount"),
    count_request=_build_count_request,
)
