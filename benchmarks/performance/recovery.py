"""Times recovery: from a service's `kill -9` until four goals, each in another step, deliver."""

import os
import signal
import time

from purrallel.host.home import SERVICES
from tests.support.cases.paused_goals import PausedGoals


async def measure(environment):
    paused, results = PausedGoals(environment.directory), {}
    for service in SERVICES:
        goals, pid = paused.pause_at_each_step(), paused.cli.pid(service)
        start_time = time.perf_counter()
        os.kill(pid, signal.SIGKILL)
        paused.release(goals)
        results[service] = round(time.perf_counter() - start_time, 1)
    return {"seconds": results, "at_most": 30}
