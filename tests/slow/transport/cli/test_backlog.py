"""Backlog commands: merge delivers the reviewed change, retry reuses work, and prune cleans up."""

import contextlib
import os
import pty
import subprocess

import pytest

from tests.support.cli import PROGRAM, wait_for_result, wait_until
from tests.support.repos import CHECK, FIX, FIXED, write_command

pytestmark = pytest.mark.usefixtures("quick_check")

KNOWN_FAILURE = {"tests/test_old.py": "def test_long_red():\n    assert False\n"}


def add_file(cli, name, *more):
    return cli.run(f"echo {name} > {name}", *more, check="true", objective=f"add {name}").expect(0)


def commit_on(repo, branch, files):
    repo.git("switch", branch)
    repo.commit(files)
    repo.git("switch", "main")
    return repo.git("rev-parse", branch)


def test_i1_a_change_that_an_agent_repairs_after_it_was_read_waits(cli, repo):
    agent = 'echo "$(cat NOTES 2> /dev/null) and mine" > NOTES'
    read = cli.run(agent, check="true", attempts=2).expect(0).goal
    repo.commit({"NOTES": "A colleague's"})
    tip = repo.git("rev-parse", "main")

    waiting = cli("merge", read, "--json").expect(3).goal
    output = cli("show", waiting).expect(0).out
    assert repo.git("rev-parse", "main") == tip
    assert "-+ and mine" in output
    assert "++A colleague's and mine" in output

    cli("approve", waiting).expect(0)
    assert (repo.path / "NOTES").read_text() == "A colleague's and mine\n"


def test_i2_and_i3_a_correction_on_the_branch_is_kept_and_an_old_version_is_refused(cli, repo):
    merged, revised = add_file(cli, "a").json, add_file(cli, "b").json
    correction = commit_on(repo, merged["branch"], {"a": "corrected"})
    cli("merge", merged["goal"]).expect(0)
    assert repo.git("rev-parse", "main") == correction

    commit_on(repo, revised["branch"], {"mine": "kept"})
    revision = cli("revise", revised["goal"], "more", "--agent-cmd", "touch more", "--json").expect(
        0
    )
    assert revision.goal in cli("merge", revised["goal"]).expect(2).err
    cli("merge", revision.goal).expect(0)
    assert {"a", "b", "mine", "more"} <= set(repo.git("ls-files").split())


def test_a_correction_on_the_branch_of_a_blocked_merge_is_kept(cli, repo):
    repo.write({"a": "In the way."})
    blocked = cli.run("echo a > a", "--merge", check="true").expect(3).json
    (repo.path / "a").unlink()
    commit_on(repo, blocked["branch"], {"a": "corrected"})

    cli("merge", blocked["goal"]).expect(0)
    assert (repo.path / "a").read_text() == "corrected"


def test_merge_takes_any_branch_and_several_in_order_and_stops_at_a_failure(cli, repo):
    for branch, files in {"fix": {"bills.py": FIXED}, "bad": {"bills.py": "nothing"}}.items():
        repo.git("branch", branch)
        commit_on(repo, branch, files)
    first, last = add_file(cli, "first").goal, add_file(cli, "last").goal

    done = cli("merge", "fix", first, "bad", last, "--check", cli.check, "--json").expect(1)

    assert [goal["state"] for goal in done.json["goals"]] == ["delivered", "delivered", "failed"]
    assert [len(goal["attempts"]) for goal in done.json["goals"]] == [1, 1, 1]
    assert last in done.err
    assert repo.git("rev-parse", "main~") == repo.git("rev-parse", "fix")
    assert "nothing to merge" in cli("merge", "fix").expect(2).err


def test_i4_a_long_red_test_is_named_and_retry_delivers_the_partial_work_with_no_agent(cli, repo):
    repo.commit(KNOWN_FAILURE)
    failed = cli.run(f"echo Agent; {FIX}", check=CHECK).expect(1)
    hint = f"purrallel retry {failed.goal} --known-failing tests/test_old.py::test_long_red"
    assert f"purrallel cancel {failed.goal}" in failed.err
    assert hint in cli("show", failed.goal).out

    retried = cli(*hint.split()[1:], "--json").expect(0)
    assert (retried.states, retried.json["evidence"]) == (["accepted"], "proved")
    assert retried.json["commit"] == failed.json["attempts"][0]["candidate"]["commit"]
    assert "Agent" not in cli.logs(retried.goal)


