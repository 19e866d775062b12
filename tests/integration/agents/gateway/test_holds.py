"""A hold is never less than a request can cost, and seldom much more."""

import base64
import zlib

import pytest

from purrallel.gateway.metering.media import count_excess_tokens
from purrallel.models.money import Spend
from tests.support.gateways import start_gateway
from tests.support.provider import Provider, SizedUsage, Usage

MESSAGES, RESPONSES = "/anthropic/v1/messages", "/openai/v1/responses"
CHAT, GEMINI = "/openai/v1/chat/completions", "/gemini/v1beta/models/m:generateContent"
PNG = base64.b64encode(bytes(368_000)).decode()


def build_request(path, parts, model="m"):
    """Build a request body with one turn for each of `parts`, which are strings or blocks."""
    if path == GEMINI:
        blocks = [{"text": part} if isinstance(part, str) else part for part in parts]
        return {"contents": [{"role": "user", "parts": [block]} for block in blocks]}
    turns = [
        {"role": "user", "content": part if isinstance(part, str) else [part]} for part in parts
    ]
    return {"model": model, "input" if path == RESPONSES else "messages": turns}


async def run_conversation(client, path, turns, model="m"):
    """Send one more of `turns` in each request until one fails. Return the count of successes."""
    for number in range(1, len(turns) + 1):
        if (await client.post(path, json=build_request(path, turns[:number], model))).is_error:
            return number - 1
    return len(turns)


@pytest.mark.parametrize(
    ("path", "image"),
    [
        (MESSAGES, {"type": "image", "source": {"type": "base64", "data": PNG}}),
        (RESPONSES, {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"}),
        (CHAT, {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}),
        (GEMINI, {"inlineData": {"mimeType": "image/png", "data": PNG}}),
    ],
    ids=["messages", "responses", "chat", "gemini"],
)
async def test_an_image_is_held_at_what_an_image_can_cost(path, image):
    with Provider(usage=SizedUsage(), counts=False) as provider:
        async with start_gateway(provider.url, micros=70_000) as client:
            assert await run_conversation(client, path, [image]) == 1


async def test_text_that_is_shaped_like_an_image_is_held_as_text():
    call = {"type": "tool_use", "input": {"type": "image", "source": {"data": PNG}}}
    with Provider(counts=False) as provider:
        async with start_gateway(provider.url, micros=70_000) as client:
            assert await run_conversation(client, MESSAGES, [call]) == 0


@pytest.mark.parametrize(
    ("pdf", "page_count"),
    [
        (b"%PDF <</Type /Pages>> <</Type /Page>> <</Type/Page>>", 2),
        (b"%PDF <</Type/ObjStm>>stream\n" + zlib.compress(b"<</Type/Page>>" * 40), 40),
        (b"%PDF encrypted", 1000),
    ],
    ids=["plain", "compressed", "unreadable"],
)
def test_a_pdf_is_bounded_by_its_pages(pdf, page_count):
    data = base64.b64encode(pdf).decode()
    block = {"type": "document", "source": {"type": "base64", "data": data}}

    assert len(data) + count_excess_tokens(block) == page_count * 10_000


@pytest.mark.parametrize("path", [MESSAGES, RESPONSES, GEMINI])
async def test_the_provider_counts_a_request_only_if_its_hold_would_stop_it(path):
    for micros, request_count in [(10**7, 1), (60_000, 2)]:
        with Provider(usage=SizedUsage()) as provider:
            async with start_gateway(provider.url, micros=micros) as client:
                assert await run_conversation(client, path, ["word " * 20_000]) == 1

        assert len(provider.requests) == request_count


@pytest.mark.parametrize("path", [MESSAGES, RESPONSES, CHAT, GEMINI])
async def test_a_cached_conversation_continues_while_the_budget_covers_a_cache_miss(path):
    with Provider(usage=SizedUsage(output=100), counts=False) as provider:
        async with start_gateway(provider.url, micros=200_000) as client:
            await run_conversation(client, path, ["word " * 1500] * 60)

    assert 110_000 < client.budget.spend.known <= 200_000
    assert "left, which does not cover a cache miss" in client.incidents.halted.reason


async def test_the_budget_holds_when_the_cache_is_lost_at_the_worst_time():
    usage = SizedUsage(output=100)

    def expire_cache(_request):
        usage.caches = client.budget.spend.known < 115_000

    with Provider(usage=usage, meanwhile=expire_cache) as provider:
        async with start_gateway(provider.url, micros=200_000) as client:
            await run_conversation(client, MESSAGES, ["word " * 1500] * 60)

    assert 160_000 < client.budget.spend.known <= 200_000


async def test_a_rewritten_conversation_is_not_matched_with_the_previous_one():
    with Provider(usage=SizedUsage(), counts=False) as provider:
        async with start_gateway(provider.url, micros=70_000) as client:
            await run_conversation(client, MESSAGES, ["short"])
            rewritten = build_request(MESSAGES, ["word " * 20_000, "short"])
            assert (await client.post(MESSAGES, json=rewritten)).status_code == 403


async def test_a_price_tier_is_chosen_by_tokens_and_not_by_bytes():
    # 400 kB is 114,000 tokens: $0.57 at the price for up to 272,000, and twice that above it.
    with Provider(usage=SizedUsage()) as provider:
        async with start_gateway(provider.url, micros=700_000) as client:
            assert await run_conversation(client, RESPONSES, ["word " * 80_000], "gpt-5.5") == 1


async def test_a_model_with_no_price_counts_at_the_ceiling_as_unknown():
    with Provider(usage=Usage(input=1000, cached=0, output=100)) as provider:
        async with start_gateway(provider.url, micros=120_000) as client:
            assert await run_conversation(client, MESSAGES, ["Hi", "Hi", "Hi"], "new-model") == 0
        async with start_gateway(provider.url, micros=10**6) as funded_client:
            await run_conversation(funded_client, MESSAGES, ["Hi"], "new-model")

    assert "purrallel price new-model --input USD" in client.incidents.halted.reason
    assert funded_client.budget.spend == Spend(at_most=1000 * 15 + 100 * 75, unknown=True)


@pytest.mark.parametrize(
    ("fields", "region", "expected_cost"),
    [({}, "global", 2000), ({}, "us", 2200), ({"inference_geo": "us"}, None, 2200)],
)
async def test_inference_in_one_region_costs_a_tenth_more(fields, region, expected_cost):
    with Provider(usage=Usage(input=1000, cached=0, output=100, region=region)) as provider:
        async with start_gateway(provider.url) as client:
            await client.post(MESSAGES, json=build_request(MESSAGES, ["Hi"]) | fields)

    assert client.budget.spend == Spend(known=expected_cost)
