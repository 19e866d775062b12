"""The variables and settings with which a user sends an agent's requests to another service.

Purrallel follows each of them or refuses the agent, so that code never goes to a service that the
user's own copy of the agent would not use.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from purrallel.credentials.homes import AGENT_HOMES, read_settings, resolve_path
from purrallel.models.agents import KINDS, Agent, Provider
from purrallel.models.keys import Endpoint

type Variables = Mapping[str, str]

CLOUD_SWITCHES = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
# A switch that a later release adds is refused too. The exceptions select no service.
_SWITCH_PATTERNS = {
    Provider.ANTHROPIC: re.compile(
        r"CLAUDE_CODE_USE_(?!(POWERSHELL_TOOL|NATIVE_FILE_SEARCH|COWORK_PLUGINS|CCR_V2)$)\w+"
    ),
    Provider.GEMINI: re.compile(r"GOOGLE_GENAI_USE_\w+"),
}
# Older SDKs, LiteLLM and LangChain read the first variable of each pair, in place of the second.
_URL_ALIASES = {
    Provider.ANTHROPIC: (("ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"), "ANTHROPIC_BASE_URL"),
    Provider.OPENAI: (("OPENAI_API_BASE",), "OPENAI_BASE_URL"),
    Provider.GEMINI: (("GEMINI_API_BASE", "GEMINI_BASE_URL"), "GOOGLE_GEMINI_BASE_URL"),
}
_MODEL_REGION_PATTERNS = {
    "bedrock": re.compile("ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION"),
    "vertex": re.compile(r"VERTEX_REGION_CLAUDE_\w+"),
}
_SETTINGS_ERRORS = (OSError, ValueError, AttributeError, TypeError, RecursionError)


def is_enabled(value: object) -> bool:
    return str(value).strip().lower() in ("1", "true", "yes", "on")


def find_enabled_switches(provider: Provider, variables: Variables) -> list[str]:
    pattern = _SWITCH_PATTERNS.get(provider)
    names = sorted(name for name in variables if pattern and pattern.fullmatch(name))
    return [name for name in names if is_enabled(variables[name])]


def find_unsupported_switch(provider: Provider, variables: Variables) -> str | None:
    """Return why `variables` select a service that the gateway cannot call, or None."""
    names = find_enabled_switches(provider, variables)
    if provider is Provider.ANTHROPIC and variables.get("ANTHROPIC_UNIX_SOCKET"):
        names.append("ANTHROPIC_UNIX_SOCKET")
    if name := next((name for name in names if name not in CLOUD_SWITCHES), None):
        return (
            f"{name} selects a service that Purrallel does not support. "
            f"Unset it to use {provider}'s other variables, or choose another agent"
        )
    return None


def find_variable_conflict(
    provider: Provider, endpoint: Endpoint, variables: Variables
) -> str | None:
    """Return why `variables` name an address or a region that `endpoint` lacks, or None."""
    if cloud := endpoint.cloud:
        pattern = _MODEL_REGION_PATTERNS.get(cloud.name)
        for name, region in variables.items():
            if pattern and pattern.fullmatch(name) and region != cloud.region:
                return (
                    f"{name} names another region, and Purrallel calls every model in "
                    f"{cloud.region}. Unset it to use that region"
                )
        return None

    aliases, url_variable = _URL_ALIASES[provider]
    for name in () if url_variable in variables else aliases:
        if name in variables and not endpoint.url.startswith(variables[name].rstrip("/")):
            return f"{name} is set without {url_variable}. Set {url_variable} to the URL to call"
    return None


def find_settings_conflict(agent: Agent, endpoint: Endpoint, variables: Variables) -> str | None:
    """Return why the user's settings for `agent` select another service than `endpoint`, or None.

    The corresponding variable in `variables` overrides a setting.
    """
    assert agent.kind is not None
    home = AGENT_HOMES.get(agent.kind)
    for path in (resolve_path(home, name)[0] for name in home.endpoint_settings) if home else ():
        try:
            settings = _read_endpoint_settings(path)
            conflicts = _CONFLICT_FINDERS[agent.kind](settings, agent, endpoint, variables)
            if conflict := next(conflicts, None):
                key, remedy = conflict
                return f"{path} sets {key}, which does not apply in Purrallel's sandbox. {remedy}"
        except _SETTINGS_ERRORS:
            return f"{path} cannot be read, so the service that it selects is unknown. Correct it"
    return None


def _read_endpoint_settings(path: Path) -> dict[str, Any]:
    if path.name == ".env":
        return {"env": dotenv_values(path, encoding="utf-8-sig")}
    return read_settings(path)


def _is_overridden(
    url: object, url_variable: str, endpoint: Endpoint, variables: Variables
) -> bool:
    """Whether a setting with the value `url` is unset, agrees with `endpoint`, or is overridden."""
    if not url or url_variable in variables:
        return True
    base_urls = {re.sub(r"(/v1(beta)?)?/*$", "", str(value)) for value in (url, endpoint.url)}
    return len(base_urls) == 1


def _format_url_remedy(url_variable: str) -> str:
    return f"Set {url_variable} to the URL to call, in the shell or in providers.env"


def _format_switch_remedy(name: str) -> str:
    return f"Set {name} to 1 to select that service, or to 0, in the shell or in providers.env"


def _find_env_conflicts(
    settings: dict[str, Any], agent: Agent, endpoint: Endpoint, variables: Variables
) -> Iterator[tuple[str, str]]:
    """Claude Code and Gemini CLI add variables from their own files to the shell's."""
    provider, file_variables = agent.providers[0], settings.get("env") or {}
    for name in find_enabled_switches(provider, file_variables):
        if name not in variables:
            yield name, _format_switch_remedy(name)
    cloud = endpoint.cloud
    name = f"ANTHROPIC_{cloud.name.upper()}_BASE_URL" if cloud else _URL_ALIASES[provider][1]
    if not _is_overridden(file_variables.get(name), name, endpoint, variables):
        yield name, _format_url_remedy(name)


