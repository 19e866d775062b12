"""What does a goal on a large repository add to the home, and how long does it take?

Each round runs a goal on a new one-line commit, and then one on the same base, which is stored by
then. The agent and the check take no time. Prints JSON, and exits 1 if a target is missed.
"""

import argparse
import json
import random
import sys
import uuid
from functools import partial

from benchmarks.performance.environment import (
    BenchmarkEnvironment,
    compute_medians,
    measure_seconds,
)
from purrallel.host import disk_usage
from tests.support.cli import wait_until

MB, FILE_BYTES = 1_000_000, 50_000
MAX_MB, MAX_RATIO = 2, 1.5


def fill(repo, megabytes):
    """Commit files that do not compress, so that the pack is as large as the tree."""
    rng, files = random.Random(0), range(megabytes * MB // FILE_BYTES)
    repo.git("config", "gc.auto", "0")
    repo.commit({f"data/{n // 50}/{n}.bin": rng.randbytes(FILE_BYTES) for n in files})
    repo.git("gc", "--quiet")


def measure_step(environment, kind, work):
    before = disk_usage.measure_home(environment.home.root)
    elapsed = measure_seconds(work)
    wait_until(
        lambda: not any(environment.home.root.glob("work/*"))
    )  # That is just after the delivery.
    added = {
        k: (v - before[k]) / MB for k, v in disk_usage.measure_home(environment.home.root).items()
    }
    return {
        f"{kind}_seconds": elapsed,
        f"{kind}_mb": added["bytes"],
        f"{kind}_mb_of_artifacts_and_caches": added["artifact_bytes"] + added["cache_bytes"],
    }


def run_goal(environment, *options):
    return environment.cli.run(f"touch {uuid.uuid4().hex}", *options, check="true").expect(0).goal


def commit_one_line(environment):
    environment.repo.commit({"NOTES": f"{uuid.uuid4().hex}\n"})


def run_rebase(environment):
    with environment.cli.pause_agents():
        name = run_goal(environment, "--merge", "--detach")
        commit_one_line(environment)
    environment.cli("wait", name).expect(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()

    with BenchmarkEnvironment() as environment:
        fill(environment.repo, options.megabytes)
        environment.cli("up").expect(0)
        measure, run = partial(measure_step, environment), partial(run_goal, environment)
        results, rounds = measure("first", run), []
        for _ in range(options.rounds):
            commit_one_line(environment)
            rounds.append(measure("new_commit", run) | measure("stored_base", run))
        results |= compute_medians(rounds) | measure("rebase", partial(run_rebase, environment))
        environment.repo.git("update-ref", "-d", "HEAD")  # No stored commit is in the history now.
        commit_one_line(environment)
        results |= measure("rewritten_history", run)

    results["new_commit_mb_at_most"] = max(sample["new_commit_mb"] for sample in rounds)
    results["ratio"] = results["new_commit_seconds"] / results["stored_base_seconds"]
    print(json.dumps({name: round(value, 2) for name, value in results.items()}, indent=2))
    sys.exit(results["new_commit_mb"] > MAX_MB or results["ratio"] > MAX_RATIO)


if __name__ == "__main__":
    main()
