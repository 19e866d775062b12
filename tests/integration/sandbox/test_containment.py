"""Sandbox isolation, with the same guarantees under bubblewrap and podman."""

import socket
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from purrallel.sandbox.spec import Access, Mount, StoppedError
from purrallel.sandbox.workspace.scratch import Scratch
from purrallel.support.files import try_lock
from tests.support.cli import create_sleep_command, wait_until
from tests.support.marks import mark_slow
from tests.support.programs import podman
from tests.support.repos import BUGGY
from tests.support.sandboxes import CAP_VIOLATIONS, Sandbox, build_detached_command, start_worker


@pytest.fixture(params=["bubblewrap", mark_slow("podman")])
def sandbox(request, repo, tmp_path, monkeypatch):
    if request.param == "bubblewrap":
        yield Sandbox.create(tmp_path / "site", repo, None)
    else:
        engine, image = podman.get_shared_podman()
        monkeypatch.setenv("PURRALLEL_OCI_ENGINE", str(engine.program))
        yield Sandbox.create(tmp_path / "site", repo, image)
        assert engine.containers() == []


def test_a_command_works_on_the_workspace_at_the_checkouts_path(sandbox, repo, tmp_path):
    (tmp_path / "input").write_text("from stdin\n")
    command = "pwd; cat; echo complaint >&2; echo changed > bills.py; exit 125"
    result = sandbox.run(command, stdin=tmp_path / "input")

    assert (result.code, result.exceeded_cap) == (125, None)
    assert (
        result.output == sandbox.captured_output.decode() == f"{repo.path}\nfrom stdin\ncomplaint\n"
    )
    assert (sandbox.workspace.tree / "bills.py").read_text() == "changed\n"
    assert (repo.path / "bills.py").read_text() == BUGGY


def test_the_users_secrets_and_proxies_are_hidden(sandbox, monkeypatch):
    secret = uuid.uuid4().hex
    monkeypatch.setenv("API_KEY", secret)
    monkeypatch.setenv("http_proxy", f"http://{secret}@127.0.0.1:1")
    (file := Path.home() / "made-up-secret").write_text(secret)
    value = "it's $HOME,\nin two lines"
    result = sandbox.run(f"env; cat /proc/[0-9]*/environ {file}", variables={"NAMED": value})

    assert f"NAMED={value}\n" in sandbox.captured_output.decode()
    assert "made-up-secret: No such file" in result.output
    assert secret.encode() not in sandbox.captured_output
    assert b"_proxy" not in sandbox.captured_output.lower()


def test_the_home_directory_contains_only_home_files(sandbox):
    assert sandbox.run("touch ~/left /tmp/left").code == 0
    files = {".tool/settings": "given"}
    result = sandbox.run("ls ~/left /tmp/left; echo $HOME; cat ~/.tool/settings", home_files=files)

    assert result.output.count("No such file") == 2
    assert result.output.endswith(f"\n{sandbox.env().home}\ngiven")
    with pytest.raises(ValueError, match="not a path inside the home"):
        sandbox.run("true", home_files={"../outside": ""})


def test_it_has_no_privilege_and_sees_only_its_own_processes(sandbox):
    command = "id -un; cat /proc/self/status; nproc; echo /proc/[0-9]*"
    lines = sandbox.run(command, caps={"cpus": 1}).output.splitlines()
    status = dict(line.split(":\t", 1) for line in lines if ":\t" in line)

    assert lines[0] == "agent"
    assert status["Uid"].split() == ["1000"] * 4
    assert {int(status[name], 16) for name in ("CapEff", "CapPrm", "CapAmb")} == {0}
    assert status["NoNewPrivs"] == "1"
    assert lines[-2] == "1"
    assert len(lines[-1].split()) <= 2


def test_only_temporary_directories_and_writable_mounts_are_writable(sandbox, tmp_path):
    mounts = []
    for access in Access:
        (source := tmp_path / f'{access.name}, "quoted"').mkdir()
        mounts.append(Mount(source, Path("/mounted", access.name), access))
    read_only = "/ /etc /bin /dev /data /run /mounted/READ"
    writable = "/tmp /var/tmp /dev/shm /mounted/WRITE /mounted/EPHEMERAL"
    command = f"for at in {read_only} {writable}; do touch $at/new 2>/dev/null && echo $at; done"
    result = sandbox.run(f"{command}; touch /new", mounts=mounts)

    assert result.output.splitlines()[:-1] == writable.split()
    assert "Read-only file system" in result.output
    assert [mount.access for mount in mounts if (mount.source / "new").exists()] == [Access.WRITE]


