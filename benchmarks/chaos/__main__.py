"""Run goals on a cluster under fault injection, then check invariants. Exit 1 on a violation."""

import argparse
import asyncio
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.chaos import checker
from benchmarks.chaos.faults import FaultInjector, LossyProxy
from benchmarks.chaos.goals import Workload
from purrallel.sandbox.workspace.scratch import remove_tree
from tests.support.cli import PROGRAM
from tests.support.cluster import BOARDS, Cluster

WORKERS = ["proposer-1", "proposer-2", "validator-1", "validator-2", "promoter-1", "promoter-2"]


async def run(cluster, seed, goals, interval):
    start_time, rng = time.monotonic(), random.Random(seed)
    async with (
        LossyProxy([cluster.ports[name] for name in BOARDS], seed) as proxy,
        Workload(cluster) as load,
    ):
        for name in WORKERS:
            cluster.worker(name, url=proxy.url, PATH=load.path)
        injector = FaultInjector(cluster, WORKERS, proxy, random.Random(seed))
        await injector.wait_until_ready()

        submitting = asyncio.create_task(
            load.submit(goals, rng, over=interval * len(injector.fault_types) * 0.9)
        )
        await injector.inject_faults(interval, until=submitting)
        await submitting
        await injector.kill_host(load)
        await injector.wait_for_recovery(load.wait_until_idle())

    remotes = [cluster.remote(name) for name in load.projects]
    results = await checker.check(f"{cluster.postgres}/furrboard", remotes, load.marker, load.peaks)
    results["violations"] += checker.check_logs(cluster.services)
    return {
        "seed": seed,
        "seconds": round(time.monotonic() - start_time),
        "faults": dict(sorted(Counter(injector.injected).items())),
        "replies_dropped": proxy.dropped,
        **results,
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, metavar="S")
    parser.add_argument("--goals", type=int, default=200, metavar="N")
    parser.add_argument("--gap", type=float, default=4, help="seconds between two faults")
    parser.add_argument("--lease", type=float, default=8, help="a lease's term, in seconds")
    parser.add_argument("--without-fencing", action="store_true", help="to see the checker fail")
    parser.add_argument("--keep", action="store_true", help="the directory, with every log")
    options = parser.parse_args()
    if options.goals < 1 or options.gap <= 0:
        parser.error("--goals and --gap must be above 0")

    directory = Path(tempfile.mkdtemp(prefix="purrallel-chaos-")).resolve()
    unfenced = (sys.executable, Path(__file__).with_name("unfenced.py"))
    board = unfenced if options.without_fencing else (PROGRAM, "serve", "board")
    try:
        with Cluster(directory, options.lease, board) as cluster:
            os.environ |= {
                "PURRALLEL_CA_CERT": cluster.certificate,
                "PURRALLEL_HOME": str(directory),
            }
            report = asyncio.run(run(cluster, options.seed, options.goals, options.gap))
    finally:
        if options.keep:
            print(f"Kept {directory}", file=sys.stderr)
        else:
            remove_tree(directory)
    print(json.dumps(report, indent=2))
    sys.exit("\n".join(report["violations"]) or None)


if __name__ == "__main__":
    main()
