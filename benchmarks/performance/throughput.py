"""One goal's overhead, and goals a second, against bare Temporal on the same server."""

import asyncio
import os
import re
import time

from benchmarks.performance.bare import start_bare_worker
from benchmarks.performance.environment import (
    compute_deltas,
    compute_medians,
    measure_seconds,
    run_shell,
)
from purrallel import Core
from tests.support.repos import BUGGY, CHECK, FIX

ROUNDS, CONCURRENCY = 11, 50
# With this in the repository, each run of pytest ends by printing when it ran.
CONFTEST = """\
import atexit, time

began = time.time()
atexit.register(lambda: print(f"ran from {began} to {time.time()}"))
"""


def count_sequential_runs(spans):
    """Count the most runs that came one after another. Runs that overlap count once."""
    chain, free_at = 0, 0
    for start, ended in sorted(spans, key=lambda span: span[1]):
        if start >= free_at:
            chain, free_at = chain + 1, ended
    return chain


async def measure_overhead(environment):
    cli, repo, rounds = environment.cli, environment.repo, []
    cli("up").expect(0)
    async with start_bare_worker(environment.home) as workflow:
        for number in range(ROUNDS + 1):
            # No round has the base or the candidate of another, so it reuses no earlier run.
            repo.commit({"bills.py": BUGGY, "conftest.py": f"{CONFTEST}# {number}\n"})
            cpu = environment.get_cpu_seconds() | {"command": _get_children_cpu()}
            start = time.perf_counter()
            goal = cli.run(FIX, "--merge").expect(0).goal
            total = time.perf_counter() - start
            used = compute_deltas(
                cpu, environment.get_cpu_seconds() | {"command": _get_children_cpu()}
            )

            # The work is the critical path, run again with no Purrallel and no caches. What runs
            # lose by sharing the machine, and any run that was stopped, count as overhead.
            matches = re.findall(r"ran from ([\d.]+) to ([\d.]+)", cli.logs(goal))
            spans = {(float(start), float(ended)) for start, ended in matches}
            assert spans, "The goal's log does not say when its checks ran."
            work = measure_seconds(run_shell, FIX, repo.path)
            for _ in range(sequential := count_sequential_runs(spans)):
                work += measure_seconds(run_shell, CHECK, repo.path)
                repo.git("clean", "-fdx")

            start = time.perf_counter()
            await workflow()
            temporal = time.perf_counter() - start
            rounds.append(
                {"run": total, "checks_run": len(spans), "checks_in_a_row": sequential}
                | {"work": work, "overhead": total - work, "bare_workflow": temporal}
                | {f"cpu_seconds_in_{name}": value for name, value in used.items()}
            )
    results = compute_medians(rounds[1:])
    return results | {
        "ratio": round(results["overhead"] / results["bare_workflow"], 2),
        "at_most": 4,
    }


def _get_children_cpu():
    return sum(os.times()[2:4])


async def measure_throughput(environment):
    async def measure_rate(one):
        start = time.perf_counter()
        await asyncio.gather(*(one() for _ in range(CONCURRENCY)))
        return CONCURRENCY / (time.perf_counter() - start)

    async def run_goal():
        ended = await core.wait((await submit()).goal)
        assert ended.state == "delivered", ended.reason

    environment.cli("up").expect(0)
    state, rounds = environment.home.require_state(), []
    async with (
        Core(state.get_url("board"), environment.home.read_token("owner")) as core,
        start_bare_worker(environment.home) as workflow,
    ):
        submit = await environment.make_submitter(core, "touch NOTES", CONCURRENCY)
        await run_goal()
        for _ in range(3):
            before = environment.get_cpu_seconds()
            goals = await measure_rate(run_goal)
            used = compute_deltas(before, environment.get_cpu_seconds(), CONCURRENCY)
            rounds.append(
                {"goals_a_second": goals, "workflows_a_second": await measure_rate(workflow)}
            )
    results = compute_medians(rounds)
    ratio = results["goals_a_second"] / results["workflows_a_second"]
    return results | {"ratio": round(ratio, 2), "at_least": 0.33, "cpu_seconds_a_goal": used}
