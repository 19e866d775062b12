"""The command, variables and mounts that start an agent with the gateway as its only network."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from purrallel.agents.adapter import LaunchOptions
from purrallel.agents.adapters import ADAPTERS
from purrallel.agents.project_settings import mount_filtered_settings
from purrallel.credentials.providers import AZURE_KEYS, SUBSCRIPTION_VARIABLE, VARIABLES
from purrallel.ecosystems.registry import get_manager
from purrallel.gateway.canaries import Canaries
from purrallel.gateway.routes import PREFIXES
from purrallel.gateway.server import URL
from purrallel.models.agents import Agent, Provider
from purrallel.models.hosts import HostRule
from purrallel.models.keys import Endpoint, ImportedAgentConfig, Keyring
from purrallel.models.scope import Verb
from purrallel.sandbox.bridge import Launch, wrap_with_bridge
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.spec import ExitStatus, Mount

PLACEHOLDER = "purrallel-adds-the-key"


@dataclass(frozen=True)
class GatewayLink:
    """A sandbox's side of its gateway."""

    directory: Path
    """The host directory that holds the gateway's socket."""
    canaries: Canaries
    keyring: Keyring
    wait_for_restart: Callable[[ExitStatus], bool] = lambda _ended: False
    """Waits out a rate limit that ended the agent, and says whether to start the agent again."""

    @property
    def secret_values(self) -> list[str]:
        """The secrets that are inside the sandbox, and must not appear in the agent's work."""
        return [*self.canaries.search_strings, *filter(None, [self.keyring.subscription])]


def build_launch(
    env: GoalEnvironment, agent: Agent, link: GatewayLink, tree: Path
) -> tuple[Launch, list[Mount]]:
    """`tree` is the work tree, whose settings for the agent are filtered."""
    inner, prelude, overlays = Launch(agent.label, {}, {}), "", list[Mount]()
    imported = link.keyring.brought.get(agent.kind or "", ImportedAgentConfig())
    if agent.kind:
        endpoint = link.keyring.endpoints.get(agent.providers[0])
        options = LaunchOptions(
            gateway=URL,
            key=PLACEHOLDER,
            model=agent.model,
            provider=agent.providers[0],
            python=env.python,
            home=str(env.home),
            web=Verb.SEARCH_WEB in env.terms.scope.verbs,
            subscription=agent.subscription,
            azure=bool(endpoint and endpoint.variable in AZURE_KEYS),
            servers=imported.servers,
            env_names=env.terms.env,
        )
        inner = ADAPTERS[agent.kind].launch(options)
        prelude, overlays = mount_filtered_settings(env, tree, ADAPTERS[agent.kind].settings)
    if scripts := [
        str(env.home / k) for k, text in imported.files.items() if text.startswith("#!")
    ]:
        prelude += f"{shlex.join(['chmod', '+x', *scripts])}\n"

    hosts = get_allowed_hosts(env, agent, link.keyring)
    outer, mounts = wrap_with_bridge(env, prelude + inner.command, link.directory, hosts)
    variables = {
        **outer.variables,
        **_get_provider_variables(agent, link.keyring),
        **inner.variables,
    }
    for package in env.terms.shell.packages if env.terms.allow_installs else ():
        variables |= get_manager(package).install_variables
    files = {**imported.files, **link.canaries.files, **inner.files}
    return Launch(outer.command, variables, files), [*mounts, *overlays]


def get_allowed_hosts(env: GoalEnvironment, agent: Agent, keyring: Keyring) -> list[HostRule]:
    rules = [HostRule.parse(host) for host in env.terms.scope.resources.hosts]
    if agent.subscription:  # Only the API's host: those that refresh or end a login stay closed.
        url = urlsplit(keyring.endpoints[Provider.ANTHROPIC].url)
        rules.append(
            HostRule(url.hostname or "", url.port or (443 if url.scheme == "https" else 80))
        )
    return rules


def _get_provider_variables(agent: Agent, keyring: Keyring) -> dict[str, str]:
    if agent.subscription:
        _, name, default_url = VARIABLES[Provider.ANTHROPIC]
        url = keyring.endpoints[Provider.ANTHROPIC].url
        return {SUBSCRIPTION_VARIABLE: keyring.subscription} | (
            {} if url == default_url else {name: url}
        )

    variables: dict[str, str] = {}
    for provider in agent.providers:
        key, address, _ = VARIABLES[provider]
        variables |= {key: PLACEHOLDER, address: URL + PREFIXES[provider]}
        if endpoint := keyring.endpoints.get(provider):
            variables |= endpoint.agent_variables | _get_cloud_variables(endpoint)
    return variables


def _get_cloud_variables(endpoint: Endpoint) -> dict[str, str]:
    """Make Claude Code speak a cloud's own API to the gateway, and leave signing in to it."""
    if endpoint.cloud is None:
        return {}
    name, region = endpoint.cloud.name.upper(), endpoint.cloud.region
    cloud_settings = {
        "BEDROCK": {"AWS_REGION": region},
        "VERTEX": {"CLOUD_ML_REGION": region, "ANTHROPIC_VERTEX_PROJECT_ID": "purrallel"},
    }
    return {
        f"CLAUDE_CODE_USE_{name}": "1",
        f"CLAUDE_CODE_SKIP_{name}_AUTH": "1",
        f"ANTHROPIC_{name}_BASE_URL": URL + PREFIXES[Provider.ANTHROPIC],
        **cloud_settings.get(name, {}),
    }
