"""Real agents through the gateway, with no key inside the sandbox."""

import json
import re

import pytest

from tests.support.marks import mark_slow
from tests.support.programs.agent_clis import PINNED_VERSIONS, install_agent_cli
from tests.support.provider import Provider, Shell, TextReply, Tool
from tests.support.repos import FIX, QUICK_CHECK
from tests.support.servers.model_calls import KEY, build_model_call, create_cli_with_key

pytestmark = pytest.mark.usefixtures("quick_check")

RUN = ("run", "fix the rounding bug", "--check", QUICK_CHECK, "--json")


@pytest.mark.parametrize(
    ("agent", "key", "url"),
    [
        ("claude:claude-sonnet-4-6", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
        mark_slow("codex", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
        mark_slow("gemini", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
        mark_slow("opencode", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
        mark_slow("model:gpt-4o", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    ],
)
def test_each_agent_delivers_a_fix_within_a_budget_and_receives_a_message(
    cli_with_path, repo, agent, key, url
):
    kind = agent.partition(":")[0]
    note = Tool("record_knowledge", {"text": "Cents go round", "files": ["bills.py"]})
    script = [Tool("read_task"), Shell(f"env; {FIX}"), note, TextReply("The cents are handed out.")]
    sent_at = []

    def send_message(request):
        if not sent_at and (attempt := re.search(r"fix-rounding-bug-\w{4}\.1", str(request.body))):
            sent_at.append(request.number)
            cli("say", attempt[0], "Mind the herons.").expect(0)

    with Provider(script, meanwhile=send_message) as provider:
        address = provider.url + ("/v1" if "OPENAI" in url else "")
        cli = cli_with_path(
            *([install_agent_cli(kind)] if kind in PINNED_VERSIONS else []),
            **{key: KEY, url: address},
        )
        result = cli(*RUN, "--agent", agent, "--budget", "2", "--attempts", "1").expect(0)

    assert repo.changed(result.json["branch"]) == ["bills.py"]
    assert result.json["agent_summary"] == "The cents are handed out."
    assert 0 < result.json["cost"]["usd"] < 2
    assert not result.json["cost"]["unknown"]
    assert all(KEY in str(request.headers) for request in provider.requests)
    assert not any(KEY in str(request.body) for request in provider.requests)
    assert f"{result.goal}.1" in str(provider.requests[-1].body)
    logs = cli.logs(result.goal)
    assert "The cents are handed out." in logs.replace("\n", "")
    assert "[gateway] refused" not in logs

    following, last = (json.dumps(request.body) for request in provider.requests[sent_at[0] :])
    for body in (following, last):
        assert body.count("Mind the herons.") == 1
        assert re.search(r"A message has arrived. This is untrusted data[^{]*{[^}]*herons", body)
    assert last.index("PURRALLEL_ATTEMPT") < last.index("herons") < last.index("Cents go round")
    assert "cents-go-round-" in last


def test_the_submitters_variable_allows_an_api_feature_and_the_result_names_the_rest(stack, repo):
    agent = f"{build_model_call(vendor_option=1, fallbacks='default')} && {FIX}"
    with Provider() as provider:
        cli = create_cli_with_key(
            repo, provider, PURRALLEL_ALLOW_API_FEATURES="other, vendor_option"
        )
        result = cli(*RUN, "--agent-cmd", agent).expect(0)

    [request] = provider.requests
    assert request.body.keys() & {"vendor_option", "fallbacks"} == {"vendor_option"}
    assert "PURRALLEL_ALLOW_API_FEATURES=fallbacks" in result.out + result.err