def test_retry_runs_an_agent_only_once_the_partial_work_is_rejected_again(cli):
    failed = cli.run("touch NOTES").expect(1).goal

    assert cli("retry", failed, "--agent-cmd", FIX, "--json").expect(0).states == [
        "rejected",
        "accepted",
    ]
    assert "--attempts" in cli("retry", failed, "--attempts", "0").expect(2).err


class Terminal:
    def __init__(self, repo, *arguments):
        self.screen, own = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), own)
        self.process = subprocess.Popen([PROGRAM, *arguments], cwd=repo.path, **streams)
        os.set_blocking(self.screen, False)
        self.output, self._own = b"", own

    def send_answer(self, prompt, typed):
        wait_until(lambda: prompt in self.read())
        self.output = b""
        os.write(self.screen, typed)

    def wait_for_exit(self):
        wait_until(lambda: self.read() is not None and self.process.poll() is not None)
        os.close(self.screen)
        os.close(self._own)
        return self.process.returncode

    def read(self):
        with contextlib.suppress(BlockingIOError):
            self.output += os.read(self.screen, 65_536)
        return self.output


def test_on_a_terminal_no_agent_starts_until_the_question_is_answered(cli, repo):
    repo.commit(KNOWN_FAILURE | {"bills.py": FIXED})
    run = Terminal(repo, "run", "ask me first", "--check", CHECK, "--agent-cmd", "touch NOTES")

    wait_until(lambda: b"Must the agent" in run.read())
    assert cli.show("ask-me-first").states == ["queued"]
    run.send_answer(b"Must the agent", b"n\n")
    assert run.wait_for_exit() == 0


def test_shell_takes_over_the_partial_work_in_the_sandbox_and_loses_nothing(cli, repo):
    failed = cli.run("touch NOTES").expect(1).goal

    piped = subprocess.Popen(
        [PROGRAM, "shell", failed],
        cwd=repo.path,
        text=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    )
    piped.stdin.write("ls; touch declined")
    assert "NOTES" in wait_for_result(piped).expect(0).out
    (saved_branch,) = repo.git(
        "branch", "--list", "purrallel-shell/*", "--format=%(refname)"
    ).split()
    assert repo.changed(saved_branch) == ["NOTES", "declined"]

    shell = Terminal(repo, "shell", failed)
    shell.send_answer(b"sandbox:", f"{write_command('bills.py', FIXED)}exit\n".encode())
    shell.send_answer(b"Submit them", b"y\n")
    assert shell.wait_for_exit() == 0
    assert repo.changed(repo.list_delivery_branches()[0]) == ["NOTES", "bills.py"]
    assert repo.git("status", "--short") == ""


def test_i12_status_shows_each_delivery_status_and_prune_deletes_branches(cli, repo, stack):
    names = ["merged", "undone", "revised", "waiting", "edited", "byhand"]
    goals = {name: add_file(cli, name).json for name in names}
    cli("merge", "add-merged", "add-undone", "add-edited").expect(0)
    cli("rollback", "add-undone").expect(0)
    revision = cli("revise", "add-revised", "more", "--agent-cmd", "touch more", "--json").expect(0)
    repo.git("merge", "--no-edit", goals["byhand"]["branch"])
    commit_on(repo, goals["edited"]["branch"], {"mine": ""})

    lines = cli("status").expect(0).out.partition("\n\n")[2].splitlines()
    statuses = {line.split()[0]: line.split("  ", 1)[1].strip().split("  ")[0] for line in lines}
    expected = ["merged", "rolled back", "revised", "unmerged", "merged", "merged"]
    assert statuses == {
        **{goals[name]["goal"]: status for name, status in zip(names, expected, strict=True)},
        revision.goal: "unmerged",
    }
    assert revision.goal in stack("status").out
    assert "Several goals begin with add-revised" in cli("show", "add-revised").expect(2).err

    before = repo.list_delivery_branches()
    assert len(cli("prune", "--dry-run", "--json").expect(0).json["deleted"]) == len(before) - 3
    assert repo.list_delivery_branches() == before
    assert "a commit of yours" in cli("prune").expect(0).out
    left = {goals["waiting"]["branch"], goals["edited"]["branch"], revision.json["branch"]}
    assert set(repo.list_delivery_branches()) == left
