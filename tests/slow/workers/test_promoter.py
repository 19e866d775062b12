"""A promoter that is frozen or killed on either side of moving the ref."""

import os
import shutil
import signal

import pytest

from tests.support.cli import Cli, wait_until
from tests.support.repos import Repo

# The stack's git. When it is about to run the command named in `plan`, it signals the worker.
GIT = """#!/bin/sh
read command side how < {plan} 2> /dev/null
case " $* " in *" $command "*) rm {plan} ;; *) exec {git} "$@" ;; esac
test $side = before || {git} "$@"
kill -$how $PPID
echo $PPID > {plan}.done
test $how = STOP || exit 1
while test -e {plan}.done; do sleep 0.05; done
test $side = after || exec {git} "$@"
"""


class FaultInjector:
    def __init__(self, directory):
        self.directory, self.plan = directory, directory / "plan"
        self.done = directory / "plan.done"
        (git := directory / "bin/git").parent.mkdir()
        git.write_text(GIT.format(plan=self.plan, git=shutil.which("git")))
        git.chmod(0o755)
        self.variables = {
            "PURRALLEL_HOME": str(directory / "stack"),
            "PURRALLEL_LEASE_SECONDS": "3",
        }
        self.stack = Cli(directory, **self.variables, PATH=f"{git.parent}:{os.environ['PATH']}")

    def inject_fault(self, repo, plan):
        """Returns the command line and the goal, once the worker has been signalled."""
        self.done.unlink(missing_ok=True)
        self.plan.write_text(f"{plan}\n")
        cli = Cli(repo.path, **self.variables)
        goal = cli.run("touch NOTES", "--merge", "--detach", check="true").expect(0).goal
        wait_until(lambda: self.done.exists() and self.done.read_text())
        return cli, goal

    def resume_worker(self):
        worker = int(self.done.read_text())
        self.done.unlink()
        os.kill(worker, signal.SIGCONT)


@pytest.fixture(scope="module")
def injector(machine, tmp_path_factory):
    instance = FaultInjector(tmp_path_factory.mktemp("rig"))
    instance.stack("up").expect(0)
    yield instance
    instance.stack("down").expect(0)


def count_merges(repo):
    return repo.git("reflog", "main").count("purrallel")


def test_it_merges_once_or_not_at_all_if_the_cancel_came_first(injector, tmp_path):
    for number, plan in enumerate(["merge before KILL", "merge after KILL"]):
        repo = Repo.create(tmp_path / f"killed-{number}", {"a": ""})
        cli, goal = injector.inject_fault(repo, plan)
        assert cli("wait", goal, "--json").expect(0).json["commit"] == repo.git("rev-parse", "main")
        assert count_merges(repo) == 1

    for number, plan in enumerate(["merge before STOP", "merge after STOP"]):
        repo = Repo.create(tmp_path / f"frozen-{number}", {"a": ""})
        cli, goal = injector.inject_fault(repo, plan)
        assert "too late" in cli("cancel", goal).expect(1).err
        wait_until(lambda cli=cli, goal=goal: "expire-leases" in cli("audit", "--goal", goal).out)
        injector.resume_worker()
        cli("wait", goal).expect(0)
        assert count_merges(repo) == 1

    # It has its lease and is reading the target, but the board has not accepted anything.
    repo = Repo.create(tmp_path / "cancelled", {"a": ""})
    cli, goal = injector.inject_fault(repo, "refs/heads/main^{commit} before STOP")
    cli("cancel", goal).expect(0)
    injector.resume_worker()
    waiting = cli.run("touch OTHER", "--merge", "--review", "person", check="true").expect(3)

    # The approval is given with no promoter to hear it, and then everything restarts.
    os.kill(worker := cli.pid("worker"), signal.SIGSTOP)
    approving = cli.start("approve", waiting.goal)
    wait_until(lambda: cli.show(waiting.goal).json["approval"])
    approving.kill()
    approving.communicate()
    os.kill(worker, signal.SIGKILL)
    cli("down").expect(0)

    assert cli("wait", waiting.goal, "--json").expect(0).json["commit"] == waiting.json["commit"]
    cli("wait", goal).expect(1)
    assert repo.git("ls-files").split() == ["OTHER", "a"]
