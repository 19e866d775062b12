"""Which credential and which proxy a shell's variables give, and what `--bring` takes."""

import json
import sys

import pytest

from purrallel.client.submission.user_agent_config import read_agent_configs
from purrallel.credentials.providers import find_agent_problem, list_shell_secrets, read_keyring
from purrallel.host.network import NetworkConfig
from purrallel.models.agents import Agent
from purrallel.models.errors import BadInput
from purrallel.models.goals.spec import GoalSpec
from tests.support.repos import Repo
from tests.support.servers.clouds import AWS, NO_CREDENTIAL_DISCOVERY
from tests.support.servers.model_calls import KEY

BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", **AWS}
VERTEX = {"CLAUDE_CODE_USE_VERTEX": "1", "GOOGLE_APPLICATION_CREDENTIALS": "/no/such/file"}


@pytest.fixture
def shell(monkeypatch):
    def load_keyring(variables):
        for name, value in (NO_CREDENTIAL_DISCOVERY | variables).items():
            monkeypatch.setenv(name, value)
        return read_keyring()

    return load_keyring


@pytest.mark.parametrize(
    ("variables", "provider", "url"),
    [
        ({"ANTHROPIC_AUTH_TOKEN": KEY}, "anthropic", "https://api.anthropic.com"),
        ({"CODEX_API_KEY": KEY}, "openai", "https://api.openai.com/v1"),
        ({"GOOGLE_API_KEY": KEY}, "gemini", "https://generativelanguage.googleapis.com"),
        ({"OPENROUTER_API_KEY": KEY}, "openai", "https://openrouter.ai/api/v1"),
        ({"OPENROUTER_API_KEY": KEY}, "anthropic", "https://openrouter.ai/api"),
        (
            {"AZURE_OPENAI_API_KEY": KEY, "AZURE_OPENAI_ENDPOINT": "https://a.test/openai/v1/"},
            "openai",
            "https://a.test/openai/v1",
        ),
        (
            {
                "ANTHROPIC_BASE_URL": "https://a.test",
                "ANTHROPIC_CUSTOM_HEADERS": f"A: b\nX-Key: {KEY}",
            },
            "anthropic",
            "https://a.test",
        ),
        (BEDROCK, "anthropic", "https://bedrock-runtime.eu-west-1.amazonaws.com"),
    ],
)
def test_each_credential_has_its_address_and_is_a_secret(shell, variables, provider, url):
    keyring = shell(variables)

    assert keyring.endpoints[provider].url == url
    assert KEY in keyring.secrets
    assert KEY in list_shell_secrets()
    assert KEY not in repr(keyring)


def test_openrouters_key_is_not_sent_to_another_server(shell):
    keyring = shell({"OPENROUTER_API_KEY": KEY, "OPENAI_BASE_URL": "http://localhost:1/v1"})

    assert keyring.endpoints["openai"].key == ""


@pytest.mark.parametrize(
    ("variables", "missing", "agent", "reason"),
    [
        (BEDROCK, "botocore.session", "claude", "'purrallel[bedrock]'"),
        (VERTEX, "google.auth", "claude", "'purrallel[vertex]'"),
        (VERTEX, "", "claude", "gcloud auth application-default login"),
        (BEDROCK, "", "opencode", "only claude can use Bedrock"),
        ({"AZURE_OPENAI_API_KEY": KEY}, "", "codex", "without AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_a_sign_in_that_cannot_work_stops_only_its_own_agents(
    shell, monkeypatch, variables, missing, agent, reason
):
    monkeypatch.setitem(sys.modules, missing, None)
    keyring = shell(variables | {"GEMINI_API_KEY": KEY})

    assert reason in find_agent_problem(Agent.from_name(agent), keyring, check_path=False)
    assert find_agent_problem(Agent.from_name("gemini"), keyring, check_path=False) is None


def test_a_malformed_header_is_refused_and_not_quoted(shell):
    with pytest.raises(BadInput, match="not a header") as refused:
        shell({"ANTHROPIC_API_KEY": "k", "ANTHROPIC_CUSTOM_HEADERS": KEY})

    assert KEY not in str(refused.value)


@pytest.mark.parametrize(
    ("proxies", "url", "proxy"),
    [
        ({"https_proxy": "p.test:3128"}, "https://a.test", "http://p.test:3128"),
        ({"https_proxy": "p.test:3128"}, "http://a.test", None),
        ({"all_proxy": "socks://p.test/"}, "https://a.test", "socks5://p.test:1080"),
        ({"all_proxy": "p", "http_proxy": "https://q"}, "http://a.test", "https://q:443"),
        ({"all_proxy": "p"}, "http://localhost:11434", None),
        ({"all_proxy": "p", "no_proxy": "*"}, "http://a.test", None),
        ({"all_proxy": "p", "no_proxy": "b, .a.test"}, "http://x.A.test", None),
        ({"all_proxy": "p", "no_proxy": "a.test"}, "http://xa.test", "http://p:80"),
        ({"all_proxy": "p", "no_proxy": "a.test:81"}, "http://a.test", "http://p:80"),
        ({"all_proxy": "p", "no_proxy": "10.0.0.0/8"}, "http://10.1.2.3", None),
    ],
)
def test_the_usual_variables_choose_a_proxy(proxies, url, proxy):
    selected = NetworkConfig(proxies=proxies).get_proxy_for_url(url)

    assert (selected and selected.geturl()) == proxy


@pytest.mark.parametrize("typed", ["socks4://p:1", "http://", "http://p:port", "http://[p"])
def test_a_proxy_that_cannot_be_used_is_named(typed):
    with pytest.raises(BadInput, match="ALL_PROXY is not the address"):
        NetworkConfig(proxies={"all_proxy": typed}).get_proxy_for_url("https://a.test")


def import_config(*parts):
    return read_agent_configs(GoalSpec(objective="x", agents="claude", bring=parts), "/work", print)


def test_no_credential_comes_along_with_skills_or_servers(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    local = {"command": "db", "env": {"DSN": f"x:{KEY}", "LEVEL": "debug"}}
    local["args"] = ["--api-key", KEY, f"--token={KEY}", f"postgres://me:{KEY}@db/a", "-v"]
    remote = {"url": f"https://a.test/mcp?k={KEY}", "headers": {"X": KEY}, "oauth": {"s": KEY}}
    settings = {"mcpServers": {"db": local}, "projects": {"/work": {"mcpServers": {"a": remote}}}}
    files = dict.fromkeys([".env", "credentials.json", "id_rsa"], KEY) | {"SKILL.md": "Read."}
    Repo(tmp_path).write({f".claude/skills/a/{name}": text for name, text in files.items()})
    Repo(tmp_path).write({".claude.json": json.dumps(settings), ".claude/CLAUDE.md": "Unasked."})

    imported = import_config("skills", "mcp:db", "mcp:a")["claude"]

    assert KEY not in imported.model_dump_json()
    assert imported.files == {".claude/skills/a/SKILL.md": "Read."}
    assert imported.servers["a"] == {"url": "https://a.test/mcp"}
    assert imported.servers["db"]["env"] == {"LEVEL": "debug"}
    assert imported.servers["db"]["args"][3:] == ["postgres://db/a", "-v"]
    with pytest.raises(BadInput, match="no MCP server of that name"):
        import_config("mcp:typo")
