"""Budget enforcement under concurrent model calls."""

import json
import time

import pytest

from tests.support.servers.model_calls import (
    build_anthropic_reply,
    build_model_call,
    create_cli_with_key,
    serve_raw_http,
)

pytestmark = pytest.mark.usefixtures("quick_check", "stack")


def test_racing_agents_with_several_calls_at_once_stay_within_the_budget(repo):
    costs = []

    def report_max_usage(handler):
        output_tokens = json.loads(handler.body)["max_tokens"]
        costs.append((100 * 3 + output_tokens * 15) / 1e6)
        time.sleep(0.05)
        handler.reply(200, build_anthropic_reply(100, output_tokens))

    greedy = (
        f"for _ in 1 2 3; do while {build_model_call(max_tokens=4000)}; do :; done & done; wait"
    )
    with serve_raw_http(report_max_usage) as provider:
        options = ("--agent-cmd", greedy, "--budget", "0.50")
        result = create_cli_with_key(repo, provider).run(greedy, *options, attempts=3).expect(1)

    assert 0.45 < sum(costs) <= 0.50
    assert result.json["cost"] == {"usd": pytest.approx(sum(costs), abs=1e-4), "unknown": False}
    assert result.states == ["failed", "failed"]
    assert all("budget of $0.50" in attempt["reason"] for attempt in result.json["attempts"])
