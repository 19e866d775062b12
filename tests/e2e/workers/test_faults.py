"""Fault tolerance of the embedded stack."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.support.cases.paused_goals import PausedGoals
from tests.support.cli import PROGRAM, Cli, create_sleep_command, wait_for_result, wait_until
from tests.support.cluster import send_signal
from tests.support.marks import mark_slow
from tests.support.repos import FIX, build_retry_agent

pytestmark = pytest.mark.usefixtures("quick_check")

LEASE = 5


@pytest.fixture(scope="module")
def paused_goals(machine, tmp_path_factory):
    goals = PausedGoals(tmp_path_factory.mktemp("faults"), PURRALLEL_LEASE_SECONDS=str(LEASE))
    yield goals
    goals.cli("down").expect(0)


@pytest.fixture
def cli(paused_goals, repo):
    return Cli(repo.path, **paused_goals.cli.variables)


def assert_delivered_once(paused_goals, results):
    for result in results:
        branch = f"purrallel/{result.goal}"
        assert result.states.count("accepted") == 1
        assert [
            name for name in paused_goals.repo.list_delivery_branches() if name.startswith(branch)
        ] == [branch]
        assert paused_goals.repo.git("reflog", "--format=%H", branch) == result.json["commit"]


@pytest.mark.parametrize("service", ["worker", *map(mark_slow, ["board", "temporal", "postgres"])])
def test_a_kill_at_any_step_ends_in_exactly_one_delivery(paused_goals, service):
    goals = paused_goals.pause_at_each_step()

    os.kill(paused_goals.cli.pid(service), signal.SIGKILL)

    assert_delivered_once(paused_goals, paused_goals.release(goals))


def test_temporals_database_is_deleted_mid_run(paused_goals):
    goals = paused_goals.pause_at_each_step()

    shutil.rmtree(paused_goals.cli.home / "temporal")
    os.kill(paused_goals.cli.pid("temporal"), signal.SIGKILL)

    results = paused_goals.release(goals)
    assert_delivered_once(paused_goals, results)
    assert [result.states for result in results] == [["accepted"]] * 4


@pytest.mark.slow
def test_a_frozen_worker_is_taken_over_and_its_partial_work_is_stored(cli, repo):
    sleep, count_sleepers = create_sleep_command()
    goal = (
        cli.run(build_retry_agent(f"echo Old > old.txt; {FIX}{sleep}; true"), "--detach")
        .expect(0)
        .goal
    )
    wait_until(count_sleepers)
    os.kill(frozen := cli.pid("worker"), signal.SIGSTOP)
    count_sleepers(signal.SIGTERM)

    second = cli.start("worker")
    try:
        assert cli("wait", goal, "--json").expect(0).json["attempts"][0]["holds_slot"]
    finally:
        os.kill(frozen, signal.SIGCONT)
        second.terminate()
        wait_for_result(second)

    wait_until(lambda: cli.show(goal).json["attempts"][0]["salvage"])
    after = cli.show(goal)
    assert (after.states[0], after.json["attempts"][0]["candidate"]) == ("lost", None)
    assert "+Old" in cli("diff", f"{goal}.1").expect(0).out
    assert repo.changed(after.json["branch"]) == ["bills.py"]


@pytest.mark.slow
def test_a_dead_workers_last_slot_comes_back_once_its_processes_are_known_gone(cli):
    cli("limit", "--repo", ".", "--slots", "1").expect(0)
    sleep, count_sleepers = create_sleep_command()
    goal = cli.run(build_retry_agent(f"touch half; {sleep}"), "--detach").expect(0).goal
    wait_until(count_sleepers)

    supervisor = (worker := psutil.Process(cli.pid("worker"))).parent()
    supervisor.suspend()  # So that no next worker comes, yet.
    try:
        worker.kill()
        lost = wait_until(lambda: (view := cli.show(goal)).states == ["lost", "queued"] and view)
        assert lost.json["attempts"][0]["holds_slot"]
        assert "waiting for a slot" in lost.reason
    finally:
        supervisor.resume()

    result = cli("wait", goal, "--json").expect(0)
    assert (result.states, count_sleepers()) == (["lost", "accepted"], 0)
    assert not result.json["attempts"][0]["holds_slot"]
    assert result.json["attempts"][1]["candidate"]["files"] == 2


@pytest.mark.slow
def test_an_agent_carries_on_when_the_whole_stack_wakes_from_a_sleep(cli):
    sleep, count_sleepers = create_sleep_command()
    goal = cli.run(f"{sleep}; {FIX}", "--timeout", "15s", "--detach").expect(0).goal
    wait_until(count_sleepers)

    supervisor = psutil.Process(cli.pid("worker")).parent()
    send_signal(everything := [supervisor, *supervisor.children(recursive=True)], signal.SIGSTOP)
    time.sleep(16)  # Longer than the timeout, a lease, and Temporal's wait for a heartbeat.
    send_signal(everything, signal.SIGCONT)
    time.sleep(LEASE)
    count_sleepers(signal.SIGTERM)

    assert cli("wait", goal, "--json").expect(0).states == ["accepted"]


@pytest.mark.slow
def test_a_full_disk_loses_no_work_and_uses_up_no_try(repo, tmp_path):
    """The home is a small file system, in a namespace that the commands enter."""
    (disk := tmp_path / "disk").mkdir()
    mounting = f"mount -t tmpfs -o size=250m tmpfs {disk}; echo; exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-rm", "sh", "-ec", mounting], **pipes) as holder:
        assert holder.stdout.readline()
        enter = ("nsenter", "-U", "-m", "--preserve-credentials", f"--wdns={repo.path}", "-t")
        variables = {"PURRALLEL_HOME": f"{disk}/stack", "PURRALLEL_LEASE_SECONDS": str(LEASE)}
        cli = Cli(repo.path, (*enter, str(holder.pid), PROGRAM), **variables)
        filler, (sleep, count_sleepers) = (
            Path(f"/proc/{holder.pid}/root{disk}/filler"),
            create_sleep_command(),
        )
        try:
            goal = (
                cli.run(build_retry_agent(f"echo Kept > half; {sleep}; true"), "--detach")
                .expect(0)
                .goal
            )
            wait_until(count_sleepers)
            subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=1M"], capture_output=True)
            count_sleepers(signal.SIGTERM)

            repo.commit({"new": "A base that has yet to be stored."})
            assert "disk is full" in cli.run(FIX, "--detach").expect(4).err
            assert "has only" in cli("doctor").expect(4).out
            time.sleep(LEASE)
            filler.unlink()

            result = cli("wait", goal, "--json").expect(0)
            assert result.states[-1] == "accepted"
            assert set(result.states[:-1]) == {"lost"}
            assert wait_until(lambda: "+Kept" in cli("diff", f"{goal}.1").out)
        finally:
            cli("down").expect(0)
