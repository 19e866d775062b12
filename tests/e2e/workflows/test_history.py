"""What an operator reads in Temporal is what happened."""

import shutil
import signal

import pytest
from temporalio.client import WorkflowExecutionStatus

from purrallel import Core
from purrallel.host.home import Home
from purrallel.workers.temporal import connect
from tests.support.cli import create_sleep_command, wait_until
from tests.support.repos import FIX, build_retry_agent
from tests.support.temporal import expect_state, list_activities

pytestmark = pytest.mark.usefixtures("quick_check")


@pytest.fixture
async def temporal(stack):
    return await connect(Home.resolve())


async def test_each_step_is_an_activity_and_a_crash_is_a_failure(cli, temporal):
    sleep, count_sleepers = create_sleep_command()
    with cli.pause_agents():
        goal = cli.run(build_retry_agent(f"touch NOTES; {sleep}; true"), "--detach").expect(0).goal
        wait_until(lambda: "slot" in str(cli.show(goal).json["attempts"]).replace("holds_slot", ""))
        await expect_state(temporal, f"{goal}.1", "queued")
    wait_until(count_sleepers)
    await expect_state(temporal, f"{goal}.1", "running")

    (scratch,) = cli.home.glob(f"work/{goal}.1-*")
    shutil.rmtree(scratch / "git")
    count_sleepers(signal.SIGTERM)
    assert cli("wait", goal, "--json").expect(0).states == ["lost", "accepted"]

    assert (await list_activities(temporal, f"{goal}.1"))[-1] == (
        "run_agent",
        "Run the agent",
        True,
    )
    crashed = await temporal.get_workflow_handle(f"{goal}.1").describe()
    assert crashed.status is WorkflowExecutionStatus.FAILED

    attempt = await list_activities(temporal, f"{goal}.2")
    assert list(dict.fromkeys(name for name, _, _ in attempt)) == [
        "acquire_lease_and_reserve",
        "run_agent",
        "submit",
        "acquire_validation_lease",
        "validate_candidate",
        "record_evidence",
    ]
    assert attempt[-1] == ("record_evidence", "Record the evidence: validated", False)
    assert [name for name, _, _ in await list_activities(temporal, f"{goal}.promote")] == [
        "acquire_promotion_lease",
        "verify_checkpoint",
        "accept",
        "apply_effect",
        "observe_effect",
        "sign_decision",
    ]


async def test_a_cancel_in_temporal_is_recorded_as_that(cli, temporal):
    sleep, count_sleepers = create_sleep_command()
    goal = cli.run(f"{FIX}{sleep}", "--detach", attempts=3).expect(0).goal
    wait_until(count_sleepers)

    await temporal.get_workflow_handle(f"{goal}.1").cancel()

    assert cli("wait", goal, "--json").expect(1).reason == "it was cancelled by the Temporal UI"
    wait_until(lambda: not count_sleepers())
    async with Core.embedded() as core:
        events = await core.audit(goal=goal)
    assert [e.account for e in events if e.command == "cancel-attempt"] == ["the Temporal UI"]
