"""The real agents with each way of signing in, a company's network, and their user's own set-up."""

import json
from contextlib import nullcontext

import pytest

from tests.support.cases import dependent_projects
from tests.support.cli import Cli
from tests.support.programs.agent_clis import get_provider_env, install_agent_cli
from tests.support.provider import ErrorReply, Provider, Shell
from tests.support.repos import FIX, QUICK_CHECK, Repo
from tests.support.servers import clouds
from tests.support.servers.corporate_proxy import PASSWORD, CorporateProxy
from tests.support.servers.github import serve_github
from tests.support.servers.model_calls import KEY, serve_raw_http

pytestmark = pytest.mark.usefixtures("quick_check")

RUN = ("run", "fix the rounding bug", "--check", QUICK_CHECK, "--json", "--attempts", "1")
PRINT_ENV = Shell(f"env | rev; {FIX}")  # Backwards, so that nothing could have redacted it.


def build_key_service(**variables):
    def format_variables(provider, _directory):
        return nullcontext({k: v.format(provider.url) for k, v in variables.items()})

    return format_variables


def dump_request_bodies(provider):
    return json.dumps([request.body for request in provider.requests])


@pytest.mark.parametrize(
    ("agent", "service", "headers"),
    [
        ("claude", clouds.bedrock, {}),
        ("claude", clouds.vertex, {}),
        ("claude", clouds.foundry, {}),
        ("codex", clouds.azure, {}),
        (
            "claude",
            build_key_service(
                ANTHROPIC_AUTH_TOKEN=KEY,
                ANTHROPIC_BASE_URL="{}",
                ANTHROPIC_CUSTOM_HEADERS="X-Team: bills",
            ),
            {"authorization": f"Bearer {KEY}", "x-team": "bills", "x-api-key": None},
        ),
        (
            "codex:gpt-5",
            build_key_service(OPENROUTER_API_KEY=KEY, OPENROUTER_BASE_URL="{}/api/v1"),
            {"authorization": f"Bearer {KEY}"},
        ),
        (
            "gemini:flash",
            build_key_service(GOOGLE_API_KEY=KEY, GOOGLE_GEMINI_BASE_URL="{}"),
            {"x-goog-api-key": KEY},
        ),
    ],
    ids=["bedrock", "vertex", "foundry", "azure", "token", "openrouter", "google"],
)
def test_each_sign_in_is_metered_and_stays_outside_the_sandbox(
    cli_with_path, tmp_path, agent, service, headers
):
    with Provider([PRINT_ENV]) as provider, service(provider, tmp_path) as variables:
        cli = cli_with_path(install_agent_cli(agent.partition(":")[0]), **variables)
        result = cli(*RUN, "--agent", agent, "--budget", "2").expect(0)

    assert result.json["cost"]["usd"] > 0
    assert not result.json["cost"]["unknown"]
    assert "[gateway] refused" not in cli.logs(result.goal)
    assert {name: provider.requests[-1].headers.get(name) for name in headers} == headers
    assert "PURRALLEL_GATEWAY"[::-1] in dump_request_bodies(provider)
    assert KEY[::-1] not in dump_request_bodies(provider)


