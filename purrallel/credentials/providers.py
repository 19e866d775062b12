"""The providers and agents that this shell can use."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

import httpx2
from dotenv import dotenv_values

from purrallel.credentials import cloud_auth, endpoint_switches
from purrallel.host.home import Home
from purrallel.host.network import NetworkConfig
from purrallel.models.agents import ALLOWED_FEATURES_VARIABLE, KINDS, Agent, Provider
from purrallel.models.errors import BadInput
from purrallel.models.keys import Cloud, Endpoint, Keyring
from purrallel.support.redaction import MIN_SECRET_LENGTH

SUBSCRIPTION_VARIABLE = "CLAUDE_CODE_OAUTH_TOKEN"
_GEMINI_URL = "https://generativelanguage.googleapis.com"
# For each provider: the variable of its key, that of its address, and its usual address.
VARIABLES = {
    Provider.ANTHROPIC: ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    Provider.OPENAI: ("OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1"),
    Provider.GEMINI: ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", _GEMINI_URL),
}
BEARER = "authorization"
AZURE_KEYS = {"AZURE_OPENAI_API_KEY": "api-key", "AZURE_OPENAI_AD_TOKEN": BEARER}
_FOUNDRY_KEYS = {"ANTHROPIC_FOUNDRY_AUTH_TOKEN": BEARER, "ANTHROPIC_FOUNDRY_API_KEY": ""}
# Each provider's own keys, the preferred first, with any header other than its usual one.
_KEYS = {
    Provider.ANTHROPIC: {"ANTHROPIC_AUTH_TOKEN": BEARER, "ANTHROPIC_API_KEY": ""},
    Provider.OPENAI: {"OPENAI_API_KEY": "", "CODEX_API_KEY": ""},
    Provider.GEMINI: {"GEMINI_API_KEY": "", "GOOGLE_API_KEY": ""},
}
# The variable that holds each provider's custom headers, and what separates them there.
_HEADERS = {
    Provider.ANTHROPIC: ("ANTHROPIC_CUSTOM_HEADERS", r"\n"),
    Provider.OPENAI: ("OPENAI_CUSTOM_HEADERS", r"\n"),
    Provider.GEMINI: ("GEMINI_CLI_CUSTOM_HEADERS", r",(?=\s*[^,:]+:)"),
}
_OPENROUTER, _BEDROCK_KEY = "OPENROUTER_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"
_CLAUDE_SETTINGS = [f"ANTHROPIC_DEFAULT_{model}_MODEL" for model in ("OPUS", "SONNET", "HAIKU")]
_CLAUDE_SETTINGS += ["ANTHROPIC_MODEL", "ANTHROPIC_SMALL_FAST_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL"]
_CLAUDE_SETTINGS += ["CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"]
_SECRETS = [name for keys in (*_KEYS.values(), AZURE_KEYS, _FOUNDRY_KEYS) for name in keys]
_SECRETS += [
    _OPENROUTER,
    _BEDROCK_KEY,
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    SUBSCRIPTION_VARIABLE,
]
_SECRETS += ["GH_TOKEN", "GITHUB_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN"]
_SECRETS += ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]
_SECRETS += ["PURRALLEL_TOKEN", "PURRALLEL_WEBHOOK"]


def read_variable(name: str) -> str:
    """Return a variable from the shell, or else from `providers.env` in Purrallel's home."""
    return (os.environ.get(name) or _read_env_file().get(name) or "").strip()


def list_shell_secrets() -> list[str]:
    """Return every key and token of Purrallel's that this shell has, whether or not it is used."""
    sources = (os.environ, _read_env_file())
    values = [(source.get(name) or "").strip() for source in sources for name in _SECRETS]
    for provider in Provider:
        with contextlib.suppress(BadInput):
            values += Endpoint(url="", headers=_read_headers(provider)).secrets
    values += NetworkConfig.from_environment().passwords
    return [value for value in values if len(value) >= MIN_SECRET_LENGTH]


def _read_env_file() -> dict[str, str | None]:
    return dotenv_values(Home.resolve().root / "providers.env", encoding="utf-8-sig")


def _read_variables() -> dict[str, str]:
    """Return every non-empty variable, with the precedence that `variable` gives."""
    pairs = [*_read_env_file().items(), *os.environ.items()]
    return {name: value.strip() for name, value in pairs if value and value.strip()}


