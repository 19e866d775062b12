"""The baseline: a workflow of eight empty activities, with a worker in a process of its own."""

import asyncio
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    from purrallel.host.home import Home
    from purrallel.workers.temporal import connect


@activity.defn
async def nothing():
    pass


@workflow.defn
class Bare:
    @workflow.run
    async def run(self):
        for _ in range(8):
            await workflow.execute_activity(nothing, start_to_close_timeout=timedelta(minutes=1))


@asynccontextmanager
async def start_bare_worker(home):
    """Yields a function that runs one such workflow to its end."""
    client = await connect(home)

    def run():
        return client.execute_workflow(Bare.run, id=uuid.uuid4().hex, task_queue="bare")

    with subprocess.Popen([sys.executable, __file__, home.root]) as worker:
        try:
            await run()
            yield run
        finally:
            worker.kill()


async def _run_worker(home):
    client = await connect(home)
    await Worker(client, task_queue="bare", workflows=[Bare], activities=[nothing]).run()


if __name__ == "__main__":
    asyncio.run(_run_worker(Home.resolve(sys.argv[1])))
