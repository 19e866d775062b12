"""`purrallel check` as a process: signals end all that it started, and output is only text."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from purrallel.host import processes
from purrallel.sandbox.host import Host
from purrallel.support.termination import create_temporary_directory, remove_abandoned_directories
from tests.support.cli import PROGRAM, Cli, create_sleep_command, wait_for_result, wait_until
from tests.support.repos import FIXED, QUICK_CHECK

slow = pytest.mark.slow


@pytest.fixture
def temporary_root(tmp_path):
    (path := tmp_path / "tmp").mkdir()
    return path


@pytest.fixture
def cli(repo, tmp_path, temporary_root):
    repo.write({"bills.py": FIXED})
    return Cli(repo.path, PURRALLEL_HOME=str(tmp_path / "home"), TMPDIR=str(temporary_root))


def list_leftovers(cli, temporary_root):
    return [*temporary_root.iterdir(), *Host(cli.home).scratch.iterdir()]


@pytest.mark.parametrize(
    ("command", "signal_number"),
    [
        ("check", signal.SIGTERM),
        ("init", signal.SIGKILL),
        pytest.param("check", signal.SIGHUP, marks=slow),
        pytest.param("check", signal.SIGINT, marks=slow),
        pytest.param("check", signal.SIGKILL, marks=slow),
        pytest.param("init", signal.SIGTERM, marks=slow),
    ],
)
def test_a_signal_ends_the_child_processes_and_the_sandbox_and_removes_their_files(
    cli, temporary_root, command, signal_number
):
    sleep_command, count_sleepers = create_sleep_command()
    process = cli.start(command, "--check", sleep_command)
    wait_until(count_sleepers)
    children = [processes.identify(child.pid) for child in psutil.Process(process.pid).children()]

    process.send_signal(signal_number)

    assert wait_for_result(process).code in (-signal_number, 128 + signal_number)
    if signal_number is signal.SIGKILL:
        wait_until(lambda: not list_leftovers(cli, temporary_root))
    assert (count_sleepers(), list_leftovers(cli, temporary_root)) == (0, [])
    wait_until(lambda: not any(map(processes.is_alive, children)))


@slow
def test_sigterm_ends_a_check_that_the_mcp_server_runs_in_a_thread(cli, temporary_root):
    sleep_command, count_sleepers = create_sleep_command()
    client = {"protocolVersion": "2025-06-18", "capabilities": {}}
    client["clientInfo"] = {"name": "test", "version": "1"}
    call = {"name": "check_work", "arguments": {"checks": [sleep_command]}}
    requests = [
        {"id": 1, "method": "initialize", "params": client},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": call},
    ]
    with subprocess.Popen(
        [PROGRAM, "mcp"], cwd=cli.cwd, env=os.environ | cli.variables, stdin=subprocess.PIPE
    ) as server:
        for request in requests:
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **request}).encode() + b"\n")
        server.stdin.flush()
        wait_until(count_sleepers)
        server.terminate()
        assert server.wait(60) == -signal.SIGTERM

    assert (count_sleepers(), list_leftovers(cli, temporary_root)) == (0, [])


@slow
def test_the_next_run_removes_the_files_of_a_parent_and_child_that_were_both_killed(
    cli, temporary_root
):
    sleep_command, count_sleepers = create_sleep_command()
    process = cli.start("check", "--check", sleep_command)
    wait_until(count_sleepers)
    process.send_signal(signal.SIGSTOP)
    for child in psutil.Process(process.pid).children():
        child.kill()
    process.kill()
    wait_for_result(process)
    wait_until(lambda: not count_sleepers())
    assert len(list_leftovers(cli, temporary_root)) == 2

    cli("check", "--check", QUICK_CHECK).expect(0)

    assert list_leftovers(cli, temporary_root) == []


def test_only_abandoned_temporary_directories_are_removed(temporary_root, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(temporary_root))
    for name in ("purrallel-abandoned", "purrallel-unrelated"):
        (temporary_root / name).mkdir()
    (temporary_root / "purrallel-abandoned/owner.lock").touch()

    with create_temporary_directory() as directory:
        remove_abandoned_directories()
        assert directory.is_dir()

    assert [path.name for path in temporary_root.iterdir()] == ["purrallel-unrelated"]


def test_only_the_sandbox_imports_from_pythonpath(cli, tmp_path):
    (directory := tmp_path / "modules").mkdir()
    for name in ("typing", "importlib", "pydantic", "brotli"):
        (directory / f"{name}.py").write_text("raise SystemExit('imported on the host')")
    cli.variables["PYTHONPATH"] = str(directory)

    cli("check", "--check", 'echo "$PYTHONPATH" | grep /modules').expect(0)


def test_output_is_plain_text_and_never_a_heading_or_a_message(cli, repo):
    repo.git("restore", "bills.py")
    output = b"\n\xe2\x94\x80\xe2\x94\x80 {a: 1} \xe2\x94\x80\xe2\x94\x80\n"
    output += b"\x1b[36mcyan\x1b[0m \x1b[2K\x1b]8;;file:///x\x07link\x1b]8;;\x07\n"
    repo.commit({"output.txt": output})
    repo.write({"notes.txt": "x"})

    result = cli("check", "--check", f"cat output.txt; {QUICK_CHECK}", "--json").expect(1)

    assert result.json["validation"]["output"] == "\n── {a: 1} ──\ncyan link\n"
    assert "), cat output.txt" in result.err
    assert "{a: 1}" not in result.err


@slow
def test_an_idle_check_is_reported_in_the_progress(cli):
    process = cli.start("check", "--check", create_sleep_command()[0], "--timeout", "30s")

    result = wait_for_result(process).expect(2)

    assert "baseline: idle for" in result.err
    assert "timed out after 30s, idle for the last" in result.err
