"""Measures the time of `status`, the time to start a stack, and an idle stack's CPU and memory."""

import asyncio
import subprocess
import sys

from benchmarks.performance.environment import compute_deltas, compute_medians, measure_seconds

LIBRARIES = "import httpx2, psutil, pydantic, pydantic_settings, rich.console, typer"
ROUNDS, IDLE = 15, 60


async def measure(environment):
    cli, starts = environment.cli, []
    first = measure_seconds(lambda: cli("up").expect(0))
    for _ in range(5):
        cli("down").expect(0)
        starts.append({"start": measure_seconds(lambda: cli("up").expect(0))})
    for _ in range(10):
        cli.run("touch NOTES", check="true").expect(0)

    rounds = [
        {
            "status": measure_seconds(lambda: cli("status").expect(0)),
            "imports": measure_seconds(subprocess.check_call, [sys.executable, "-c", LIBRARIES]),
        }
        for _ in range(ROUNDS)
    ]
    await asyncio.sleep(10)
    before = environment.get_cpu_seconds()
    await asyncio.sleep(IDLE)
    idle, mib = (
        compute_deltas(before, environment.get_cpu_seconds(), IDLE / 100),
        environment.get_memory_mib(),
    )

    results = compute_medians(rounds)
    return results | {
        "ratio": round(results["status"] / results["imports"], 2),
        "at_most": 2,
        "first_start": round(first, 2),
        **compute_medians(starts),
        "idle_percent_of_a_core": idle | {"all": round(sum(idle.values()), 1)},
        "idle_mib": {
            name: round(value) for name, value in (mib | {"all": sum(mib.values())}).items()
        },
    }
