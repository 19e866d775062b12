"""How much of a budget can a long, cached conversation spend?

The real Claude Code and Codex run a command on every turn, until the gateway stops them. The
scripted provider's usage follows each request's size, and it caches what it has seen. Its bill is
worked out here from list prices, apart from the gateway's metering.

    python -m benchmarks.budgets [AGENT:DOLLARS ...]
"""

import os
import sys
import tempfile
from pathlib import Path

from purrallel.sandbox.workspace.scratch import remove_tree
from tests.support.cli import Cli
from tests.support.programs.agent_clis import get_provider_env, install_agent_cli
from tests.support.provider import Provider, Shell, SizedUsage
from tests.support.repos import Repo

TARGETS = {"2": 0.6, "10": 0.8}
# Dollars for a million tokens: written to the cache, read from it, and output.
RATES = {"claude-opus-5-6": (5, 0.2, 20), "gpt-6.3-astra": (10, 0.4, 40)}
TURN = Shell("seq 500")  # With its call, 750 to 1,000 tokens a turn, and 400 of output.


def compute_bill(provider):
    total = 0
    for request, usage in provider.billed:
        stored, cached, output = RATES[request.body["model"]]
        total += usage.stored * stored + usage.cached * cached + usage.output * output
    return total / 1e6


def measure(repo, home, agent, budget):
    """Print one conversation's result, and return whether it met its target."""
    path = f"{install_agent_cli(agent)}:/usr/bin:/bin"
    with Provider([TURN] * 1000, usage=SizedUsage(output=400)) as provider:
        cli = Cli(repo.path, PATH=path, PURRALLEL_HOME=home, **get_provider_env(provider))
        options = ("--agent", agent, "--budget", budget, "--attempts", "1", "--json")
        result = cli("run", "keep going", "--check", "test -e done", *options).expect(1)

    spent, last = compute_bill(provider), provider.billed[-1][1]
    share, metered = spent / float(budget), result.json["cost"]["usd"]
    print(
        f"{agent} with ${budget}: billed ${spent:.4f} ({share:.0%}, target {TARGETS[budget]:.0%}), "
        f"metered ${metered:.4f}, in {len(provider.billed)} turns, up to {last.read:,} tokens\n"
        f"  {result.reason}",
        flush=True,
    )
    return TARGETS[budget] <= share <= 1 and abs(metered - spent) < 0.01


def main():
    all_cases = [f"{agent}:{budget}" for agent in ("claude", "codex") for budget in TARGETS]
    # The repository is a throwaway, and must not depend on the user's git identity.
    for role in ("AUTHOR", "COMMITTER"):
        os.environ |= {f"GIT_{role}_NAME": "Benchmark", f"GIT_{role}_EMAIL": "benchmark@localhost"}

    root = Path(tempfile.mkdtemp(prefix="purrallel-bench-")).resolve()
    home, repo = str(root / "stack"), Repo.create(root / "repo", {"README": b"Nothing yet.\n"})
    stack = Cli(root, PURRALLEL_HOME=home)
    try:
        stack("up").expect(0)
        met = [measure(repo, home, *case.split(":")) for case in sys.argv[1:] or all_cases]
    finally:
        stack("down").expect(0)
        remove_tree(root)
    sys.exit(0 if all(met) else "A target was missed.")


if __name__ == "__main__":
    main()
