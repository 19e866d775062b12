"""A worker's leases and steps, against the real board and with no Temporal."""

import asyncio
import dataclasses

import pytest
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from purrallel import commands
from purrallel.activities.interface import LEASE_ENDED, StepCall
from purrallel.activities.promoter.effects.execution import Executor
from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.activities.runtime.step_runner import StepRunner
from purrallel.domain.furrboard.jobs import Job
from purrallel.models.results.effects import EffectState
from purrallel.models.states import Role, Step
from purrallel.sandbox.host import Host
from purrallel.sandbox.spec import StoppedError


@pytest.fixture
async def goal(board_server, repo):
    return await board_server.create_validated_goal(
        commit=repo.git("rev-parse", "HEAD"), checkout=str(repo.path)
    )


@pytest.fixture
async def lease(board_server, goal, tmp_path):
    """A promoter's lease with a term of 1 s on the worker. Nothing renews it yet."""
    grant = await board_server.take_lease(goal, Step.PROMOTE)
    return HeldLease(board_server.promoter, Host(tmp_path), grant.model_copy(update={"term": 1}))


@pytest.fixture
async def apply_effect(board_server, goal, lease, repo):
    """Return a function that creates the goal's branch, after a full term with no renewal."""
    await lease.report(commands.Accept(grant=lease.grant, commit=repo.git("rev-parse", "HEAD")))
    executor = Executor(lease)
    executor.terms = await board_server.promoter.terms(goal)
    effect = executor.record_status((await board_server.owner.goal(goal)).effects[0])
    await asyncio.sleep(lease.grant.term)
    return lambda: executor.apply(effect.id)


async def test_an_executor_acts_once_the_board_has_renewed_its_lease(lease, apply_effect, repo):
    apply_task = asyncio.create_task(apply_effect())
    await asyncio.sleep(0.3)
    assert not repo.list_delivery_branches()

    renewal_task = asyncio.create_task(lease.run_until_ended())
    await apply_task
    assert repo.list_delivery_branches()
    lease.end(None)
    await renewal_task


async def test_an_executor_that_is_stopped_first_blocks_nothing(
    lease, apply_effect, repo, board_server, goal
):
    lease.stop.set()
    with pytest.raises(StoppedError):
        await apply_effect()

    assert not repo.list_delivery_branches()
    assert (await board_server.owner.goal(goal)).effects[0].state is EffectState.ABSENT


async def test_a_renewal_that_raises_any_exception_is_retried(
    lease, board_server, goal, monkeypatch
):
    execute, errors = lease.core.execute, [ValueError("Expecting value: line 1 column 1")]

    async def fail_once(*arguments):
        if errors:
            raise errors.pop()
        await board_server.owner.cancel(goal)
        return await execute(*arguments)

    monkeypatch.setattr(lease.core, "execute", fail_once)
    await asyncio.wait_for(lease.run_until_ended(), 30)

    assert lease.stop.is_set()
    assert (await board_server.owner.goal(goal)).state == "cancelled"


async def test_a_background_task_that_dies_ends_its_lease(lease, board_server, goal, monkeypatch):
    async def raise_error():
        raise KeyError("lost")

    monkeypatch.setattr(lease.output, "stream", raise_error)
    await asyncio.wait_for(lease.run_until_ended(), 30)

    assert lease.stop.is_set()
    fault = (await board_server.owner.audit(goal=goal))[-1]
    assert (fault.command, fault.arguments["reason"]) == (
        "report-fault",
        "its worker failed: 'lost'",
    )


@dataclasses.dataclass
class Counter:
    take_lease: HeldLease
    run_count: int = 0

    async def count(self):
        self.run_count += 1
        return self.run_count

    async def raise_error(self):
        raise ValueError("what an agent printed")


@pytest.fixture
async def run_step(board_server, goal, tmp_path):
    """Runs a step of `Counter` under a promoter's lease, as its activity would."""
    runner, job = StepRunner(Host(tmp_path)), Job(step=Step.PROMOTE, goal=goal)

    async def begin():
        return Counter(
            await runner.take_lease(
                board_server.promoter, runner.build_lease_request(job, job.step)
            )
        )

    grant = (await ActivityEnvironment().run(runner.acquire, job, Role.PROMOTER, begin)).grant
    assert (await board_server.promoter.get_job_status(goal, job.workflow_id)).held == grant
    yield lambda step, number: ActivityEnvironment().run(
        runner.run, StepCall(grant=grant, number=number), Counter, step
    )
    await runner.close(10)


async def test_a_step_runs_once_however_often_it_is_requested(run_step):
    assert [await run_step(Counter.count, number) for number in (1, 1, 2, 1)] == [1, 1, 2, 1]


async def test_a_crash_fails_its_activity_and_releases_the_lease(run_step, board_server, goal):
    with pytest.raises(ApplicationError) as crash:
        await run_step(Counter.raise_error, 1)

    assert crash.value.type == "ValueError"
    assert "printed" not in str(crash.value)
    assert (await board_server.promoter.get_job_status(goal, f"{goal}.promote")).held is None
    with pytest.raises(ApplicationError) as later:
        await run_step(Counter.count, 2)
    assert later.value.type == LEASE_ENDED
