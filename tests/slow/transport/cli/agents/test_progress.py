"""A run that takes long says how far it has got."""

import asyncio
import json

from purrallel.host.home import Home
from purrallel.workers.temporal import connect
from tests.support.cli import create_sleep_command, wait_for_result, wait_until


async def test_a_baselines_progress_reaches_the_terminal_and_temporal(cli, repo):
    sleep, _ = create_sleep_command()
    tests = f"import os\ndef test_a(): pass\ndef test_b(): os.system({sleep!r})\n"
    repo.commit({"test_long.py": tests})
    checks = ("--check", "python -m pytest test_long.py")
    goal = cli.run("true", *checks, "--detach", check="true").expect(0).goal
    handle = (await connect(Home.resolve())).get_workflow_handle(f"{goal}.baseline")

    line = "baseline (python -m pytest test_long.py): 1 of 2 tests"
    wait_until(lambda: line in cli("show", goal).out)
    waiting = cli.start("wait", goal)
    assert any(line in text for text in waiting.stderr)

    heartbeats = []
    async with asyncio.timeout(60):
        while not any(text.startswith("baseline: 1 of 2 tests") for text in heartbeats):
            (activity,) = (await handle.describe()).raw_description.pending_activities
            heartbeats = [
                json.loads(payload.data) for payload in activity.heartbeat_details.payloads
            ]
            await asyncio.sleep(0.2)
    cli("cancel", goal)
    wait_for_result(waiting)
