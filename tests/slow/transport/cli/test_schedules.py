"""Recurring goals, on Temporal's own schedules."""

import asyncio
import shutil

from purrallel.host.home import Home
from purrallel.workers import temporal
from tests.support.cli import wait_until
from tests.support.repos import QUICK_CHECK

FIX_WITH_GREETING = 'echo "# total % people, $GREETING" >> bills.py'


def submit(cli, repo, when, more=""):
    fields = f'objective = "upgrade"\nchecks = "{QUICK_CHECK}"\nschedule = "{when}"\n{more}\n'
    repo.commit({"upgrade.toml": f"{fields}agent_cmds = '{FIX_WITH_GREETING}'\n"})
    return cli("submit", "upgrade.toml", "--json")


def list_schedules(cli):
    return cli("schedule", "--json").expect(0).json["schedules"]


def wait_for_next_goal(cli, after=None):
    """Wait for the one schedule to open a goal that is not `after`."""
    return wait_until(lambda: (last := list_schedules(cli)[0]["last_goal"]) != after and last)


def list_temporal_schedules(cli):
    async def read():
        client = await temporal.connect(Home(cli.home))
        names = [schedule.id async for schedule in await client.list_schedules()]
        return [await client.get_schedule_handle(name).describe() for name in names]

    return asyncio.run(read())


def test_a_goal_recurs_from_the_branch_as_it_is_and_outlives_temporal(isolated_stack, repo):
    cli = isolated_stack
    cli.variables["GREETING"] = "hello"
    saved = submit(cli, repo, "every 3s", 'review = "person"\nenv = "GREETING"').expect(0)
    name = saved.json["schedule"]["id"]
    del cli.variables["GREETING"]

    first = cli("wait", wait_for_next_goal(cli), "--json").expect(3)
    assert first.json["base"] == repo.git("rev-parse", "main")
    wait_until(lambda: list_schedules(cli)[0]["skipped"] == f"{first.goal} was still open.")

    assert cli("schedule", "pause", "upg", "--json").expect(0).json["schedule"]["paused"]
    wait_until(
        lambda: (
            [schedule.schedule.state.paused for schedule in list_temporal_schedules(cli)] == [True]
        )
    )
    cli("approve", first.goal).expect(0)
    repo.commit({"later.txt": "A later commit."})
    repo.git("switch", "--create", "elsewhere", "HEAD~1")
    cli("down").expect(0)
    shutil.rmtree(cli.home / "temporal")
    assert list_schedules(cli)[0]["last_goal"] == first.goal

    cli("schedule", "resume", name).expect(0)
    second = cli("wait", wait_for_next_goal(cli, first.goal), "--json").expect(3)
    assert second.json["base"] == repo.git("rev-parse", "main") != first.json["base"]
    assert second.json["trigger"]["source"] == f"the schedule {name}"
    assert "+# total % people, hello" in cli("diff", second.goal).expect(0).out

    repo.git("branch", "--delete", "--force", "main")
    cli("cancel", second.goal).expect(0)
    wait_until(lambda: "has no branch main" in (list_schedules(cli)[0]["skipped"] or ""))

    cli("schedule", "remove", name).expect(0)
    assert list_schedules(cli) == []
    assert "There is no schedule" in cli("schedule", "pause", name).expect(2).err


def test_temporal_and_furrboard_agree_on_the_next_run(isolated_stack, repo):
    for when in ("30 6 13 * fri Europe/Berlin", "every 7d"):
        saved = submit(isolated_stack, repo, when).expect(0).json["schedule"]
        (stored,) = wait_until(
            lambda when=when: [
                e for e in list_temporal_schedules(isolated_stack) if e.schedule.state.note == when
            ]
        )
        assert f"{stored.info.next_action_times[0]:%Y-%m-%dT%H:%M:%S}Z" == saved["next_at"]

    assert len(list_schedules(isolated_stack)) == 1
    assert (
        "no local branch" in submit(isolated_stack, repo, "daily", 'base = "HEAD~1"').expect(2).err
    )

    async def list_remaining():
        client = await temporal.connect(Home(isolated_stack.home))
        return [schedule async for schedule in await client.list_schedules()]

    isolated_stack("schedule", "remove", saved["id"]).expect(0)
    wait_until(lambda: not asyncio.run(list_remaining()))
