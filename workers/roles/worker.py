"""The worker process: the workflows, and each role on its own task queues with its own token."""

import asyncio
import inspect
import os
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial

import structlog
import uvloop
from genai_prices import UpdatePrices
from genai_prices.data_snapshot import get_snapshot
from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions
from temporalio.workflow import NondeterminismError

from purrallel.activities.interface import WORKFLOW_QUEUE
from purrallel.activities.promoter.schedules import Scheduler
from purrallel.activities.promoter.steps import Promoter
from purrallel.activities.proposer import partial_work
from purrallel.activities.proposer.steps import Proposer
from purrallel.activities.runtime.status import StatusReader
from purrallel.activities.runtime.step_runner import StepRunner, reject_unknown_activity
from purrallel.activities.validator.steps import Validator
from purrallel.client.stack.worker_options import WorkerOptions
from purrallel.client.worker import WorkerClient
from purrallel.commands import RegisterKey
from purrallel.domain.furrboard.jobs import IMAGES, format_queue_name
from purrallel.gateway.rate_limits import RateLimits
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.host.signing import Signer
from purrallel.models.agents import KINDS
from purrallel.models.states import Role
from purrallel.models.tokens import hash_token
from purrallel.sandbox import bubblewrap, caches
from purrallel.sandbox.host import Host
from purrallel.sandbox.oci import engines
from purrallel.workers import temporal
from purrallel.workers.background import run_periodically, wait_for_shutdown
from purrallel.workers.roles.capacity import Capacity
from purrallel.workers.roles.credentials import sign_in
from purrallel.workflows.attempt import AttemptWorkflow
from purrallel.workflows.baseline import BaselineWorkflow
from purrallel.workflows.effect import EffectWorkflow
from purrallel.workflows.promotion import PromotionWorkflow
from purrallel.workflows.schedule import ScheduleWorkflow

log = structlog.get_logger()

Activities = list[Callable[..., object]]

WORKFLOWS = [BaselineWorkflow, AttemptWorkflow, PromotionWorkflow, EffectWorkflow, ScheduleWorkflow]
RUNNER = SandboxedWorkflowRunner(
    restrictions=SandboxRestrictions.default.with_passthrough_modules("purrallel")
)
# Agents are bounded by the board's limits, and the runs of checks by the harness's scheduler. A
# validator takes only a few leases a core, so that a cluster's other workers get their share.
_MAX_LEASES = {Role.PROPOSER: 500, Role.VALIDATOR: 6 * (os.cpu_count() or 1), Role.PROMOTER: 20}
_SAVE_WORK_TIMEOUT = 15
_HEARTBEAT_INTERVAL = timedelta(seconds=4)


def main() -> None:
    options = WorkerOptions.model_validate_json(sys.argv[2]) if sys.argv[2:] else WorkerOptions()
    uvloop.run(_serve(Home.resolve(), options))


async def _serve(home: Home, options: WorkerOptions) -> None:
    home.create()
    settings, host, pauses = Settings.read(), Host(home.root), RateLimits()
    threads = ThreadPoolExecutor(2 * (options.slots or 0) + 2 * sum(_MAX_LEASES.values()))
    asyncio.get_running_loop().set_default_executor(threads)

    async with AsyncExitStack() as stack:
        get_snapshot()  # The price list takes a while to load, and no request should wait for that.
        if settings.refresh_prices:
            stack.enter_context(UpdatePrices())
        cores = await sign_in(home, options.role, stack)
        client = await temporal.connect(None if settings.url else home)

        runner, offers = StepRunner(host), _detect_capabilities()
        steps: Activities = []
        role_workers: list[Worker] = []
        for role, core in cores.items():
            steps += (own := _list_activities(await _create_role(role, core, runner, home, pauses)))
            own += _list_activities(Scheduler(core, home.root)) if role is Role.PROMOTER else []
            for need in [None] if role is Role.PROMOTER else [None, *offers]:
                capacity = Capacity(runner, role, options.slots or _MAX_LEASES[role])
                runner.capacities[format_queue_name(role, need)] = capacity
                role_workers.append(
                    _create_role_worker(client, format_queue_name(role, need), own, capacity)
                )
        steps += _list_activities(StatusReader(core, runner))
        step_workers = [
            _create_workflow_worker(client, steps),
            _create_step_worker(client, runner, steps),
        ]
        background = [
            run_periodically(
                partial(partial_work.clean_abandoned, cores.get(Role.PROPOSER), host), pause=3
            ),
            run_periodically(partial(asyncio.to_thread, caches.trim_caches, host), pause=60),
            run_periodically(partial(_write_heartbeat, home, list(cores.values())), pause=20),
        ]

        async with asyncio.TaskGroup() as group:
            # Store a dead worker's partial work before the attempt that inherits it starts.
            first_sweep = group.create_task(
                partial_work.clean_abandoned(cores.get(Role.PROPOSER), host)
            )
            await asyncio.wait([first_sweep], timeout=_SAVE_WORK_TIMEOUT)
            for worker in (*step_workers, *role_workers):
                group.create_task(worker.run())
            tasks = [group.create_task(loop) for loop in background]
            log.info("ready", roles=list(cores), offers=offers, name=runner.name)

            await wait_for_shutdown()
            runner.capacities.clear()
            for worker in role_workers:
                group.create_task(worker.shutdown())
            await _drain(runner, options.drain)
            for worker in step_workers:
                group.create_task(worker.shutdown())
            for task in tasks:
                task.cancel()


