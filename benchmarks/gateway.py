"""How much does the gateway add to the time to the first byte of a streamed reply?

A real goal's agent calls a scripted provider from its sandbox, with no pause between calls. Each
call that arrives there sets off a direct one, so that both kinds meet the same load.
"""

import json
import math
import os
import re
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import gateway_client
from purrallel.sandbox.workspace.scratch import remove_tree
from tests.support.cli import Cli, wait_until
from tests.support.provider import Provider
from tests.support.repos import Repo
from tests.support.servers.model_calls import KEY, REPLY_USD, create_cli_with_key

DELAY = 0.5
CALLS = 60
TOTAL = 1 + CALLS  # The first opens the connections and loads the prices, and is shown apart.
TARGET = 1.03
# A request could cost about $0.10, and all of them cost $0.30. With budget for fewer than eight
# such requests, the gateway reserves nothing ahead, so each request waits for the board.
BUDGETS = {"ample": "100", "tight": "0.60"}


def measure(repo, home, budget):
    """The timings of the direct calls, and of those through the gateway."""
    with Provider(delay=DELAY) as provider:
        cli = create_cli_with_key(repo, provider, PURRALLEL_HOME=home)
        agent = f"python3 -I -S client.py {TOTAL} > timings && cat timings"
        options = ("--budget", budget, "--detach")
        goal = cli.run(agent, *options, check="test -s timings").expect(0).goal

        def count_arrivals():
            return sum(request.headers.get("x-api-key") == KEY for request in provider.requests)

        direct, calls = [], gateway_client.measure_first_byte(provider.url, "direct")
        while len(direct) < TOTAL:
            wait_until(lambda: count_arrivals() > len(direct))
            direct.append(next(calls))
        cost = cli("wait", goal, "--json").expect(0).json["cost"]

    proxied = json.loads(re.search(r"timings (\[[\d., ]+\])", cli.logs(goal))[1])
    counts = {
        "timed by the agent": len(proxied),
        "sent by the gateway": count_arrivals(),
        "sent directly": len(provider.requests) - count_arrivals(),
        "charged for": round(cost["usd"] / REPLY_USD),
    }
    if set(counts.values()) != {TOTAL} or cost["unknown"]:
        sys.exit(f"Each count should be {TOTAL}, and the cost known: {counts}, {cost}")
    return direct, proxied


def compute_p95(timings):
    return sorted(timings)[math.ceil(0.95 * len(timings)) - 1]


def report(name, direct, proxied):
    print(f"{name} budget (${BUDGETS[name]}), load {os.getloadavg()[0]:.1f}")
    rows = {
        "first": (direct[0], proxied[0]),
        "median": (statistics.median(direct[1:]), statistics.median(proxied[1:])),
        "p95": (compute_p95(direct[1:]), compute_p95(proxied[1:])),
    }
    for row, (baseline, metered) in rows.items():
        times = f"direct {baseline * 1000:6.1f} ms   gateway {metered * 1000:6.1f} ms"
        print(f"  {row:7} {times}   ratio {metered / baseline:.3f}", flush=True)


def main():
    print(f"{CALLS} calls each way after the first, on {os.cpu_count()} cores.")
    print(f"The target is a ratio of at most {TARGET} at p95, with an ample budget.")
    # The repository is a throwaway, and must not depend on the user's git identity.
    for role in ("AUTHOR", "COMMITTER"):
        os.environ |= {f"GIT_{role}_NAME": "Benchmark", f"GIT_{role}_EMAIL": "benchmark@localhost"}

    root = Path(tempfile.mkdtemp(prefix="purrallel-bench-")).resolve()
    home = str(root / "stack")
    repo = Repo.create(root / "repo", {"client.py": Path(gateway_client.__file__).read_bytes()})
    stack = Cli(root, PURRALLEL_HOME=home)
    try:
        stack("up").expect(0)
        for name, budget in BUDGETS.items():
            report(name, *measure(repo, home, budget))
    finally:
        stack("down").expect(0)
        remove_tree(root)


if __name__ == "__main__":
    main()
