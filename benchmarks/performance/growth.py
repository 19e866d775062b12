"""How the cost grows with the goals that are stored, and with the size of the repository."""

import contextlib
import time
from types import SimpleNamespace

import asyncpg
import psutil

from benchmarks.performance.environment import compute_medians, measure_pss, measure_seconds
from purrallel.host.home import Home
from purrallel.workers.stack import postgres
from tests.support.cases import large_boards
from tests.support.cli import Cli, wait_for_result
from tests.support.repos import BILLS, FIX, Repo

GOALS, FILES, ROUNDS = (100, 100_000), (5_000, 50_000), 11


async def measure_goal_scaling(environment):
    """Measure a small and a large stack in turn. Their goals are copies of a delivered one."""
    stacks = {
        n: Cli(environment.repo.path, PURRALLEL_HOME=f"{environment.directory}/{n}") for n in GOALS
    }
    rounds = []
    try:
        for stored, cli in stacks.items():
            goal = cli.run("touch NOTES", check="true").expect(0).goal
            await _clone_goal(Home(cli.home), goal, stored - 1)
        for _ in range(ROUNDS + 1):
            rounds.append({})
            for stored, cli in stacks.items():
                start_time = time.perf_counter()
                goal = cli.run("touch NOTES", "--detach", check="true").expect(0).goal
                rounds[-1][f"submit_{stored}"] = time.perf_counter() - start_time
                cli("wait", goal).expect(0)
                rounds[-1][f"deliver_{stored}"] = time.perf_counter() - start_time
                rounds[-1][f"status_{stored}"] = measure_seconds(
                    lambda cli=cli: cli("status").expect(0)
                )
    finally:
        for cli in stacks.values():
            cli("down")

    results, (few, many) = compute_medians(rounds[1:]), GOALS
    kinds = ("submit", "deliver", "status")
    ratios = {
        kind: round(results[f"{kind}_{many}"] / results[f"{kind}_{few}"], 2) for kind in kinds
    }
    return results | {"ratios": ratios, "at_most": 1.5}


async def _clone_goal(home, goal, copies):
    db = await asyncpg.connect(f"{postgres.get_url(home)}/furrboard")
    await large_boards.clone_goal(SimpleNamespace(sql=db.execute), goal, copies)
    await db.execute("CHECKPOINT")
    await db.close()


async def measure_file_scaling(environment):
    """Time a whole `run`, and find the peak memory of the command and the worker's processes."""
    environment.cli.run(FIX).expect(0)
    results = {}
    for files in FILES:
        more = {f"src/{n // 100}/m{n}.py": f"VALUE = {n}\n" * 40 for n in range(files)}
        repo = Repo.create(environment.directory / str(files), BILLS)
        repo.git("config", "gc.auto", "0")
        repo.commit(more)
        repo.git("gc", "--quiet")
        rounds = [_measure_run(environment, Cli(repo.path)) for _ in range(3)]
        results |= {f"{name}_{files}": value for name, value in compute_medians(rounds).items()}

    few, many = FILES
    ratios = {
        e: round(results[f"{e}_{many}"] / results[f"{e}_{few}"], 2) for e in ("seconds", "mib")
    }
    return results | {"ratios": ratios, "at_most": many // few}


def _measure_run(environment, cli):
    start_time, peak = time.perf_counter(), 0
    running = cli.start("run", "fix", "--check", "python -m pytest -q tests", "--agent-cmd", FIX)
    roots = [psutil.Process(running.pid), environment.get_process_trees()["worker"][0]]
    while running.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(
                peak, measure_pss([p for e in roots for p in (e, *e.children(recursive=True))])
            )
        time.sleep(0.2)
    elapsed = time.perf_counter() - start_time
    wait_for_result(running).expect(0)
    return {"seconds": elapsed, "mib": peak}