async def _drain(runner: StepRunner, timeout: float) -> None:
    """Let the held leases finish. After `timeout`, or a second signal, stop them."""
    log.info("draining", seconds=timeout)
    waits = [
        asyncio.create_task(coroutine)
        for coroutine in (runner.wait_until_drained(), wait_for_shutdown())
    ]
    await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    await runner.close(_SAVE_WORK_TIMEOUT)
    for task in waits:
        task.cancel()


async def _write_heartbeat(home: Home, cores: list[WorkerClient]) -> None:
    """For a health check: the file is fresh while the board takes this worker's tokens.

    A cluster's worker must also be able to start a sandbox.
    """
    for core in cores:
        await core.holder()
    if Settings.read().url:  # On one machine, `doctor` tries the sandbox.
        await asyncio.to_thread(bubblewrap.require_working, Host(home.root).scratch)
    home.heartbeat_path.touch()


def _detect_capabilities() -> list[str]:
    agents = [name for name, kind in KINDS.items() if kind.package and shutil.which(name)]
    return [*agents, IMAGES] if engines.locate() else agents


async def _create_role(
    role: Role, core: WorkerClient, runner: StepRunner, home: Home, pauses: RateLimits
) -> object:
    if role is Role.PROPOSER:
        return Proposer(runner, core, pauses)
    signer = Signer.load(home, role)
    await core.execute(RegisterKey(pem=signer.pem), f"key/{hash_token(signer.pem)}")
    if role is Role.VALIDATOR:
        return Validator(runner, core, pauses, signer)
    return Promoter(runner, core, signer, home.trust_directory)


def _list_activities(role: object) -> Activities:
    """Each public method of a role's class is an activity."""
    return [method for name, method in inspect.getmembers(role, inspect.ismethod) if name[0] != "_"]


def _create_workflow_worker(client: Client, local_activities: Activities) -> Worker:
    return Worker(
        client,
        task_queue=WORKFLOW_QUEUE,
        workflows=WORKFLOWS,
        workflow_runner=RUNNER,
        # A history that another version recorded may not replay. The reconciler then restarts it.
        workflow_failure_exception_types=[NondeterminismError],
        activities=[*local_activities, reject_unknown_activity],
        no_remote_activities=True,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
    )


def _create_role_worker(
    client: Client, queue: str, activities: Activities, capacity: Capacity
) -> Worker:
    """All workers of a role share this queue. Whichever takes a job from it acquires its lease."""
    return Worker(
        client,
        task_queue=queue,
        activities=[*activities, reject_unknown_activity],
        tuner=capacity.tuner,
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
        max_heartbeat_throttle_interval=_HEARTBEAT_INTERVAL,
        graceful_shutdown_timeout=timedelta(seconds=_SAVE_WORK_TIMEOUT),
    )


def _create_step_worker(client: Client, runner: StepRunner, activities: Activities) -> Worker:
    """This worker's own queue, for the steps under the leases that it holds."""
    return Worker(
        client,
        task_queue=runner.name,
        activities=activities,
        max_concurrent_activities=10_000,  # The leases bound them.
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
        max_heartbeat_throttle_interval=_HEARTBEAT_INTERVAL,
    )
