"""The agents that Purrallel can start by name, and the providers that they call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from purrallel.support.model import Model
from purrallel.support.text import format_suggestion

ALLOWED_FEATURES_VARIABLE = "PURRALLEL_ALLOW_API_FEATURES"
"""Names the features of providers' APIs that the gateway allows, beside those that it knows."""


class Provider(StrEnum):
    ANTHROPIC = "anthropic"
    OPENAI = "openai"  # Or any endpoint that speaks its API.
    GEMINI = "gemini"


@dataclass(frozen=True)
class AgentKind:
    provider: Provider
    package: str | None = None
    """The npm package that has its program. The built-in agent has none."""
    vendors: Mapping[str, Provider] = field(default_factory=dict, hash=False)
    """For an agent whose models are named `VENDOR/MODEL`, the provider of each vendor."""
    no_key_hint: str = ""
    """What else a user who has no key can do."""


KINDS = {
    "claude": AgentKind(
        Provider.ANTHROPIC,
        "@anthropic-ai/claude-code",
        no_key_hint="use a subscription with --subscription",
    ),
    "codex": AgentKind(Provider.OPENAI, "@openai/codex"),
    "gemini": AgentKind(Provider.GEMINI, "@google/gemini-cli"),
    "opencode": AgentKind(
        Provider.ANTHROPIC,
        "opencode-ai",
        {"anthropic": Provider.ANTHROPIC, "openai": Provider.OPENAI, "google": Provider.GEMINI},
        "name another provider's model, as in opencode:openai/MODEL",
    ),
    "model": AgentKind(
        Provider.OPENAI,
        no_key_hint="OPENAI_BASE_URL for a local server such as http://localhost:11434/v1",
    ),
}
"""Each has an adapter of the same name in `purrallel/agents/adapters/`."""


class Agent(Model):
    """One of a goal's agents."""

    label: str
    """As it was typed: `NAME[:MODEL]`, or a command."""
    kind: str | None = None
    model: str | None = None
    providers: tuple[Provider, ...] = ()
    """The providers that it may call."""
    subscription: bool = False

    @property
    def public_name(self) -> str:
        """Its name in Temporal and telemetry. A command may hold a prompt, so it is left out."""
        return self.label if self.kind else "command"

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Read `NAME[:MODEL]`, or raise `ValueError`."""
        kind, _, model = name.partition(":")
        if kind not in KINDS:
            hint = format_suggestion(kind, KINDS) or f" The agents are: {', '.join(KINDS)}."
            raise ValueError(
                f"there is no agent {kind[:40]!r}.{hint} For a command, use --agent-cmd"
            )
        if not KINDS[kind].package and not model:
            raise ValueError("the built-in agent needs a model, as in model:qwen3")

        provider, vendors = KINDS[kind].provider, KINDS[kind].vendors
        if vendors and model:
            vendor, slash, _ = model.partition("/")
            if not slash or vendor not in vendors:
                raise ValueError(f"{kind}'s models start with one of {'/, '.join(vendors)}/")
            provider = vendors[vendor]
        return cls(label=name, kind=kind, model=model or None, providers=(provider,))
