"""Agents and checks are confined to the sandbox."""

import socket

import pytest

from tests.support.cli import create_sleep_command, wait_until
from tests.support.repos import CHECK, FIX, QUICK_CHECK, Repo

pytestmark = pytest.mark.usefixtures("quick_check")


def test_the_agent_cannot_read_the_checks_own_script(cli, repo):
    repo.script("my-check", f"{QUICK_CHECK}  # check-secret")
    result = cli.run(f"cat my-check; echo true > my-check; {FIX}", check="./my-check").expect(0)

    assert "check-secret" not in cli.logs(result.goal)
    assert repo.changed(result.json["branch"]) == ["bills.py"]


def test_a_listener_on_the_hosts_loopback_is_out_of_reach(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"import socket; socket.create_connection({listener.getsockname()}, 5)"
        result = cli.run(f'python -c "{connect}"').expect(1)

        assert "Connection refused" in result.reason
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_detached_child_ends_with_its_agent(cli):
    sleep, count_sleepers = create_sleep_command()
    cli.run(f"{FIX}setsid {sleep} & sleep 0.2; kill -0 $!").expect(0)

    assert count_sleepers() == 0


def test_each_cap_stops_its_workload_by_name_and_other_attempts_go_on(cli, repo):
    caps = '[caps]\nmemory = "200MiB"\ndisk = "30MiB"\noutput = "5MiB"\nprocesses = 40\n'
    repo.commit({"purrallel.toml": caps})
    workloads = [
        ("memory cap of 200 MiB", "python -c 'import time; x = b\"x\" * 2**29; time.sleep(60)'"),
        ("cap of 40 processes", "for _ in $(seq 200); do sleep 60 & done; wait"),
        ("disk cap of 30 MiB", "head -c 100M /dev/zero > big; sleep 60"),
        ("disk cap of 30 MiB", "exec > /tmp/big; rm /tmp/big; head -c 100M /dev/zero; sleep 60"),
        ("output cap of 5 MiB", "yes"),
    ]
    goal = cli.race([workload for _, workload in workloads], "--detach").expect(0).goal
    cli.run(FIX).expect(0)

    attempts = cli("wait", goal, "--json").expect(1).json["attempts"]
    for (cap, _), attempt in zip(workloads, attempts, strict=True):
        assert cap in attempt["reason"]


def test_a_check_that_passes_a_cap_on_the_candidate_rejects_it(cli, repo):
    repo.commit({"purrallel.toml": '[caps]\nmemory = "200MiB"\n'})
    workload = "echo 'import time; x = b\"x\" * 2**29; time.sleep(20)' >> bills.py"

    assert "memory cap" in cli.run(FIX + workload, check=CHECK).expect(1).reason


def test_a_link_in_the_candidate_cannot_steer_a_mount_onto_the_host(cli, repo, tmp_path):
    (target := tmp_path / "target").mkdir()
    repo.script("tools/check", QUICK_CHECK)
    cli.run(f"{FIX}ln -s /oldroot{target} tools", check="tools/check").expect(0)

    assert list(target.iterdir()) == []


def test_a_blocked_sandbox_is_an_error_with_the_remedy(isolated_stack, repo, tmp_path, machine):
    blocked = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
    Repo(tmp_path).script("bin/bwrap", blocked)
    isolated_stack.variables["PATH"] = f"{tmp_path}/bin:{machine}/python/bin:/usr/bin:/bin"
    mark = tmp_path / "ran"

    result = isolated_stack.run(f"touch {mark}", check=f"touch {mark}").expect(4)
    assert "AppArmor" in result.err
    assert result.states == []
    assert not mark.exists()
    assert "AppArmor" in isolated_stack("doctor").expect(4).out


def test_nothing_is_left_in_the_work_directory(cli):
    goal = cli.run(f"{FIX}mkdir -p /tmp/a/b; chmod 000 /tmp/a").expect(0).goal

    wait_until(lambda: not list((cli.home / "work").glob(f"*{goal}*")))


def test_an_agent_that_times_out_leaves_partial_work_and_no_process(cli, repo):
    sleep, count_sleepers = create_sleep_command()
    result = cli.run(f"{FIX}setsid {sleep} & {sleep}", "--timeout", "1s").expect(1)

    assert (result.states, count_sleepers()) == (["failed"], 0)
    assert "timed out after 1s" in result.reason
    assert result.json["attempts"][0]["salvage"]["files"] == 1
    assert repo.list_delivery_branches() == []
