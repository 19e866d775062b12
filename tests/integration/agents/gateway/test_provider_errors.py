"""A provider error has the same effect and cost as an HTTP status and as a stream event."""

import pytest

from purrallel.gateway.provider_errors import ErrorKind, ProviderError
from purrallel.models.money import Spend
from tests.support.gateways import start_gateway
from tests.support.provider import ErrorReply, Provider, errors

CALLS = {
    "messages": ("anthropic", "/anthropic/v1/messages"),
    "responses": ("openai", "/openai/v1/responses"),
    "chat": ("openai", "/openai/v1/chat/completions"),
    "gemini": ("gemini", "/gemini/v1beta/models/m:streamGenerateContent?alt=sse"),
}
BODY = {"model": "m", "stream": True}
STATUS_AND_STREAM = pytest.mark.parametrize(
    "streamed", [False, True], ids=["by status", "in a stream"]
)


async def call_with_error(wire, error, call_count=1):
    """Send `call_count` requests. The provider fails the first with `error`."""
    name, path = CALLS[wire]
    with Provider(fault=lambda request: error if request.number == 1 else None) as provider:
        async with start_gateway(provider.url) as client:
            client.replies = [await client.post(path, json=BODY) for _ in range(call_count)]
    client.upstream, client.sent = client.models[name].upstream, len(provider.requests)
    return client


@STATUS_AND_STREAM
@pytest.mark.parametrize(
    ("wire", "error", "reason"),
    [
        ("messages", errors.ANTHROPIC_SPEND_LIMIT, "anthropic has no quota left"),
        ("responses", errors.OPENAI_NO_QUOTA, "openai has no quota left"),
        ("responses", errors.OPENAI_TOO_LARGE, "fewer tokens a minute than one request needs"),
        ("chat", errors.OPENAI_NO_QUOTA, "Check OPENAI_API_KEY"),
        ("gemini", errors.GEMINI_NO_QUOTA, "no quota for the model"),
        ("gemini", errors.GEMINI_DAILY, "no quota left for today"),
        ("gemini", errors.GEMINI_BAD_KEY, "gemini refused the key"),
    ],
)
async def test_a_permanent_error_stops_the_attempt_and_does_not_pause_the_provider(
    wire, error, reason, streamed
):
    client = await call_with_error(
        wire, errors.to_stream_error(error, 0) if streamed else error, call_count=2
    )

    assert reason in client.incidents.halted.reason
    assert (client.sent, client.replies[1].status_code) == (1, 403)
    assert (client.upstream.is_paused, client.budget.spend) == (False, Spend())


@STATUS_AND_STREAM
@pytest.mark.parametrize(
    ("wire", "error", "is_transient"),
    [
        ("messages", errors.ANTHROPIC_OVERLOADED, True),
        ("responses", errors.OPENAI_OVERLOADED, True),
        ("gemini", errors.GEMINI_OVERLOADED, True),
        ("messages", errors.ANTHROPIC_TOO_LONG, False),
        ("responses", errors.OPENAI_TOO_LONG, False),
    ],
)
async def test_any_other_error_reaches_the_agent_and_is_free(wire, error, is_transient, streamed):
    client = await call_with_error(wire, errors.to_stream_error(error, 0) if streamed else error)

    assert error.message in client.replies[0].text
    assert (bool(client.incidents.provider_error), client.incidents.halted) == (is_transient, None)
    assert client.budget.spend == Spend()


@STATUS_AND_STREAM
@pytest.mark.parametrize(
    ("wire", "error"),
    [
        ("responses", errors.build_openai_rate_limit(0.3)),
        ("gemini", errors.build_gemini_rate_limit(0.3)),
    ],
)
async def test_a_rate_limit_pauses_for_its_retry_delay(wire, error, streamed):
    client = await call_with_error(
        wire, errors.to_stream_error(error, 0) if streamed else error, 1 + streamed
    )

    assert (client.sent, client.replies[-1].status_code) == (2, 200)
    assert client.upstream.paused_seconds == pytest.approx(0.3, abs=0.1)
    assert (client.incidents.provider_error, client.budget.spend.unknown) == (None, False)


async def test_a_rate_limit_over_the_maximum_wait_is_a_permanent_error():
    client = await call_with_error("messages", errors.build_anthropic_rate_limit(20 * 3600))

    assert "waits for 12h at most" in client.incidents.halted.reason
    assert not client.upstream.is_paused


@pytest.mark.parametrize(
    ("wire", "event_count", "spend"),
    [
        ("messages", 1, Spend(known=1200 + 30 + 10)),
        ("messages", 5, Spend(known=1200 + 30 + 10, at_most=20, unknown=True)),
        ("responses", 1, Spend()),
        ("responses", 7, Spend(at_most=20, unknown=True)),
        ("chat", 3, Spend(at_most=20, unknown=True)),
    ],
)
async def test_a_stream_that_fails_costs_what_it_reported_or_streamed(wire, event_count, spend):
    client = await call_with_error(
        wire, errors.to_stream_error(ErrorReply(500, "It broke."), event_count)
    )

    assert client.budget.spend == spend


def test_an_error_that_only_resembles_a_permanent_one_is_not_permanent():
    assert ProviderError(400, "Unexpected field. limit: 0").kind is ErrorKind.REQUEST
    assert ProviderError(413, "Request too large").kind is ErrorKind.REQUEST
    assert ProviderError(429, "limit: 0.5").kind is ErrorKind.TRANSIENT
