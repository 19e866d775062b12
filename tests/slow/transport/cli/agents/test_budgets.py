"""Budgets, rate limits and the handling of provider keys."""

import json
import os
import signal
import subprocess
import threading
import time

import pytest

from tests.support.cli import wait_until
from tests.support.provider import Provider
from tests.support.repos import FIX
from tests.support.servers.model_calls import (
    KEY,
    REPLY_USD,
    build_anthropic_reply,
    build_model_call,
    create_cli_with_key,
    serve_raw_http,
)

pytestmark = pytest.mark.usefixtures("quick_check", "stack")


def test_a_rate_limit_pauses_every_attempt_and_uses_up_no_try_or_time(repo):
    arrivals = []

    def reject_first_call(handler):
        arrivals.append(time.time())
        if len(arrivals) == 1:
            return handler.reply(429, b"{}", Retry_After="7")
        return handler.reply(200, build_anthropic_reply(1, 1))

    with serve_raw_http(reject_first_call) as provider:
        cli, agent = create_cli_with_key(repo, provider), f"{build_model_call()} || exit 1; {FIX}"
        first = cli.run(agent, "--timeout", "5s", "--detach").expect(0).goal
        wait_until(lambda: arrivals)
        assert cli.run(agent, "--timeout", "5s").expect(0).states == ["accepted"]
        assert cli("wait", first, "--json").expect(0).states == ["accepted"]

    assert len(arrivals) == 3
    assert min(arrivals[1:]) >= arrivals[0] + 7


def test_a_refused_key_is_one_clear_error(repo):
    error_body = json.dumps({"error": {"message": f"invalid x-api-key {KEY}"}}).encode()
    with serve_raw_http(lambda handler: handler.reply(401, error_body)) as provider:
        cli = create_cli_with_key(repo, provider)
        result = cli.run(f"while ! {build_model_call()}; do :; done", attempts=3).expect(4)

    assert (len(provider.seen), result.states) == (1, ["failed"])
    assert "Check ANTHROPIC_API_KEY" in result.err
    assert KEY not in result.out + cli.logs(result.goal)


def test_a_provider_that_is_down_uses_up_no_try(repo):
    def fail_once(handler):
        handler.reply(
            *((529, b"{}") if len(provider.seen) == 1 else (200, build_anthropic_reply(1, 1)))
        )

    with serve_raw_http(fail_once) as provider:
        result = (
            create_cli_with_key(repo, provider)
            .run(f"{build_model_call()} || exit 1; {FIX}")
            .expect(0)
        )

    assert result.states == ["lost", "accepted"]


def test_a_model_with_no_price_costs_an_unknown_sum_up_to_a_stated_ceiling(repo):
    agent = f"{build_model_call('house-model')} || exit 1; {FIX}"
    with Provider() as provider:
        cli = create_cli_with_key(repo, provider)
        unpriced = cli.run(agent, "--budget", "1").expect(0)
        max_cost = (1200 * 15 + 300 * 8 + 80 * 75) / 1e6
        assert unpriced.json["cost"] == {"usd": 0, "unknown": True, "at_most": max_cost}
        assert "Cost       unknown, at most $0.0264" in cli("show", unpriced.goal).out
        assert "purrallel price house-model --input USD --output USD" in cli.logs(unpriced.goal)

        cli("price", "house-model", "--input", "10", "--output", "100").expect(0)
        assert "your own  house-model" in cli("doctor").out
        priced = cli.run(agent, "--budget", "1").expect(0)
    assert priced.json["cost"] == {"usd": (1500 * 10 + 80 * 100) / 1e6, "unknown": False}


def test_an_attempt_waits_for_a_projects_budget_and_status_says_so(repo):
    with Provider() as provider:
        cli = create_cli_with_key(repo, provider)
        cli("limit", "--repo", ".", "--budget", "0").expect(0)
        goal = cli.run(f"{build_model_call()}; {FIX}", "--detach").expect(0).goal
        wait_until(lambda: "waiting for money: the project bills-" in cli("status").out)

        cli("limit", "--repo", ".", "--budget", "$5").expect(0)
        project = cli("wait", goal, "--json").expect(0).json["project"]

    limits = {limit["name"]: limit for limit in cli("limit", "--json").json["limits"]}
    assert (limits[project]["spent"], limits[project]["reserved"]) == (round(REPLY_USD * 1e6), 0)
    assert "Did you mean anthropic?" in cli("limit", "--provider", "antropic", "--slots", "1").err


def test_a_request_that_dies_with_its_worker_keeps_its_hold_as_unknown(isolated_stack, repo):
    release = threading.Event()
    with serve_raw_http(lambda _handler: release.wait(60)) as provider:
        cli = create_cli_with_key(repo, provider, **isolated_stack.variables)
        agent = f'case "$PURRALLEL_ATTEMPT" in *.1) {build_model_call()};; *) {FIX};; esac'
        goal = cli.run(agent, "--budget", "1", "--detach").expect(0).goal
        wait_until(lambda: provider.seen)
        os.kill(cli.pid("worker"), signal.SIGKILL)
        result = cli("wait", goal, "--json").expect(0)
        release.set()

    assert result.json["cost"] == {"usd": 0, "unknown": True, "at_most": pytest.approx(0.02, 0.5)}
    assert wait_until(lambda: cli("limit", "--json").json["limits"][0]["spent"]) > 1000 * 15


def test_each_goal_uses_the_key_of_its_own_shell_and_no_key_is_stored(repo, stack):
    keys = ["first-key-90817263", "second-key-45362718"]
    with Provider() as provider:
        for key in keys:
            agent = (
                f"{build_model_call(metadata={'user_id': key[:3]})}; "
                f"echo {key} ghp_{'a1' * 18}; {FIX}"
            )
            result = create_cli_with_key(repo, provider, key).run(agent).expect(0)
            assert result.json["cost"] == {"usd": pytest.approx(REPLY_USD), "unknown": False}

    assert [request.headers["x-api-key"] for request in provider.requests] == keys
    assert "[redacted] [redacted]" in stack.logs(result.goal)
    search = ["grep", "-rlsF", "--exclude-dir=work", keys[0], stack.home]
    assert subprocess.run(search, capture_output=True, text=True).stdout == ""
