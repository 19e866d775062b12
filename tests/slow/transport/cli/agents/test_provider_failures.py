"""The real agents under a budget, against providers that fail, count and cache as real ones do."""

import itertools
import time

import pytest

from tests.support.cli import wait_until
from tests.support.programs.agent_clis import get_provider_env, install_agent_cli
from tests.support.provider import Provider, Shell, SizedUsage, TextReply, Tool, errors, responses
from tests.support.repos import FIX, QUICK_CHECK
from tests.support.servers.model_calls import build_model_call, create_cli_with_key

pytestmark = pytest.mark.usefixtures("quick_check")

RUN = ("run", "fix the rounding bug", "--check", QUICK_CHECK, "--json", "--attempts", "1")
NOTES = "echo 'Mind the remainder.' >> NOTES"
# Noise, so that it does not compress: 368 kB.
DRAW = """python3 -c "
import os, struct, zlib
part = lambda name, data: (
    struct.pack('>I', len(data)) + name + data + struct.pack('>I', zlib.crc32(name + data)))
rows = b''.join(bytes(1) + os.urandom(1050) for _ in range(350))
open('/tmp/shot.png', 'wb').write(
    bytes.fromhex('89504e470d0a1a0a') + part(b'IHDR', struct.pack('>2I5B', 350, 350, 8, 2, 0, 0, 0))
    + part(b'IDAT', zlib.compress(rows)) + part(b'IEND', b''))"
"""


@pytest.fixture
def run(cli_with_path):
    def run(agent, provider, budget="2"):
        cli = cli_with_path(
            install_agent_cli(agent.partition(":")[0]), **get_provider_env(provider)
        )
        result = cli(*RUN, "--agent", agent, "--budget", budget)
        result.logs = cli.logs(result.goal)
        return result

    return run


def fail_first_calls(*faults):
    """Fail the first calls, one with each of `faults`."""
    remaining = iter(faults)
    return lambda _request: next(remaining, None)


@pytest.mark.parametrize(
    ("agent", "error"),
    [
        ("claude", errors.to_stream_error(errors.ANTHROPIC_OVERLOADED)),
        ("codex", errors.to_stream_error(errors.build_openai_rate_limit(0.5))),
        ("gemini", errors.build_gemini_rate_limit(0.5)),
    ],
)
def test_a_default_model_gets_past_a_passing_error_under_a_small_budget(run, agent, error):
    with Provider(
        [Shell(FIX)], usage=SizedUsage(), fault=fail_first_calls(error, error)
    ) as provider:
        result = run(agent, provider).expect(0)

    assert result.states == ["accepted"]
    assert 0 < result.json["cost"]["usd"] < 0.5
    assert not result.json["cost"]["unknown"]


@pytest.mark.parametrize(
    ("agent", "error", "reason"),
    [
        ("claude", errors.ANTHROPIC_SPEND_LIMIT, "anthropic has no quota left"),
        ("codex", errors.to_stream_error(errors.OPENAI_TOO_LARGE), "fewer tokens a minute"),
        ("gemini", errors.GEMINI_DAILY, "gemini has no quota left for today"),
    ],
)
def test_a_limit_that_will_not_pass_is_one_clear_error(run, agent, error, reason):
    with Provider(fault=lambda _request: error) as provider:
        result = run(agent, provider).expect(4)

    assert reason in result.reason
    assert (len(provider.requests), result.json["cost"]) == (1, {"usd": 0, "unknown": False})


def test_claude_code_on_an_alias_reads_an_image_and_calls_a_costlier_sub_agent(run):
    helper = {"description": "Look", "prompt": "Look around.", "model": "opus"}
    script = [Shell(DRAW), Tool("Read", {"file_path": "/tmp/shot.png"}), Tool("Agent", helper)]
    with Provider([*script, Shell(FIX)], usage=SizedUsage(), counts=False) as provider:

        def select_script(request):
            on_opus = request.body and "opus" in request.body["model"]
            provider.script = [TextReply("Nothing.")] if on_opus else [*script, Shell(FIX)]

        provider.meanwhile = select_script
        result = run("claude:sonnet", provider).expect(0)

    models = result.json["attempts"][0]["maker"]["models"]
    assert [model.split("-")[1] for model in models] == ["opus", "sonnet"]
    assert "'type': 'image'" in str(provider.billed[-1][0].body)
    assert not result.json["cost"]["unknown"]


def test_codex_spends_most_of_a_budget_and_says_that_a_cache_miss_stops_it(run):
    with Provider([Shell("seq 800")] * 80, usage=SizedUsage()) as provider:
        result = run("codex", provider).expect(1)

    assert 1.2 < result.json["cost"]["usd"] <= 2
    assert "left, which does not cover a cache miss" in result.reason


def test_work_is_parked_when_codex_runs_out_of_retries_and_goes_on_after_the_reset(run, repo):
    def reject_until_restart(request):
        if "rate limit interrupted you" in str(request.body):
            provider.script = [Shell(FIX)]
        elif responses.count_tool_results(request.body):
            return errors.to_stream_error(errors.build_openai_rate_limit(0.3))
        return None

    with Provider([Shell(NOTES)], fault=reject_until_restart) as provider:
        result = run("codex", provider).expect(0)

    assert result.states == ["accepted"]
    assert repo.changed(result.json["branch"]) == ["NOTES", "bills.py"]
    assert "its work is parked" in result.logs


def test_gemini_cli_outlasts_a_rate_limit_longer_than_it_waits_for_a_reply(run, repo):
    limits = itertools.chain([errors.build_gemini_rate_limit(65)], itertools.repeat(None))

    def reject_after_tool_call(request):
        return next(limits) if "functionResponse" in str(request.body["contents"]) else None

    with Provider([Shell(NOTES), Shell(FIX)], fault=reject_after_tool_call) as provider:
        result = run("gemini:flash", provider).expect(0)

    assert result.states == ["accepted"]
    assert repo.changed(result.json["branch"]) == ["NOTES", "bills.py"]


@pytest.mark.usefixtures("stack")
def test_parking_uses_no_try_and_none_of_the_timeout(repo):
    arrivals = []
    agent = (
        f"test -e NOTES || {{ {NOTES}; timeout 2 {build_model_call()}; exit 1; }}; "
        f"{build_model_call()} && {FIX}"
    )
    with Provider(
        fault=fail_first_calls(errors.build_anthropic_rate_limit(9)),
        meanwhile=lambda _request: arrivals.append(time.time()),
    ) as provider:
        result = create_cli_with_key(repo, provider).run(agent, "--timeout", "6s").expect(0)

    assert result.states == ["accepted"]
    assert repo.changed(result.json["branch"]) == ["NOTES", "bills.py"]
    assert arrivals[1] >= arrivals[0] + 9


@pytest.mark.usefixtures("stack")
def test_parked_work_can_be_cancelled_and_is_kept(repo):
    with Provider(fault=fail_first_calls(errors.build_anthropic_rate_limit(3600))) as provider:
        cli = create_cli_with_key(repo, provider)
        goal = cli.run(f"{NOTES}; timeout 2 {build_model_call()}", "--detach").expect(0).goal
        wait_until(lambda: "its work is parked" in cli.logs(goal))
        cli("cancel", goal).expect(0)

        wait_until(lambda: cli("show", goal, "--json").json["attempts"][0]["salvage"])