def read_keyring(*, subscription: bool = False) -> Keyring:
    token = _read_ascii(SUBSCRIPTION_VARIABLE) if subscription else ""
    variables = _read_variables()
    endpoints: dict[Provider, Endpoint] = {}
    unusable: dict[Provider, str] = {}
    for provider in Provider:
        try:
            is_subscription = provider is Provider.ANTHROPIC and bool(token)
            if endpoint := _select_endpoint(provider, variables, is_subscription=is_subscription):
                endpoints[provider] = endpoint
        except (cloud_auth.CloudAuthError, httpx2.HTTPError) as error:
            unusable[provider] = str(error)
    return Keyring(
        endpoints=endpoints,
        subscription=token,
        proxies=NetworkConfig.from_environment().proxies,
        allowed_features=re.findall(r"[^,\s]+", variables.get(ALLOWED_FEATURES_VARIABLE, "")),
        unusable=unusable,
    )


def _select_endpoint(
    provider: Provider, variables: Mapping[str, str], *, is_subscription: bool
) -> Endpoint | None:
    """Return the endpoint that `variables` select, or raise `NotSignedIn` if it is unusable."""
    if reason := endpoint_switches.find_unsupported_switch(provider, variables):
        raise cloud_auth.CloudAuthError(reason)
    if is_subscription:
        if names := endpoint_switches.find_enabled_switches(provider, variables):
            raise cloud_auth.CloudAuthError(
                f"{names[0]} selects a cloud, and a subscription calls Anthropic's own API. "
                "Unset it, or leave out --subscription"
            )
        return Endpoint(url=_read_base_url(provider))

    if not (
        endpoint := next(
            filter(None, (read(provider) for read in _ENDPOINT_READERS[provider])), None
        )
    ):
        return None
    if reason := endpoint_switches.find_variable_conflict(provider, endpoint, variables):
        raise cloud_auth.CloudAuthError(reason)
    return _complete_endpoint(endpoint, provider)


def _read_api_key(provider: Provider) -> Endpoint | None:
    keys = [name for name in _KEYS[provider] if _read_ascii(name)]
    if not keys:
        return None
    # Given a token and a key, Anthropic's own clients send both.
    both = (
        {"x-api-key": _read_ascii(keys[1])} if keys[1:] and provider is Provider.ANTHROPIC else {}
    )
    return Endpoint(
        url=_read_base_url(provider),
        key=_read_ascii(keys[0]),
        variable=keys[0],
        key_header=_KEYS[provider][keys[0]],
        headers=both,
    )


def _read_keyless(provider: Provider) -> Endpoint | None:
    """A server that takes no key, as Ollama does, or takes it in a custom header."""
    is_enough = provider is Provider.OPENAI or _read_headers(provider)
    if not (is_enough and _read_ascii(VARIABLES[provider][1])):
        return None
    named = _HEADERS[provider][0] if _read_headers(provider) else ""
    return Endpoint(url=_read_base_url(provider), variable=named)


def _read_openrouter(provider: Provider) -> Endpoint | None:
    elsewhere = _read_ascii(VARIABLES[provider][1]) and "//openrouter.ai/" not in _read_base_url(
        provider
    )
    if not _read_ascii(_OPENROUTER) or elsewhere:
        return None
    url = _read_url("OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1")
    url = url.removesuffix("/v1") if provider is Provider.ANTHROPIC else url
    return Endpoint(url=url, key=_read_ascii(_OPENROUTER), variable=_OPENROUTER, key_header=BEARER)


def _read_azure(provider: Provider) -> Endpoint | None:
    name = next(filter(_read_ascii, AZURE_KEYS), None)
    if name is None or (
        _read_ascii(VARIABLES[provider][1]) and not _read_ascii("AZURE_OPENAI_ENDPOINT")
    ):
        return None
    if not _read_ascii("AZURE_OPENAI_ENDPOINT"):
        raise cloud_auth.CloudAuthError(
            f"{name} is set without AZURE_OPENAI_ENDPOINT. Set that to your resource's address, "
            "like https://NAME.openai.azure.com"
        )
    resource = re.sub(r"/openai(/.*|\?.*)?$", "", _read_url("AZURE_OPENAI_ENDPOINT", ""))
    url = f"{resource}/openai/v1"
    return Endpoint(url=url, key=_read_ascii(name), variable=name, key_header=AZURE_KEYS[name])


