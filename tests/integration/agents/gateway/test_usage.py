"""Usage outside the top-level token counts is metered, or makes the cost unknown."""

import json
from dataclasses import replace

import pytest

from tests.support.gateways import start_gateway
from tests.support.provider import Provider
from tests.support.servers.model_calls import serve_raw_http

MESSAGES, RESPONSES = "/anthropic/v1/messages", "/openai/v1/responses"
GENERATE = "/gemini/v1beta/models/{model}:generateContent"
# The model "m" costs 1 micro-dollar for a token of input and 10 for one of output.
TOKENS, TOKENS_COST = {"input_tokens": 1000, "output_tokens": 100}, 2000
MESSAGE = {"type": "message", **TOKENS}
COMPACTION = {"type": "compaction", "input_tokens": 180_000, "output_tokens": 3500}
SONNET, SONNET_COST = "claude-sonnet-4-5", 1000 * 3 + 100 * 15
GEMINI_TOKENS = {"promptTokenCount": 1000, "candidatesTokenCount": 100}
GEMINI_CANDIDATE = {"finishReason": "STOP"}


async def measure_spend(path, reply, *, model="m", allowed_features=()):
    """Return the gateway's `Spend` after `reply`, which is a document or a list of events."""

    def send_reply(handler):
        if isinstance(reply, dict):
            return handler.reply(200, json.dumps(reply).encode())
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in reply)
        return handler.reply(200, stream.encode(), Content_Type="text/event-stream")

    with serve_raw_http(send_reply) as provider:
        async with start_gateway(provider.url, web=True) as client:
            for name, models in client.models.items():
                client.models[name] = replace(models, allowed_features=allowed_features)
            await client.post(path.format(model=model), json={"model": model})
    return client.budget.spend


@pytest.mark.parametrize(
    ("iterations", "expected_cost"),
    [
        ([MESSAGE], TOKENS_COST),
        ([COMPACTION, MESSAGE], 215_000 + TOKENS_COST),
        ([COMPACTION], 215_000 + TOKENS_COST),
        ([MESSAGE, MESSAGE], 2 * TOKENS_COST),
        ([MESSAGE | {"model": "m"}, MESSAGE | {"model": SONNET}], TOKENS_COST + SONNET_COST),
        (
            [MESSAGE, MESSAGE | {"type": "advisor_message", "model": SONNET}],
            TOKENS_COST + SONNET_COST,
        ),
        (
            [MESSAGE, MESSAGE | {"type": "fallback_message", "model": SONNET}],
            TOKENS_COST + SONNET_COST,
        ),
    ],
)
async def test_each_iteration_is_metered_once_at_its_models_price(iterations, expected_cost):
    events = [
        {"type": "message_start", "message": {"usage": TOKENS | {"output_tokens": 1}}},
        {"type": "message_delta", "usage": {"output_tokens": 100, "iterations": iterations}},
    ]

    spend = await measure_spend(MESSAGES, events)

    assert (spend.known, spend.unknown) == (expected_cost, False)


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        (MESSAGES, {"usage": TOKENS | {"server_tool_use": {"browser_requests": 2}}}),
        (MESSAGES, {"usage": TOKENS | {"iterations": [MESSAGE | {"video_seconds": 3}]}}),
        (MESSAGES, {"usage": TOKENS | {"server_tool_use": {"web_search_requests": 2}}}),
        (RESPONSES, {"usage": TOKENS, "tool_usage": {"image_gen": {"output_tokens": 9}}}),
        (RESPONSES, {"usage": TOKENS, "output": [{"type": "code_interpreter_call"}]}),
        (
            "/openai/v1/chat/completions",
            {"usage": {"prompt_tokens": 1000, "completion_tokens": 100, "num_sources_used": 4}},
        ),
        (
            GENERATE,
            {
                "usageMetadata": GEMINI_TOKENS | {"videoSeconds": 3},
                "candidates": [GEMINI_CANDIDATE],
            },
        ),
    ],
)
async def test_usage_with_no_price_makes_the_cost_unknown(path, reply):
    spend = await measure_spend(path, reply)

    assert (spend.known, spend.unknown) == (TOKENS_COST, True)
    assert spend.at_most > 1_000_000


async def test_unknown_tokens_count_as_output_even_beyond_the_hold():
    spend = await measure_spend(MESSAGES, {"usage": TOKENS | {"planning_tokens": 900_000}})

    assert (spend.at_most, spend.unknown) == (9_000_000, True)


async def test_an_unknown_field_that_is_empty_or_declared_free_costs_nothing():
    usage = TOKENS | {"planning_tokens": 0, "details": None, "timing": {"total_ms": 12}}

    spend = await measure_spend(MESSAGES, {"usage": usage}, allowed_features=["timing.total_ms"])

    assert (spend.known, spend.unknown) == (TOKENS_COST, False)


@pytest.mark.parametrize(
    ("path", "model", "reply", "searches"),
    [
        (
            RESPONSES,
            "gpt-5",
            {"usage": TOKENS},
            {"tool_usage": {"web_search": {"num_requests": 1}}},
        ),
        (RESPONSES, "gpt-5", {"usage": TOKENS}, {"output": [{"type": "web_search_call"}]}),
        (
            GENERATE,
            "gemini-3.8-flash",
            {"usageMetadata": GEMINI_TOKENS, "candidates": [GEMINI_CANDIDATE]},
            {"candidates": [GEMINI_CANDIDATE | {"groundingMetadata": {"webSearchQueries": ["q"]}}]},
        ),
    ],
)
async def test_a_web_search_is_metered(path, model, reply, searches):
    spend_without_search = await measure_spend(path, reply, model=model)
    spend = await measure_spend(path, reply | searches, model=model)

    assert spend.known - spend_without_search.known >= 10_000
    assert not spend.unknown


@pytest.mark.parametrize(
    ("fields", "expected_status"),
    [
        ({}, 200),
        ({"context_management": {"edits": [{"type": "compact_20260112"}]}}, 403),
        ({"thread": {"type": "continue", "previous_message_id": "msg_1"}}, 403),
    ],
)
async def test_the_hold_covers_a_compaction_and_a_stored_history(fields, expected_status):
    body = {"model": "m", "max_tokens": 1000, "messages": []} | fields
    with Provider(counts=False) as provider:
        async with start_gateway(provider.url, micros=20_000) as client:
            reply = await client.post(MESSAGES, json=body)

    assert reply.status_code == expected_status
