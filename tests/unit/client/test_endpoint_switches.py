"""A variable or setting that selects another service for an agent is followed or refused."""

import json

import pytest

from purrallel.credentials.providers import find_agent_problem, list_shell_secrets, read_keyring
from purrallel.models.agents import Agent
from tests.support.repos import Repo
from tests.support.servers.clouds import AWS, NO_CREDENTIAL_DISCOVERY
from tests.support.servers.model_calls import KEY

VENDOR_KEYS = dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"], "vendor-key")
FOUNDRY = {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "acme"}
BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", **AWS}
AZURE = {"AZURE_OPENAI_API_KEY": KEY, "AZURE_OPENAI_ENDPOINT": "https://a.test"}
CODEX_PROVIDER = 'model_provider = "corp"\n[model_providers.corp]\nbase_url = "https://a.test/v1"'


@pytest.fixture
def set_variables(monkeypatch, tmp_path):
    def set_all(variables):
        for name, value in (NO_CREDENTIAL_DISCOVERY | VENDOR_KEYS | variables).items():
            monkeypatch.setenv(name, value)

    monkeypatch.setenv("HOME", str(tmp_path))
    return set_all


def find_problem(agent):
    return find_agent_problem(Agent.from_name(agent), read_keyring(), check_path=False)


@pytest.mark.parametrize(
    ("variables", "provider", "expected_url"),
    [
        (
            FOUNDRY | {"ANTHROPIC_FOUNDRY_API_KEY": KEY},
            "anthropic",
            "https://acme.services.ai.azure.com/anthropic",
        ),
        (
            BEDROCK | {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "https://a.test"},
            "anthropic",
            "https://a.test",
        ),
        (
            BEDROCK | {"AWS_USE_FIPS_ENDPOINT": "true"},
            "anthropic",
            "https://bedrock-runtime-fips.eu-west-1.amazonaws.com",
        ),
        (AZURE | {"OPENAI_API_TYPE": "azure"}, "openai", "https://a.test/openai/v1"),
    ],
)
def test_a_supported_switch_takes_precedence_over_the_vendors_key(
    set_variables, variables, provider, expected_url
):
    set_variables(variables)

    endpoint = read_keyring().endpoints[provider]

    assert endpoint.url == expected_url
    assert "vendor-key" not in endpoint.model_dump_json()
    assert KEY in endpoint.secrets
    assert KEY in list_shell_secrets()


@pytest.mark.parametrize(
    ("variables", "agent", "expected_name"),
    [
        (FOUNDRY, "claude", "ANTHROPIC_FOUNDRY_API_KEY"),
        ({"CLAUDE_CODE_USE_FOUNDRY": "1"}, "claude", "ANTHROPIC_FOUNDRY_RESOURCE"),
        ({"CLAUDE_CODE_USE_MANTLE": "1"} | BEDROCK, "claude", "CLAUDE_CODE_USE_MANTLE"),
        ({"CLAUDE_CODE_USE_NEW_CLOUD": "true"}, "opencode", "CLAUDE_CODE_USE_NEW_CLOUD"),
        ({"ANTHROPIC_UNIX_SOCKET": "proxy.sock"}, "claude", "ANTHROPIC_UNIX_SOCKET"),
        (BEDROCK | {"ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION": "us-east-1"}, "claude", "AWS_REGION"),
        ({"GOOGLE_GENAI_USE_VERTEXAI": "true"}, "gemini", "GOOGLE_GENAI_USE_VERTEXAI"),
        ({"OPENAI_API_BASE": "https://a.test/v1"}, "codex", "OPENAI_API_BASE"),
        ({"OPENAI_API_TYPE": "azure"}, "codex", "AZURE_OPENAI_API_KEY"),
    ],
)
def test_a_switch_that_cannot_be_followed_disables_its_provider(
    set_variables, variables, agent, expected_name
):
    set_variables(variables)

    assert expected_name in find_problem(agent)
    assert len(read_keyring().providers) == 2


def test_a_switch_that_is_off_or_selects_no_service_is_ignored(set_variables):
    set_variables({"CLAUDE_CODE_USE_FOUNDRY": "0", "CLAUDE_CODE_USE_NATIVE_FILE_SEARCH": "1"})

    assert find_problem("claude") is None


def test_a_subscription_is_refused_while_a_switch_selects_a_cloud(set_variables):
    set_variables(FOUNDRY | {"CLAUDE_CODE_OAUTH_TOKEN": KEY})
    agent = Agent.from_name("claude").model_copy(update={"subscription": True})

    problem = find_agent_problem(agent, read_keyring(subscription=True), check_path=False)

    assert "CLAUDE_CODE_USE_FOUNDRY" in problem


@pytest.mark.parametrize(
    ("agent", "path", "settings", "override"),
    [
        (
            "claude",
            ".claude/settings.json",
            json.dumps({"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}),
            {"CLAUDE_CODE_USE_BEDROCK": "0"},
        ),
        (
            "claude",
            ".claude/settings.json",
            json.dumps({"env": {"ANTHROPIC_BASE_URL": "https://a.test"}}),
            {"ANTHROPIC_BASE_URL": "https://a.test"},
        ),
        ("codex", ".codex/config.toml", CODEX_PROVIDER, {"OPENAI_BASE_URL": "https://a.test/v1"}),
        (
            "gemini",
            ".gemini/settings.json",
            json.dumps({"security": {"auth": {"selectedType": "vertex-ai"}}}),
            {"GOOGLE_GENAI_USE_VERTEXAI": "0"},
        ),
        ("gemini", ".gemini/.env", "GOOGLE_GENAI_USE_GCA=true", {"GOOGLE_GENAI_USE_GCA": "0"}),
        (
            "opencode",
            ".config/opencode/opencode.json",
            json.dumps({"provider": {"anthropic": {"options": {"baseURL": "https://a.test"}}}}),
            {"ANTHROPIC_BASE_URL": "https://a.test"},
        ),
    ],
)
def test_an_agents_own_setting_is_refused_until_a_variable_decides(
    set_variables, tmp_path, agent, path, settings, override
):
    Repo(tmp_path).write({path: settings})
    set_variables({})
    problem = find_problem(agent)
    set_variables(override)

    assert path in problem
    assert all(name in problem for name in override)
    assert find_problem(agent) is None