def test_a_link_in_the_candidate_does_not_move_a_mount(sandbox, repo, tmp_path):
    (link_target := tmp_path / "elsewhere").mkdir()
    (tmp_path / "tool").write_text("the tool")
    env = sandbox.env()
    workspace = env.create_workspace("planted", env.terms.base.commit)
    (workspace.tree / "bin").symlink_to(link_target)
    mounts = [Mount(tmp_path / "tool", repo.path / "bin/tool")]
    result = env.run("cat bin/tool", workspace, timeout=30, variables={}, mounts=mounts)

    assert result.output == "the tool"
    assert list(link_target.iterdir()) == []


def test_a_listener_on_the_hosts_loopback_cannot_be_reached(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        code = f"from socket import *; print(if_nameindex()); socket().connect({address})"
        result = sandbox.run(f'$PYTHON -c "{code}"')

        assert "ConnectionRefusedError" in result.output
        assert "[(1, 'lo')]" in result.output
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_mounted_socket_and_its_own_loopback_work(sandbox):
    code = (
        "from socket import *; own = create_server(('127.77.0.1', 0)); "
        "create_connection(own.getsockname()); "
        "way = socket(AF_UNIX); way.connect('/way/out'); way.send(b'hello')"
    )
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{directory}/out")
        listener.listen()
        result = sandbox.run(f'$PYTHON -c "{code}"', mounts=[Mount(Path(directory), Path("/way"))])

        assert (result.code, result.output) == (0, "")
        with listener.accept()[0] as connection:
            assert connection.recv(5) == b"hello"


def test_a_detached_child_ends_with_the_command(sandbox):
    sleep_command, count_sleepers = create_sleep_command()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(
            sandbox.run,
            f"{build_detached_command(sleep_command)} until [ -e go ]; do sleep 0.1; done",
        )
        wait_until(count_sleepers)
        (sandbox.workspace.tree / "go").touch()
        assert (future.result().code, count_sleepers()) == (0, 0)


def test_a_detached_child_ends_at_the_timeout(sandbox):
    sleep_command, count_sleepers = create_sleep_command()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(
            sandbox.run, f"{build_detached_command(sleep_command)} sleep 60", timeout=2
        )
        wait_until(count_sleepers)
        assert (future.result().exceeded_cap, count_sleepers()) == ("it timed out after 2s", 0)


def test_a_running_command_streams_hides_its_variables_and_stops_when_asked(sandbox):
    (sleep_command, count_sleepers), value = create_sleep_command(), uuid.uuid4().hex
    with ThreadPoolExecutor() as pool:
        command = f"trap '' TERM; {build_detached_command(sleep_command)} echo so far; sleep 60"
        future = pool.submit(sandbox.run, command, variables={"NAMED": value})
        wait_until(lambda: count_sleepers() and sandbox.captured_output == b"so far\n")
        command_lines = str([process.info for process in psutil.process_iter(["cmdline"])])

        stop_time = time.monotonic()
        sandbox.stop.set()
        with pytest.raises(StoppedError):
            future.result()
    assert time.monotonic() - stop_time < 30  # It did not wait for the sleep to end.
    assert count_sleepers() == 0
    assert value not in command_lines


def test_everything_ends_with_a_killed_worker_before_its_lock_is_free(sandbox):
    sleep_command, count_sleepers = create_sleep_command()
    with start_worker(sandbox, f"{build_detached_command(sleep_command)} sleep 60") as worker:
        wait_until(count_sleepers)
        (directory,) = set(sandbox.host.scratch.glob("[!.]*")) - {sandbox.scratch.directory}
        assert list(Scratch.iter_abandoned(sandbox.host.scratch)) == []
        worker.kill()

    with wait_until(lambda: try_lock(directory / "lock"), timeout=15):
        assert count_sleepers() == 0


@pytest.mark.parametrize("cap", CAP_VIOLATIONS)
def test_a_command_that_exceeds_a_cap_is_stopped_and_the_cap_is_named(sandbox, cap):
    limit, command, reason = CAP_VIOLATIONS[cap]
    assert sandbox.run(command, caps={cap: limit}).exceeded_cap == reason