def _read_selected_azure(provider: Provider) -> Endpoint | None:
    """With `OPENAI_API_TYPE=azure`, OpenAI's SDK calls Azure even if it has another key."""
    if not read_variable("OPENAI_API_TYPE").lower().startswith("azure"):
        return None
    endpoint = _read_azure(provider)
    if endpoint is None and not _read_ascii(VARIABLES[provider][1]):
        raise cloud_auth.CloudAuthError(
            "OPENAI_API_TYPE selects Azure. Set AZURE_OPENAI_ENDPOINT and AZURE_OPENAI_API_KEY, "
            "or unset it"
        )
    return endpoint


def _read_foundry(provider: Provider) -> Endpoint | None:
    if not _is_enabled("CLAUDE_CODE_USE_FOUNDRY"):
        return None
    resource = _read_identifier("ANTHROPIC_FOUNDRY_RESOURCE")
    if not (resource or _read_ascii("ANTHROPIC_FOUNDRY_BASE_URL")):
        raise cloud_auth.CloudAuthError(
            "CLAUDE_CODE_USE_FOUNDRY is set without a resource. Set ANTHROPIC_FOUNDRY_RESOURCE or "
            "ANTHROPIC_FOUNDRY_BASE_URL"
        )
    default_url = f"https://{resource}.services.ai.azure.com/anthropic"
    key_variable = next(filter(_read_ascii, _FOUNDRY_KEYS), "")
    if not (key_variable or _is_enabled("CLAUDE_CODE_SKIP_FOUNDRY_AUTH")):
        raise cloud_auth.CloudAuthError(
            "CLAUDE_CODE_USE_FOUNDRY is set without a credential, and Azure CLI logins are not "
            "supported. Set ANTHROPIC_FOUNDRY_API_KEY or ANTHROPIC_FOUNDRY_AUTH_TOKEN"
        )
    return Endpoint(
        url=_read_url("ANTHROPIC_FOUNDRY_BASE_URL", default_url),
        key=key_variable and _read_ascii(key_variable),
        variable=key_variable or _HEADERS[provider][0],
        key_header=_FOUNDRY_KEYS.get(key_variable, ""),
        cloud=Cloud(name="foundry", region=""),
    )


def _require_exported(name_pattern: str) -> None:
    """A cloud's SDK would ignore such a variable in `providers.env`, and use another account."""
    for name, value in _read_env_file().items():
        if value and re.fullmatch(name_pattern, name) and not os.environ.get(name):
            raise cloud_auth.CloudAuthError(
                f"{name} is in providers.env, which the cloud's SDK does not read. "
                "Export it in the shell"
            )


def _read_bedrock(_provider: Provider) -> Endpoint | None:
    if not _is_enabled("CLAUDE_CODE_USE_BEDROCK"):
        return None
    _require_exported(rf"(?!AWS_REGION$|{_BEDROCK_KEY}$)AWS_\w+")
    key = _read_ascii(_BEDROCK_KEY)
    cloud = cloud_auth.load_aws_account(_read_identifier("AWS_REGION"), has_api_key=bool(key))
    url = _read_ascii("ANTHROPIC_BEDROCK_BASE_URL") or cloud_auth.resolve_bedrock_url(cloud.region)
    return Endpoint(
        url=validate_url("ANTHROPIC_BEDROCK_BASE_URL", url),
        key=key,
        variable=_BEDROCK_KEY if key else "your AWS credentials",
        key_header=BEARER,
        cloud=cloud,
    )


def _read_vertex(_provider: Provider) -> Endpoint | None:
    if not _is_enabled("CLAUDE_CODE_USE_VERTEX"):
        return None
    _require_exported("GOOGLE_APPLICATION_CREDENTIALS|GOOGLE_CLOUD_PROJECT|CLOUDSDK_CONFIG")
    region = _read_identifier("CLOUD_ML_REGION") or "us-east5"
    cloud, default_project = cloud_auth.load_google_account(
        region, NetworkConfig.from_environment()
    )
    if not (project := _read_identifier("ANTHROPIC_VERTEX_PROJECT_ID") or default_project):
        raise cloud_auth.CloudAuthError("Vertex needs a project. Set ANTHROPIC_VERTEX_PROJECT_ID")
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    default_url = f"https://{hosts.get(region, f'{region}-aiplatform')}.googleapis.com/v1"
    base_url = _read_url("ANTHROPIC_VERTEX_BASE_URL", default_url)
    url = f"{base_url}/projects/{project}/locations/{region}"
    return Endpoint(url=url, variable="your Google credentials", key_header=BEARER, cloud=cloud)


