"""Runs `purrallel` commands, as a user would."""

import json
import os
import signal
import subprocess
import sysconfig
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil

from tests.support import forkserver
from tests.support.repos import CHECK

PROGRAM = Path(sysconfig.get_path("scripts"), "purrallel")


@dataclass
class Result:
    code: int
    out: str
    err: str

    def expect(self, code):
        assert self.code == code, f"exit {self.code}\n{self.out[-6000:]}\n{self.err[-6000:]}"
        assert "Traceback (most recent call last)" not in self.err
        return self

    @cached_property
    def json(self):
        return json.loads(self.out)

    @property
    def goal(self):
        return self.json["goal"]

    @property
    def states(self):
        return [attempt["state"] for attempt in self.json["attempts"]]

    @property
    def reason(self):
        """The reason of the last attempt."""
        return self.json["attempts"][-1]["reason"]


class Cli:
    check = CHECK
    uses_forkserver = False
    """Whether commands skip their imports by forking. Tests do, and benchmarks do not."""

    def __init__(self, cwd, program=(PROGRAM,), **variables):
        self.cwd, self.program, self.variables = cwd, program, variables

    def start(self, *arguments):
        return subprocess.Popen(
            [*self.program, *arguments],
            cwd=self.cwd,
            env=os.environ | self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            # A background suite ignores SIGINT, and the child would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def __call__(self, *arguments):
        if not (self.uses_forkserver and self.program == (PROGRAM,)):
            return wait_for_result(self.start(*arguments))
        return Result(
            *forkserver.run(PROGRAM, arguments, self.cwd, os.environ | self.variables, 240)
        )

    def run(self, agent, *extra_args, check=None, attempts=1, objective="fix the rounding bug"):
        check = check or self.check
        options = ["--check", check, "--agent-cmd", agent, "--attempts", str(attempts), "--json"]
        return self("run", objective, *options, *extra_args)

    def race(self, agents, *extra_args, **options):
        others = (word for agent in agents[1:] for word in ("--agent-cmd", agent))
        return self.run(agents[0], *others, *extra_args, **options)

    @contextmanager
    def pause_agents(self):
        """Set the slot limit to 0, so that new goals record their base but start no agent."""
        self("limit", "--repo", ".", "--slots", "0").expect(0)
        yield
        self("limit", "--repo", ".", "--slots", "4").expect(0)

    def show(self, goal):
        return self("show", goal, "--json").expect(0)

    def logs(self, goal):
        return self("logs", goal).expect(0).out

    def pid(self, service):
        return self("status", "--json").expect(0).json["services"][service]["pid"]

    @property
    def home(self):
        return Path((os.environ | self.variables)["PURRALLEL_HOME"])


def wait_for_result(process, timeout=240):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    return Result(process.returncode, out, err)


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def create_sleep_command():
    """Return a unique `sleep` command, and a function that counts or signals its processes."""
    seconds = f"3000.{int.from_bytes(os.urandom(4))}"

    def count_processes(signum=None):
        processes = psutil.process_iter(["cmdline"])
        matches = [
            process for process in processes if process.info["cmdline"] == ["sleep", seconds]
        ]
        for process in matches if signum else ():
            with suppress(psutil.Error):
                process.send_signal(signum)
        return len(matches)

    return f"sleep {seconds}", count_processes
