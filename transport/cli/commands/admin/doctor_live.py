"""`purrallel doctor --live`: one real request for each agent, and a report with no secret in it."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from genai_prices import Usage

from purrallel.agents.live_probe import LiveCall, LiveResult, probe_agents
from purrallel.credentials.providers import VARIABLES, find_agent_problem
from purrallel.host.network import NetworkConfig
from purrallel.models.agents import KINDS, Agent
from purrallel.models.errors import BadInput
from purrallel.models.keys import Endpoint, Keyring
from purrallel.models.money import MILLION, Price
from purrallel.models.prices import VENDORS, find_pricing
from purrallel.transport.cli.output.prices import DEFAULT_MODELS
from purrallel.transport.cli.output.terminal import notify, print_line

# The gateway reserves for tokens that a provider adds, far more than "Hi" costs.
_RESERVED_USAGE = Usage(input_tokens=2500, cache_write_tokens=2500, output_tokens=50)
_DEFAULT_MODELS = {kind: models.split()[0] for kind, models in DEFAULT_MODELS.items()}
_DEFAULT_MODELS |= {"gemini": "gemini-3.5-flash-lite", "opencode": "claude-sonnet-4-6"}
_BEDROCK_MODELS = {"opus": "claude-opus-5-5"}  # Where Claude Code picks an older model.


def plan_calls(
    named: Sequence[str], ready: Sequence[str], keyring: Keyring, prices: Mapping[str, Price]
) -> list[LiveCall]:
    """Plan a call for each agent that was `named`, or else for each that is `ready`."""
    try:
        agents = [Agent.from_name(name) for name in dict.fromkeys(named)]
    except ValueError as error:
        raise BadInput(f"--agent: {error}.") from None
    for agent in agents:
        if problem := find_agent_problem(agent, keyring):
            raise BadInput(f"The agent {agent.label} cannot start: {problem}.")
    default_agents = (
        Agent(label=kind, kind=kind, providers=(KINDS[kind].provider,)) for kind in ready
    )
    return [_plan_call(agent, keyring, prices) for agent in agents or default_agents]


def _plan_call(agent: Agent, keyring: Keyring, prices: Mapping[str, Price]) -> LiveCall:
    kind, model, provider = agent.kind or "", agent.model, agent.providers[0]
    endpoint = keyring.endpoints[provider]
    if model and KINDS[kind].vendors:
        model = model.partition("/")[2]
    elif kind == "claude":
        model = _resolve_claude_model(model, endpoint)
    model = model or _DEFAULT_MODELS.get(kind)
    max_cost = (
        find_pricing(model, VENDORS[provider], endpoint.url, {}, prices).compute_cost(
            _RESERVED_USAGE
        )
        if model
        else 0
    )
    return LiveCall(
        agent=agent.label, provider=provider, endpoint=endpoint, model=model, most=max_cost
    )


def _resolve_claude_model(requested: str | None, endpoint: Endpoint) -> str:
    """Return the provider's name for a model, which Claude Code may know by an alias."""
    settings = endpoint.agent_variables
    name = (requested or settings.get("ANTHROPIC_MODEL") or "opus").removesuffix("[1m]")
    model_id = next(
        (model for model in DEFAULT_MODELS["claude"].split() if f"-{name}-" in model), None
    )
    if model_id is None:
        return name
    if (cloud := endpoint.cloud) and cloud.name == "bedrock":
        area = cloud.region[:2] if cloud.region[:2] in ("us", "eu") else "global"
        model_id = f"{area}.anthropic.{_BEDROCK_MODELS.get(name, model_id)}"
    return settings.get(f"ANTHROPIC_DEFAULT_{name.upper()}_MODEL") or model_id


def run_live_calls(
    calls: Sequence[LiveCall], prices: Mapping[str, Price], *, quiet: bool
) -> dict[str, dict[str, object]]:
    """Print the maximum cost of `calls`, send them, and return each agent's report."""
    if not calls:
        notify("No agent is ready, so there is no request to send.")
        return {}
    cents = math.ceil(sum(call.most for call in calls) * 100 / MILLION)
    notify(
        f"Sending one request for each of: {', '.join(call.agent for call in calls)}. "
        f"That costs at most ${cents / 100:.2f}, and usually under a cent."
    )
    routes = {call.agent: _describe_route(call) for call in calls}
    report: dict[str, dict[str, object]] = {}

    def record_result(result: LiveResult) -> None:
        route = routes[result.agent]
        report[result.agent] = {"ok": not result.problem, **route, **result.model_dump()}
        if not quiet:
            _print_result(result, route)

    asyncio.run(probe_agents(calls, prices, record_result))
    return report


def _describe_route(call: LiveCall) -> dict[str, str | None]:
    """Describe a call by names alone: an address's path or login may be a secret."""
    endpoint = call.endpoint
    proxy = NetworkConfig.from_environment().get_proxy_for_url(endpoint.url)
    default_variable = VARIABLES[call.provider][0] if endpoint.key else None
    return {
        "model": call.model,
        "host": urlsplit(endpoint.url).hostname,
        "credential": endpoint.variable or default_variable,
        "proxy": proxy and proxy.hostname,
    }


def _print_result(result: LiveResult, route: Mapping[str, str | None]) -> None:
    via_proxy = f", through {route['proxy']}" if route["proxy"] else ""
    target = f"{route['model'] or 'the list of models'} at {route['host']}{via_proxy}"
    cost = f"{'at most ' * result.cost_unknown}${result.usd:.4f}"
    print_line(
        ("FAILS ", "bold red") if result.problem else ("ok    ", "green"),
        f"{result.agent:<9} {target}, with {route['credential'] or 'no key'}: ",
        result.problem or f"{result.seconds:.1f} s, {cost}",
    )
