"""A goal's secrets. They are kept in a private file, never in a database or a workflow."""

import re
from typing import Literal

from pydantic import Field, JsonValue

from purrallel.models.agents import Provider
from purrallel.models.network_variables import ProxyVariable, extract_passwords
from purrallel.support.model import Model, add_field
from purrallel.support.redaction import MIN_SECRET_LENGTH
from purrallel.support.secret_patterns import SECRET_NAME


class Cloud(Model):
    """An account with Amazon Bedrock, Vertex AI or Microsoft Foundry, which serve Claude."""

    name: Literal["bedrock", "vertex", "foundry"]
    region: str
    """Empty for Foundry, whose resource determines it."""
    credential: dict[str, str] = Field(default_factory=dict, repr=False)
    """What the vendor's library signs requests or gets tokens with, if the endpoint has no key."""

    @property
    def secrets(self) -> list[str]:
        names = ("access_key", "secret_key", "token", "client_secret", "refresh_token")
        key_lines = re.findall(r"(?m)^[\w+/=]{40,}$", self.credential.get("private_key", ""))
        return [*(self.credential.get(name, "") for name in names), *key_lines]


class Endpoint(Model):
    url: str = Field(repr=False)
    key: str = Field(default="", repr=False)
    variable: str = add_field("")
    """Where the credential came from, for messages. By default, the provider's usual variable."""
    key_header: str = add_field("")
    """The header that carries `key`. By default, the provider's usual one."""
    headers: dict[str, str] = Field(default_factory=dict, repr=False, exclude_if=lambda v: not v)
    cloud: Cloud | None = add_field(None)
    agent_variables: dict[str, str] = add_field({})
    """Settings that an agent needs for this endpoint, such as its names for models. No secrets."""

    @property
    def secrets(self) -> list[str]:
        values = [self.key, *(self.cloud.secrets if self.cloud else ())]
        for name, value in self.headers.items():
            if SECRET_NAME.search(name) or re.search(r"(?=\S*\d)\S{20}", value):
                values += [value, value.rpartition(" ")[2]]
        return [secret for secret in dict.fromkeys(values) if len(secret) >= MIN_SECRET_LENGTH]


class Extras(Model):
    """What `--env` and `--copy` put into every sandbox of a goal."""

    variables: dict[str, str] = Field(default_factory=dict, repr=False)
    files: dict[str, str] = Field(default_factory=dict, repr=False)
    """The files' contents in base64, by their paths in the checkout."""
    private: tuple[str, ...] = Field(default=(), repr=False)
    """The values that could be secrets. They are redacted from a sandbox's output."""
    sources: dict[str, str] | None = Field(default=None, repr=False, exclude_if=lambda v: v is None)
    """For each of `private` that is a credential, the variable and option that supplied it."""

    @property
    def secrets(self) -> dict[str, str]:
        """`sources`. Where an earlier release stored none, all of `private` are credentials."""
        if self.sources is None:
            return dict.fromkeys(self.private, "a variable from --env or --copy")
        return self.sources


class ImportedAgentConfig(Model):
    """What `--bring` imports from the user's configuration of one agent."""

    files: dict[str, str] = Field(default_factory=dict, repr=False)
    """The files' text, by their paths in the sandbox's home."""
    servers: dict[str, dict[str, JsonValue]] = Field(default_factory=dict, repr=False)
    """MCP servers by their names, each in the agent's own format."""


class Keyring(Model):
    endpoints: dict[Provider, Endpoint] = Field(default_factory=dict)
    subscription: str = Field(default="", repr=False)
    """Claude Code's own token, where the user chose to give it one."""
    promoter: dict[str, str] = Field(default_factory=dict, repr=False)
    """The secrets for effects, by their variables' names. Only the promoter is given them."""
    extras: Extras = Extras()
    git: dict[str, str] = add_field({})
    """The variables with which the submitter's own git signs commits and filters files."""
    proxies: dict[ProxyVariable, str] = Field(
        default_factory=dict, repr=False, exclude_if=lambda v: not v
    )
    """The submitter's proxy variables. A cluster's workers use their own."""
    brought: dict[str, ImportedAgentConfig] = add_field({})
    """By the agent's name."""
    allowed_features: tuple[str, ...] = add_field(())
    """The API features that the submitter allows, beside those that the gateway knows."""
    unusable: dict[Provider, str] = Field(default_factory=dict, exclude=True)
    """Why a way of signing in that the shell has begun to set up does not work."""

    @property
    def providers(self) -> tuple[Provider, ...]:
        """The providers that the gateway can call. It never uses a subscription."""
        own_login = Provider.ANTHROPIC if self.subscription else None
        return tuple(provider for provider in self.endpoints if provider is not own_login)

    @property
    def secrets(self) -> list[str]:
        values = [
            self.subscription,
            *(s for endpoint in self.endpoints.values() for s in endpoint.secrets),
        ]
        values += [*self.promoter.values(), *extract_passwords(self.proxies.values())]
        return [
            value for value in (*values, *self.extras.secrets) if len(value) >= MIN_SECRET_LENGTH
        ]
