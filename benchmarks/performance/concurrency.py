"""A hundred attempts at once, whose agents sleep for three lease terms."""

import asyncio
import signal
from collections import Counter

from benchmarks.performance.environment import compute_deltas, measure_pss
from purrallel import Core
from tests.support.cli import create_sleep_command

ATTEMPTS, HOLD_SECONDS = 100, 60


async def measure(environment):
    environment.cli("up").expect(0)
    sleep, sleeping = create_sleep_command()
    async with Core.embedded() as core:
        warm = await environment.make_submitter(core, "touch NOTES", ATTEMPTS)
        await core.wait((await warm()).goal)
        before = environment.get_memory_mib()

        submit = await environment.make_submitter(core, f"touch NOTES; {sleep}; true", ATTEMPTS)
        goals = [(await submit()).goal for _ in range(ATTEMPTS)]
        while sleeping() < ATTEMPTS:
            await asyncio.sleep(1)
        cpu = environment.get_cpu_seconds()
        await asyncio.sleep(HOLD_SECONDS)
        cores, held = (
            compute_deltas(cpu, environment.get_cpu_seconds(), HOLD_SECONDS),
            environment.get_memory_mib(),
        )
        agents = [
            per_attempt
            for per_attempt in environment.get_process_trees()["worker"]
            if per_attempt.name() in ("sh", "sleep")
        ]
        held["worker"] -= measure_pss(agents)

        at_once = sleeping(signal.SIGTERM)
        ended = [await asyncio.wait_for(core.wait(goal), 600) for goal in goals]
        events = [event for goal in goals for event in await core.audit(goal=goal)]

    process = compute_deltas(before, held, ATTEMPTS)
    return {
        "at_once": at_once,
        "attempts": Counter(attempt.state for goal in ended for attempt in goal.attempts),
        "leases_lost": sum(event.command in ("expire-leases", "report-fault") for event in events),
        "mib_each": round(sum(process.values()), 1),
        "under": 10,
        "mib_each_by_service": process,
        "cores_while_held": cores,
    }
