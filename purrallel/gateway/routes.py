"""The parts of each provider's API that an agent may use. The key opens much more than these."""

import re
from dataclasses import dataclass, replace
from urllib.parse import unquote

from purrallel.gateway.allowlist import anthropic as anthropic_rules
from purrallel.gateway.allowlist import gemini as gemini_rules
from purrallel.gateway.allowlist import openai as openai_rules
from purrallel.gateway.allowlist.rules import Rule
from purrallel.gateway.wires import anthropic, gemini, openai
from purrallel.gateway.wires.wire import Wire
from purrallel.models.agents import Provider

_GEMINI_MODEL = r"/v1(beta|alpha)?/models/(?P<model>\w[\w.-]*)"
_BEDROCK_MODEL = r"/model/(?P<model>\w([\w.:-]|%2F|%3A)*)"
# The project and the region that an agent names are dropped: the endpoint's address has the user's.
_VERTEX_LOCATION = re.compile(r"^/projects/[\w-]+/locations/[\w-]+(?=/publishers/)")
_VERTEX_MODELS = "/publishers/anthropic/models/"
_CLOUD_WIRE = replace(anthropic.MESSAGES, count_request=None, max_price_options={})
_CLOUD_MESSAGES = (anthropic_rules.MESSAGES, _CLOUD_WIRE)
# For each method and path after the endpoint's address: `Route.body_rule` and `Route.wire`.
_ROUTES: dict[Provider, dict[str, tuple[Rule | None, Wire | None]]] = {
    Provider.ANTHROPIC: {
        "POST /v1/messages": (anthropic_rules.MESSAGES, anthropic.MESSAGES),
        "POST /v1/messages/count_tokens": (anthropic_rules.MESSAGES, None),
        r"GET /v1/models(/\w[\w.-]*)?": (None, None),
        f"POST {_BEDROCK_MODEL}/invoke(-with-response-stream)?": _CLOUD_MESSAGES,
        f"POST {_BEDROCK_MODEL}/count-tokens": (anthropic_rules.BEDROCK_TOKEN_COUNT, None),
        f"POST {_VERTEX_MODELS}count-tokens:rawPredict": (anthropic_rules.MESSAGES, None),
        rf"POST {_VERTEX_MODELS}(?P<model>\w[\w.@-]*):(streamR|r)awPredict": _CLOUD_MESSAGES,
    },
    Provider.OPENAI: {
        "POST /chat/completions": (openai_rules.CHAT, openai.CHAT),
        "POST /responses(/compact)?": (openai_rules.RESPONSES, openai.RESPONSES),
        "POST /responses/input_tokens": (openai_rules.RESPONSES, None),
        r"GET /models(/\w[\w.:-]*)?": (None, None),
    },
    Provider.GEMINI: {
        f"POST {_GEMINI_MODEL}:(streamG|g)enerateContent": (gemini_rules.GENERATE, gemini.GENERATE),
        f"POST {_GEMINI_MODEL}:countTokens": (gemini_rules.TOKEN_COUNT, None),
        r"GET /v1(beta|alpha)?/models(/\w[\w.-]*)?": (None, None),
    },
}
PREFIXES = {
    Provider.ANTHROPIC: "/anthropic",
    Provider.OPENAI: "/openai/v1",
    Provider.GEMINI: "/gemini",
}
"""Where each provider's address is on the gateway."""


@dataclass(frozen=True)
class Route:
    provider: Provider
    path: str
    body_rule: Rule | None
    """What the body may have. With None, no body is sent."""
    wire: Wire | None
    """None if the call is free, and is not metered."""
    model: str | None
    """The model, if the path names one."""


def find_route(method: str, path: str) -> Route | None:
    for provider, prefix in PREFIXES.items():
        for pattern, (rule, wire) in _ROUTES[provider].items() if path.startswith(prefix) else ():
            rest = _VERTEX_LOCATION.sub("", path.removeprefix(prefix))
            if match := re.fullmatch(pattern, f"{method} {rest}", re.ASCII):
                model = match.groupdict().get("model")
                return Route(provider, rest, rule, wire, model and unquote(model))
    return None


def is_probe(method: str, path: str) -> bool:
    """Whether agents send this as they start, and do without an answer, so it is no incident."""
    return method == "HEAD" or (method, path) == ("GET", "/anthropic/inference-profiles")
