"""Each real agent, in the real sandbox, against a scripted provider."""

import json

import pytest

from tests.support.marks import mark_slow
from tests.support.provider import ErrorReply, Shell, TextReply, Tool
from tests.support.repos import FIX, FIXED

SCRIPT = [Shell(FIX), Tool("read_task"), TextReply("Mended")]
LONG_PROMPT = "Fix the bug.\n" + "Mind the 'quotes' and $HOME.\n" * 7000 + "The last line."
AGENTS = [
    ("claude", "anthropic", None),
    mark_slow("codex", "openai", None),
    mark_slow("gemini", "gemini", None),
    mark_slow("opencode", "anthropic", None),
    ("model", "openai", "small"),
]
WEB_TOOLS = ["WebSearch", "WebFetch", "web_search", "google_web_search", "web_fetch", "webfetch"]


def list_web_tools(result):
    bodies = json.dumps([request.body for request in result.requests])
    return [name for name in WEB_TOOLS if f'"{name}"' in bodies]


def assert_delivered(result):
    assert result.exit.code == 0, result.log
    assert result.changed == {"bills.py": FIXED}, result.log
    assert result.calls == [("read_task", {})], result.log
    assert [event.failure for event in result.events if event.final] == [None]
    assert result.external_requests == []


@pytest.mark.parametrize(("name", "provider", "model"), AGENTS)
def test_an_agent_edits_calls_a_tool_and_finishes(run_agent, name, provider, model):
    result = run_agent(name, SCRIPT, provider=provider, model=model, prompt=LONG_PROMPT)

    assert_delivered(result)
    last_request = result.requests[-1]
    assert json.dumps(last_request.body).count("Mind the 'quotes' and $HOME.") >= 7000
    assert "Share the remainder out" in json.dumps(last_request.body)
    assert any(value.endswith("placeholder-key") for value in last_request.headers.values())
    assert list_web_tools(result) == []
    for expected in ("bills.py", "read_task", "Men"):
        assert expected in result.log


@pytest.mark.parametrize(("name", "provider", "model"), AGENTS)
def test_an_agent_reports_an_exhausted_budget_as_its_failure(run_agent, name, provider, model):
    result = run_agent(
        name, [ErrorReply(403, "The budget is spent.")], provider=provider, model=model
    )

    (failure,) = [event.failure for event in result.events if event.final]
    assert "The budget is spent." in failure
    assert result.exit.code != 0
    assert result.exit.exceeded_cap is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "provider", "model"),
    [
        ("claude", "anthropic", "claude-unheard-of"),
        ("codex", "openai", "gpt-unheard-of"),
        ("gemini", "gemini", "gemini-unheard-of"),
        ("opencode", "openai", "openai/gpt-unheard-of"),
        ("opencode", "gemini", "google/gemini-unheard-of"),
    ],
)
def test_an_agent_accepts_a_model_name_and_web_access(run_agent, name, provider, model):
    result = run_agent(name, SCRIPT, provider=provider, model=model, web=True)

    assert_delivered(result)
    for request in result.requests:
        assert model.rpartition("/")[2] in f"{request.path} {request.body.get('model')}"
    assert list_web_tools(result) != []


@pytest.mark.slow
def test_opencode_reads_a_projects_instructions_and_leaves_its_settings_alone(run_agent, repo):
    repo.commit({"opencode.json": "{}", ".opencode/notes.md": "", "AGENTS.md": "Prefer herons."})

    result = run_agent("opencode", SCRIPT, provider="anthropic")

    assert_delivered(result)
    assert "Prefer herons." in json.dumps(result.requests[0].body)
