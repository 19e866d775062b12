"""Send one smallest request for each agent through a real gateway, for `doctor --live`."""

import asyncio
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import httpx2

from purrallel.gateway.budget import Budget
from purrallel.gateway.canaries import Canaries
from purrallel.gateway.hosts import Proxy
from purrallel.gateway.incidents import Incidents
from purrallel.gateway.metering.accountant import Accountant
from purrallel.gateway.models import ModelProxy
from purrallel.gateway.provider_errors import ProviderError
from purrallel.gateway.rate_limits import RateLimits
from purrallel.gateway.routes import PREFIXES
from purrallel.gateway.sender import Sender
from purrallel.gateway.server import SOCKET, URL, Gateway
from purrallel.gateway.upstream import Upstream
from purrallel.gateway.wires.wire import Json
from purrallel.host.network import NetworkConfig
from purrallel.models.agents import Provider
from purrallel.models.keys import Endpoint
from purrallel.models.money import MILLION, Allowance, Price, Spend
from purrallel.support.model import DisplayText, Model
from purrallel.support.redaction import redact

_TIMEOUT = 25
_MAX_OUTPUT_TOKENS = 16  # The least that OpenAI accepts.
_HELLO = [{"role": "user", "content": "Hi"}]


class LiveCall(Model):
    agent: str
    provider: Provider
    endpoint: Endpoint
    model: str | None
    """None for an agent that has no default, whose endpoint is asked for its list of models."""
    most: int
    """What it may cost, in millionths of a dollar."""


class LiveResult(Model):
    agent: str
    problem: DisplayText | None
    seconds: float
    usd: float
    cost_unknown: bool


async def probe_agents(
    calls: Sequence[LiveCall], prices: Mapping[str, Price], on_result: Callable[[LiveResult], None]
) -> None:
    for future in asyncio.as_completed([_probe_agent(call, prices) for call in calls]):
        on_result(await future)


async def _probe_agent(call: LiveCall, prices: Mapping[str, Price]) -> LiveResult:
    async def reserve(spend: Spend, retained: int, amount: int) -> Allowance:
        available = max(call.most - spend.known - spend.at_most - retained, 0)
        granted = min(amount, available)
        return Allowance(
            granted=granted, limit="the limit", left=available - granted, held_elsewhere=0
        )

    incidents = Incidents(lambda _note: None, lambda _halt: None)
    budget = Budget(reserve, lambda: None, incidents.report_crash)
    sender = Sender(call.provider, call.endpoint, NetworkConfig.from_environment())
    upstream = Upstream(sender, RateLimits(), incidents, waits=False)
    models = ModelProxy(
        upstream, Accountant(budget, sender.url, dict(prices), incidents), False, incidents
    )
    gateway = Gateway({call.provider: models}, Proxy((), incidents), {}, Canaries(), incidents)

    start_time = time.monotonic()
    with tempfile.TemporaryDirectory() as directory:
        async with gateway.serve(Path(directory, "gateway")):
            problem = await _probe(call, Path(directory, "gateway", SOCKET))
    problem = incidents.halted.reason if incidents.halted else problem
    return LiveResult(
        agent=call.agent,
        problem=problem and redact(problem, sender.secrets),
        seconds=round(time.monotonic() - start_time, 2),
        usd=(budget.spend.known + budget.spend.at_most) / MILLION,
        cost_unknown=budget.spend.unknown,
    )


async def _probe(call: LiveCall, socket: Path) -> str | None:
    path, body = _build_request(call)
    url = URL + PREFIXES[call.provider] + path
    version = {"anthropic-version": "2023-06-01"} if call.provider is Provider.ANTHROPIC else {}
    transport = httpx2.AsyncHTTPTransport(uds=str(socket), verify=False)
    try:
        async with httpx2.AsyncClient(transport=transport, timeout=_TIMEOUT) as client:
            reply = await client.request("POST" if body else "GET", url, json=body, headers=version)
    except httpx2.HTTPError:
        return f"no whole answer came within {_TIMEOUT} s. Check the address and HTTPS_PROXY."
    if not reply.is_success:
        return f"{reply.status_code}: {ProviderError(reply.status_code, reply.text).message}"
    if "json" not in reply.headers.get("content-type", ""):
        return "the answer is not JSON, so it is not a model's. Check the address and HTTPS_PROXY."
    return None


def _build_request(call: LiveCall) -> tuple[str, Json | None]:
    """Return the path and the body of the smallest request in the agent's own wire format."""
    model, cloud = call.model, call.endpoint.cloud
    chat = {"max_tokens": _MAX_OUTPUT_TOKENS, "messages": _HELLO}
    if model is None:
        return "/models", None
    if cloud and cloud.name == "bedrock":
        path = f"/model/{quote(model, safe=':')}/invoke"
        return path, chat | {"anthropic_version": "bedrock-2023-05-31"}
    if cloud and cloud.name == "vertex":
        path = f"/publishers/anthropic/models/{model}:rawPredict"
        return path, chat | {"anthropic_version": "vertex-2023-10-16"}
    if call.provider is Provider.ANTHROPIC:
        return "/v1/messages", chat | {"model": model}
    if call.provider is Provider.GEMINI:
        contents = [{"role": "user", "parts": [{"text": "Hi"}]}]
        body = {"contents": contents, "generationConfig": {"maxOutputTokens": _MAX_OUTPUT_TOKENS}}
        return f"/v1beta/models/{model}:generateContent", body
    if call.agent.startswith("model:"):
        return "/chat/completions", chat | {"model": model}
    return "/responses", {"model": model, "input": _HELLO, "max_output_tokens": _MAX_OUTPUT_TOKENS}
