"""`purrallel shell` leaves the user's work on a branch, however the session ends."""

import os
import pty
import signal
import subprocess

import psutil
import pytest

from tests.support.cli import PROGRAM, wait_for_result, wait_until

pytestmark = pytest.mark.usefixtures("quick_check")


@pytest.fixture
def goal(cli):
    return cli.run("touch NOTES").expect(1).goal


def start_shell(repo, goal, stream=subprocess.PIPE):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), stream)
    return subprocess.Popen([PROGRAM, "shell", goal], cwd=repo.path, text=True, **streams)


def start_and_edit(repo, goal, filename):
    process = start_shell(repo, goal)
    print(f"touch {filename}; echo ready", file=process.stdin, flush=True)
    assert process.stdout.readline() == "ready\n"
    return process


def list_saved_changes(repo):
    """Return the files that each of the shell's branches adds to the goal's work."""
    branches = repo.git("branch", "--list", "purrallel-shell/*", "--format=%(refname)").split()
    return sorted(" ".join(repo.changed(b)).removeprefix("NOTES ") for b in branches)


def test_side_branch_detached_head_and_stashes_are_saved_on_sigterm(repo, goal):
    process = start_and_edit(
        repo,
        goal,
        """side; git checkout -qb topic; git add .; git commit -qm 'On the side'
        git checkout -q --detach work; touch detached; git add .; git commit -qm Detached
        git checkout -q work 2>/dev/null; echo '# edit' >> bills.py; git stash -q
        touch untracked; git stash -qu; touch uncommitted""",
    )

    process.terminate()
    process.wait()

    assert "Your work from topic is on the branch" in wait_for_result(process).expect(130).err
    assert list_saved_changes(repo) == ["bills.py", "detached", "side", "uncommitted", "untracked"]
    assert "On the side" in repo.git("log", "--branches", "--format=%s").splitlines()
    assert repo.git("status", "--short") == ""


def test_work_is_saved_when_the_terminal_closes_or_the_processes_are_killed(cli, repo, goal):
    killed = start_and_edit(repo, goal, "killed")
    for child in psutil.Process(killed.pid).children():
        child.kill()
    assert "was killed" in wait_for_result(killed).expect(4).err
    wait_until(lambda: list(cli.home.glob("unsaved/shell-*/shell/tree/killed")))

    master, slave = pty.openpty()
    process = start_shell(repo, goal, slave)
    output = b""
    for prompt, command in ((b"sandbox:", b"touch closed; echo $((6 * 7))x\n"), (b"42x", b"")):
        while prompt not in output:
            output += os.read(master, 4096)
        os.write(master, command)
    os.close(slave)
    os.close(master)
    process.wait(60)

    assert list_saved_changes(repo) == ["closed", "killed"]
    assert not list(cli.home.glob("unsaved/shell-*/shell/tree/killed"))


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGKILL])
def test_work_is_saved_when_only_the_command_gets_a_signal(repo, goal, signal_number):
    process = start_and_edit(repo, goal, "edited")

    process.send_signal(signal_number)

    wait_until(lambda: list_saved_changes(repo) == ["edited"])
    assert wait_for_result(process).code in (130, -signal.SIGKILL)
