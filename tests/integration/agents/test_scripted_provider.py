"""The parts of the scripted provider that no real agent's run exercises."""

import json

import httpx2
import pytest

from tests.support.provider import Provider, Usage

USAGE = Usage(input=100, cached=10, output=7, reasoning=2)


@pytest.fixture(scope="module")
def post():
    with (
        Provider(usage=USAGE) as provider,
        httpx2.Client(base_url=provider.url, trust_env=False) as client,
    ):
        yield lambda path, **body: client.post(path, json={"model": "m", **body})


@pytest.mark.parametrize(
    ("path", "usage_key", "field", "tokens"),
    [
        ("/v1/messages?beta=true", "usage", "input_tokens", 100),
        ("/v1/messages/count_tokens", None, "input_tokens", 110),
        ("/v1/responses", "usage", "input_tokens", 110),
        ("/v1/chat/completions", "usage", "prompt_tokens", 110),
        ("/v1beta/models/m:generateContent", "usageMetadata", "promptTokenCount", 110),
        ("/v1beta/models/m:countTokens", None, "totalTokens", 110),
    ],
)
def test_a_plain_reply_counts_tokens_as_its_vendor_does(post, path, usage_key, field, tokens):
    reply = post(path).json()

    assert (reply[usage_key] if usage_key else reply)[field] == tokens


def test_a_chat_stream_has_usage_only_when_asked(post):
    without_usage = post("/v1/chat/completions", stream=True)
    with_usage = post("/v1/chat/completions", stream=True, stream_options={"include_usage": True})

    *_, last, done = with_usage.text.removesuffix("\n\n").split("\n\n")
    assert json.loads(last.removeprefix("data: "))["usage"]["completion_tokens"] == 7
    assert done == "data: [DONE]"
    assert "usage" not in without_usage.text
