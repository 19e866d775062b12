"""The current code finishes the goals that the last release left open in a home.

Their workflows fail on replay, and the reconciler restarts them.
"""

import shutil

import psutil
import pytest
from temporalio.api.enums.v1 import EventType

from purrallel.host.home import Home
from purrallel.workers.temporal import connect
from tests.support.cli import Cli, create_sleep_command, wait_for_result
from tests.support.cli import wait_until as until
from tests.support.release import FIRST_RELEASE, LATEST_RELEASE, ROOT, install_release
from tests.support.repos import FIX, QUICK_CHECK, build_retry_agent, site_packages
from tests.support.temporal import wait_until


@pytest.fixture
def current_cli(repo, tmp_path):
    """The current version's CLI, with its own home."""
    cli = Cli(repo.path, PURRALLEL_HOME=str(tmp_path / "stack"))
    yield cli
    cli("down").expect(0)


@pytest.fixture(
    params=[LATEST_RELEASE, pytest.param(FIRST_RELEASE, marks=pytest.mark.slow)],
    ids=["latest", "first"],
)
def release(current_cli, tmp_path, request):
    return install_release(current_cli, tmp_path / "release", request.param)


def start_goal(cli, objective, agent, *more):
    options = ("--check", QUICK_CHECK, "--agent-cmd", agent, "--attempts", "1", "--json")
    return cli.start("run", objective, *options, *more)


async def wait_for_event(temporal, workflow, event_type):
    """Wait for a workflow's history to have an event of this type."""

    async def has_event():
        async for _run in temporal.list_workflows(f"WorkflowId = '{workflow}'"):
            history = await temporal.get_workflow_handle(workflow).fetch_history()
            return any(event.event_type == event_type for event in history.events)
        return False

    await wait_until(has_event, f"the release to start {workflow}")


async def test_todays_code_finishes_the_goals_that_the_release_left(
    release, current_cli, repo, tmp_path
):
    sleep, sleeping = create_sleep_command()
    release("up").expect(0)
    started = [
        start_goal(release, "delivered", FIX),
        start_goal(release, "awaiting approval", FIX, "--review", "person"),
        start_goal(release, "running", build_retry_agent(f"touch half; {sleep}"), "--detach"),
    ]
    delivered, awaiting, running = map(wait_for_result, started)
    assert delivered.expect(0).json["state"] == "delivered"
    assert awaiting.expect(3).json["state"] == "awaiting_approval"
    running.expect(0)
    until(sleeping)

    # Stopping the stack ends the running agent's attempt, and may end its workflow too. An attempt
    # that waits for a slot is sure to leave its workflow half done.
    release("limit", "--repo", ".", "--slots", "0").expect(0)
    queued = wait_for_result(start_goal(release, "queued", FIX, "--detach")).expect(0)
    release("audit", "verify", "--save", head := tmp_path / "head.json").expect(0)

    temporal = await connect(Home(release.home))
    stages = {
        f"{running.goal}.1": EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED,
        f"{queued.goal}.1": EventType.EVENT_TYPE_TIMER_STARTED,
        f"{awaiting.goal}.promote": EventType.EVENT_TYPE_TIMER_STARTED,
    }
    for workflow, event_type in stages.items():
        await wait_for_event(temporal, workflow, event_type)

    # As after an upgrade, it is today's command that stops the release's stack.
    current_cli("down").expect(0)
    assert sleeping() == 0
    current_cli("up").expect(0)

    assert current_cli.show(awaiting.goal).json["state"] == "awaiting_approval"
    assert [current_cli.show(result.goal).json["state"] for result in (running, queued)] == [
        "running"
    ] * 2
    current_cli("limit", "--repo", ".", "--slots", "4").expect(0)
    current_cli("approve", awaiting.goal).expect(0)

    goals = [result.goal for result in (delivered, awaiting, running, queued)]
    results = [current_cli("wait", goal, "--json").expect(0) for goal in goals]
    assert [result.states for result in results] == [
        ["accepted"],
        ["accepted"],
        ["lost", "accepted"],
        ["accepted"],
    ]
    assert results[0].json["commit"] == delivered.json["commit"]
    assert results[1].json["commit"] == awaiting.json["commit"]
    assert repo.changed(results[2].json["branch"]) == ["bills.py", "half"]  # With the saved work.
    assert sorted(repo.list_delivery_branches()) == sorted(f"purrallel/{goal}" for goal in goals)
    for result in results:
        assert repo.git("rev-parse", result.json["branch"]) == result.json["commit"]
        assert current_cli("verify", result.goal, "--json").expect(0).json["decided"]

    assert "delivered" in current_cli("show", delivered.goal).expect(0).out.lower()
    assert "total % people" in current_cli("diff", delivered.goal).expect(0).out
    repo.git("clone", "--no-local", "--single-branch", ".", clone := tmp_path / "clone")
    fetched = (
        current_cli("fetch", delivered.goal, "--repo", clone, "--json").expect(0).json["fetched"]
    )
    assert repo.git("-C", clone, "rev-parse", fetched["branch"]) == delivered.json["commit"]
    current_cli("audit", "verify", "--head", head).expect(0)


@pytest.mark.slow
def test_a_release_whose_files_were_overwritten_is_restarted_with_its_goal_open(
    current_cli, tmp_path
):
    """The release ran its stack from the installation itself, so it cannot finish the goal."""
    release = install_release(current_cli, environment := tmp_path / "release")
    sleep, count_sleepers = create_sleep_command()
    agent = build_retry_agent(f"touch half; {sleep}")
    goal = wait_for_result(start_goal(release, "running", agent, "--detach")).expect(0).goal
    until(count_sleepers)

    # Otherwise the release's worker could need a missing file, and fail the goal, before `wait`.
    psutil.Process(Home(current_cli.home).require_state().services["worker"].pid).suspend()
    packages = site_packages(environment)
    for directory in [path for path in packages.iterdir() if path.is_dir()]:
        shutil.rmtree(directory)
    (packages / "today.pth").write_text(str(ROOT))
    result = release("wait", goal, "--json").expect(0)

    assert "program files were replaced" in result.err
    assert set(result.states[:-1]) == {"lost"}  # The release may lose more before it is stopped.
    assert result.json["attempts"][-1]["candidate"]["files"] == 2  # With the first attempt's file.
