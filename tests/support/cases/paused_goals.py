"""Goals paused at each step, so that an injected fault affects all of the steps."""

import os
import shutil
import signal
import time
import uuid

from tests.support.cli import Cli, create_sleep_command, wait_for_result, wait_until
from tests.support.repos import Repo

# The stack's git wrapper. While `gate` exists, `update-ref` creates `gate.reached` and blocks.
_GIT = """#!/bin/sh
case " $* " in *" update-ref "*)
    test -e {gate} && touch {gate}.reached
    while test -e {gate}; do sleep 0.1; done
esac
exec {git} "$@"
"""


class PausedGoals:
    def __init__(self, directory, **variables):
        self._gate, self.repo = directory / "gate", Repo.create(directory / "parked", {"a": ""})
        Repo(directory).write({"bin/git": _GIT.format(gate=self._gate, git=shutil.which("git"))})
        (directory / "bin/git").chmod(0o755)
        variables |= {"PURRALLEL_HOME": str(directory / "stack")}
        self.cli = Cli(self.repo.path, **variables)
        Cli(directory, **variables, PATH=f"{directory / 'bin'}:{os.environ['PATH']}")("up").expect(
            0
        )
        self._sleep, self._count_sleeps = create_sleep_command()

    def pause_at_each_step(self):
        """Return four goals, paused in the baseline, the agent, validation and promotion."""
        reached, sleep = self._gate.with_suffix(".reached"), self._sleep
        reached.unlink(missing_ok=True)
        self.repo.commit({"a": uuid.uuid4().hex})  # A new base, of which no result can be reused.
        self._gate.touch()
        steps = [
            ("touch NOTES", f"test -e NOTES || {sleep}; true"),
            (f"touch NOTES; {sleep}; true", "true"),
            ("touch NOTES", f"! test -e NOTES || {sleep}; true"),
            ("touch NOTES", "true"),
        ]
        goals = [self.cli.run(agent, "--detach", check=check).goal for agent, check in steps]
        wait_until(lambda: self._count_sleeps() == 3 and reached.exists())
        return goals

    def release(self, goals):
        """Unblock every step, including retries, and return the results of the delivered
        `goals`."""
        self._gate.unlink()
        waits = [self.cli.start("wait", goal, "--json") for goal in goals]

        def has_finished():
            self._count_sleeps(signal.SIGTERM)
            time.sleep(0.2)
            return all(process.poll() is not None for process in waits)

        wait_until(has_finished, timeout=120)
        return [wait_for_result(process).expect(0) for process in waits]