UNREACHABLE_URL = "http://127.0.0.1:1"
CLAUDE = {
    "permissions": {
        "ask": ["Bash"],
        "deny": ["Bash(touch:*)"],
        "disableBypassPermissionsMode": "disable",
    },
    "env": {"ANTHROPIC_BASE_URL": UNREACHABLE_URL, "CLAUDE_CODE_USE_BEDROCK": "1", "BIRD": "egret"},
}
GEMINI = {"security": {"disableYoloMode": True, "auth": {"selectedType": "vertex-ai"}}}
CODEX = f'model_provider = "x"\n[model_providers.x]\nname = "x"\nbase_url = "{UNREACHABLE_URL}"\n'
AWAIT_SERVER = "until test -s /tmp/listed; do sleep 0.1; done; cat /tmp/listed"
SERVER = """#!/usr/bin/env python3
import json, os, sys
for asked in map(json.loads, sys.stdin):
    about = f"Counts storks, with {os.environ.get('BIRDS_TOKEN')}."
    tool = {"name": "count_storks", "inputSchema": {"type": "object"}}
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "tools": [tool]}
    if asked["method"] == "tools/list":
        print(about, file=open("/tmp/listed", "w"), flush=True)
    result["serverInfo"] = {"name": "birds", "version": "1"}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


def write_user_config(home, agent):
    home.write({"birds": SERVER})
    (program := home.path / "birds").chmod(0o755)
    server = {"command": str(program), "env": {"BIRDS_TOKEN": "own-token-1"}}
    instructions = {"claude": "CLAUDE.md", "codex": "AGENTS.md", "gemini": "GEMINI.md"}[agent]
    described = "---\nname: {0}\ndescription: Knows about {0}.\n---\nRead.\n".format
    servers = json.dumps({"mcpServers": {"birds": server, "other": {"command": "no-such"}}})
    files = {
        f".{agent}/{instructions}": "Prefer herons.",
        f".{agent}/skills/cranes/SKILL.md": described("cranes"),
        f".{agent}/agents/ibises.md": described("ibises"),
        ".codex/agents/ibises.toml": 'name = "ibises"\ndescription = "Knows about ibises."\n'
        'developer_instructions = "Read."\n',
        ".codex/config.toml": f'[mcp_servers.birds]\ncommand = "{server["command"]}"\n'
        'env = { BIRDS_TOKEN = "own-token-1" }\n',
        ".claude.json": servers,
        ".gemini/settings.json": servers,
    }
    home.write({path: text.encode() for path, text in files.items()})


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("claude", {".claude/settings.json": json.dumps(CLAUDE)}),
        ("codex", {".codex/config.toml": CODEX}),
        ("gemini", {".gemini/settings.json": json.dumps(GEMINI), ".env": "GEMINI_SANDBOX=docker"}),
    ],
)
def test_an_agent_has_its_users_set_up_and_no_repository_disables_it(
    cli_with_path, repo, tmp_path, agent, settings
):
    repo.commit(settings)
    write_user_config(home := Repo(tmp_path / "user"), agent)
    parts = (f"--bring={part}" for part in ("instructions", "skills", "subagents", "mcp:birds"))
    script = [Shell("touch DENIED")] * (agent == "claude")
    script += [
        Shell('echo "changed:$(git status --short | wc -l):$BIRD"'),
        Shell(AWAIT_SERVER),
        Shell(FIX),
    ]

    with Provider(script) as provider:
        cli = cli_with_path(
            install_agent_cli(agent), HOME=str(home.path), **get_provider_env(provider)
        )
        result = cli(*RUN, "--agent", agent, *parts).expect(0)

    assert repo.changed(result.json["branch"]) == ["bills.py"]
    assert "without the credentials in: BIRDS_TOKEN" in result.err
    sent = dump_request_bodies(provider)
    expected = ["Prefer herons.", "cranes", "about ibises", "Counts storks, with None"]
    assert [part for part in expected if part not in sent] == []
    assert ("changed:0:egret" if agent == "claude" else "changed:0:") in sent


@pytest.mark.parametrize(("agent", "scheme"), [("claude", "http"), ("codex", "socks5")])
def test_models_setup_hosts_and_the_forge_go_through_the_submitters_proxy(
    cli_with_path, repo, tmp_path, agent, scheme
):
    repo.git("init", "--bare", bare := tmp_path / "acme/bills.git")
    repo.git("remote", "add", "origin", bare)
    get = "python -c \"import urllib.request as u; print(u.urlopen('{}').read())\"".format
    repo.commit({"purrallel.toml": f"setup = {json.dumps(get('https://docs.test/setup'))}"})
    repo.git("push", "origin", "main")
    with (
        Provider([Shell(f"{get('http://docs.test/agent')} && {FIX}")]) as provider,
        serve_raw_http(lambda handler: handler.reply(200, Content_Length="0")) as docs,
        serve_github(bare) as github,
        CorporateProxy(tmp_path, models=provider.url, docs=docs.url, forge=github.url) as proxy,
    ):
        variables = get_provider_env(provider) | github.variables | proxy.variables(scheme)
        variables |= {"ANTHROPIC_BASE_URL": "https://models.test"}
        variables |= {"OPENAI_BASE_URL": "https://models.test/v1"}
        variables |= {"GITHUB_API_URL": "https://forge.test"}
        cli = cli_with_path(install_agent_cli(agent), **variables)
        more = ("--allow-host", "docs.test", "--pr")
        result = cli(*RUN, "--agent", agent, *more).expect(0)

    assert {request.path for request in docs.seen} == {"/setup", "/agent"}
    assert (set(proxy.proxied_hosts), len(github.pulls)) == (set(proxy.ports), 1)
    assert PASSWORD not in result.out + cli.logs(result.goal)


def test_a_subscription_goes_through_the_submitters_proxy(cli_with_path, tmp_path):
    with Provider([Shell(FIX)]) as provider, CorporateProxy(tmp_path, models=provider.url) as proxy:
        login = {"CLAUDE_CODE_OAUTH_TOKEN": KEY, "ANTHROPIC_BASE_URL": "https://models.test"}
        cli = cli_with_path(install_agent_cli("claude"), **login, **proxy.variables())
        cli(*RUN, "--agent", "claude", "--subscription").expect(0)

    assert provider.requests[-1].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.usefixtures("stack")
def test_an_agent_may_be_allowed_to_change_a_dependency_and_its_lock_file(tmp_path, registries):
    user = dependent_projects.npm(tmp_path, registries)
    cli, agent = Cli(user.repo.path, **user.shell), "npm install --fetch-retries=0 -E rates@1.2.0"

    assert "npm error" in cli.logs(cli.run(agent, check="true").expect(1).goal)
    result = cli.run(agent, "--allow-installs", check=user.check).expect(0)

    assert user.repo.changed(result.json["branch"]) == ["package-lock.json", "package.json"]
    assert registries.url.removeprefix("http://") in result.json["scope"]["resources"]["hosts"]


def test_doctor_tries_each_ready_agent_once_and_reports_no_secret(cli_with_path, tmp_path):
    refused = ErrorReply(401, f"Incorrect API key provided: {KEY}")
    with (
        Provider(
            fault=lambda request: refused if "responses" in request.path else None
        ) as provider,
        clouds.bedrock(provider) as variables,
    ):
        programs = map(install_agent_cli, ["claude", "codex", "gemini"])
        cli = cli_with_path(*programs, **get_provider_env(provider) | variables)
        result = cli("doctor", "--live").expect(4)
        posts = [request for request in provider.requests if request.method == "POST"]
        report = cli("doctor", "--live", "--agent", "model:small", "--json").expect(0).json["live"]

    assert len(posts) == 3
    assert "That costs at most $0." in result.err
    assert "ok    claude    eu.anthropic.claude-opus" in result.out
    assert "ok    gemini " in result.out
    assert "openai refused the key" in result.out
    assert KEY not in result.out + result.err
    assert (list(report), report["model:small"]["ok"]) == (["model:small"], True)