def _find_gemini_conflicts(
    settings: dict[str, Any], agent: Agent, endpoint: Endpoint, variables: Variables
) -> Iterator[tuple[str, str]]:
    yield from _find_env_conflicts(settings, agent, endpoint, variables)
    auth_type = settings.get("security", {}).get("auth", {}).get("selectedType")
    if auth_type == "vertex-ai" and "GOOGLE_GENAI_USE_VERTEXAI" not in variables:
        remedy = "Vertex AI is not supported. Set GOOGLE_GENAI_USE_VERTEXAI=0 to use the Gemini API"
        yield "security.auth.selectedType", remedy


def _find_codex_conflicts(
    settings: dict[str, Any], _agent: Agent, endpoint: Endpoint, variables: Variables
) -> Iterator[tuple[str, str]]:
    settings = settings | settings.get("profiles", {}).get(settings.get("profile"), {})
    key, url = "openai_base_url", settings.get("openai_base_url")
    if (name := settings.get("model_provider", "openai")) != "openai":
        definition = settings.get("model_providers", {}).get(name, {})
        key, url = "model_provider", definition.get("base_url", name)
    is_azure = endpoint.variable.startswith("AZURE_")
    if not (is_azure or _is_overridden(url, "OPENAI_BASE_URL", endpoint, variables)):
        yield key, _format_url_remedy("OPENAI_BASE_URL")


def _find_opencode_conflicts(
    settings: dict[str, Any], agent: Agent, endpoint: Endpoint, variables: Variables
) -> Iterator[tuple[str, str]]:
    provider = agent.providers[0]
    vendor = next(name for name, value in KINDS["opencode"].vendors.items() if value is provider)
    if not agent.model and not settings.get("model", f"{vendor}/").startswith(f"{vendor}/"):
        yield "model", "Name the provider and the model, as in opencode:anthropic/MODEL"
    url = settings.get("provider", {}).get(vendor, {}).get("options", {}).get("baseURL")
    url_variable = _URL_ALIASES[provider][1]
    if not _is_overridden(url, url_variable, endpoint, variables):
        yield f"provider.{vendor}.options.baseURL", _format_url_remedy(url_variable)


_CONFLICT_FINDERS = {
    "claude": _find_env_conflicts,
    "codex": _find_codex_conflicts,
    "gemini": _find_gemini_conflicts,
    "opencode": _find_opencode_conflicts,
}
"""Each yields a conflicting key of its agent's settings, with the remedy."""