_ENDPOINT_READERS: dict[Provider, list[Callable[[Provider], Endpoint | None]]] = {
    Provider.ANTHROPIC: [
        _read_bedrock,
        _read_vertex,
        _read_foundry,
        _read_api_key,
        _read_openrouter,
        _read_keyless,
    ],
    Provider.OPENAI: [
        _read_selected_azure,
        _read_api_key,
        _read_azure,
        _read_openrouter,
        _read_keyless,
    ],
    Provider.GEMINI: [_read_api_key, _read_keyless],
}
"""Each provider's endpoint readers. The first that returns an endpoint is used."""


def _complete_endpoint(endpoint: Endpoint, provider: Provider) -> Endpoint:
    """Add the custom headers, and Claude Code's settings for a non-default endpoint."""
    is_default = provider is not Provider.ANTHROPIC or endpoint.url == VARIABLES[provider][2]
    names = () if is_default else _CLAUDE_SETTINGS
    updates = {
        "headers": endpoint.headers | _read_headers(provider),
        "agent_variables": {name: value for name in names if (value := read_variable(name))},
    }
    return endpoint.model_copy(update=updates)


def _read_headers(provider: Provider) -> dict[str, str]:
    name, separator = _HEADERS[provider]
    lines = filter(None, map(str.strip, re.split(separator, read_variable(name))))
    matches = [re.fullmatch(r"([\w.-]{1,200}) *: *([ -~]{0,8192})", line, re.A) for line in lines]
    if not all(matches):
        raise BadInput(f"{name} has something that is not a header. Write each like Name: value")
    return {match[1].lower(): match[2] for match in matches if match}


def _read_ascii(name: str) -> str:
    if not re.fullmatch(r"[!-~]{0,4096}", value := read_variable(name)):
        raise BadInput(f"{name} has a space or a character that is not ASCII. Set it again.")
    return value


def _read_identifier(name: str) -> str:
    """Return a region or a project, which becomes a part of an address."""
    if not re.fullmatch(r"(\w[\w.:-]*)?", value := _read_ascii(name)):
        raise BadInput(f"{name} may have only letters, digits and hyphens. Set it again.")
    return value


def _is_enabled(name: str) -> bool:
    return endpoint_switches.is_enabled(read_variable(name))


def _read_base_url(provider: Provider) -> str:
    return _read_url(*VARIABLES[provider][1:])


def _read_url(name: str, default_url: str) -> str:
    return validate_url(name, _read_ascii(name) or default_url)


def find_agent_problem(agent: Agent, keyring: Keyring, *, check_path: bool = True) -> str | None:
    """Return why `agent` cannot start and how to fix that, or None if it can."""
    assert agent.kind is not None
    package, provider = KINDS[agent.kind].package, agent.providers[0]
    if package and check_path and not shutil.which(agent.kind):
        return f"it is not on PATH. Install it with `npm install --global {package}`"
    if agent.subscription and not keyring.subscription:
        return f"{SUBSCRIPTION_VARIABLE} is not set. Get one with `claude setup-token`"
    if provider in keyring.unusable:
        return keyring.unusable[provider]
    if agent.subscription or provider in keyring.providers:
        cloud = (endpoint := keyring.endpoints[provider]).cloud
        if cloud and agent.kind != "claude":
            switch = f"CLAUDE_CODE_USE_{cloud.name.upper()}"
            return f"only claude can use {cloud.name.title()}. Unset {switch}, and set a key"
        return endpoint_switches.find_settings_conflict(agent, endpoint, _read_variables())

    other = KINDS[agent.kind].no_key_hint
    return f"it has no key. Set {VARIABLES[provider][0]}" + (f", or {other}" if other else "")


def validate_url(name: str, url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.rstrip("/")
    except ValueError:
        pass
    raise BadInput(f"{name} is not an address. Write it like https://example.com/v1, or unset it.")
