"""A goal's environment without a board, for running commands in its sandbox.

As a program it is a worker for tests to kill: it runs one command with the spec in a directory.
"""

import shutil
import subprocess
import sys
import threading
import uuid
from pathlib import Path

from purrallel.client.submission.preparation import prepare
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.goals.spec import Caps, GoalSpec
from purrallel.models.states import Role
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.host import Host
from purrallel.sandbox.spec import RunControl
from purrallel.sandbox.workspace.repository import Store
from purrallel.sandbox.workspace.scratch import Scratch

CAP_VIOLATIONS = {
    "memory": (
        "64MiB",
        """$PYTHON -c 'import time; held = b"x" * 100_000_000; time.sleep(20)'""",
        "it passed the memory cap of 64 MiB",
    ),
    "processes": (
        8,
        "for each in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 20 & done; wait",
        "it passed the cap of 8 processes",
    ),
    "disk": (
        "2MiB",
        "head -c 8000000 /dev/zero > /tmp/big; sleep 20",
        "it passed the disk cap of 2 MiB",
    ),
    "output": ("1MiB", "yes | head -c 20000000; sleep 20", "it passed the output cap of 1 MiB"),
}
"""For each cap: a low limit, a command that exceeds it by a bounded amount, and the reason."""


class Sandbox:
    def __init__(self, directory):
        self.folder, self.host = directory, Host(directory / "host")
        self.scratch = Scratch.create(self.host.scratch, "test")
        self.stop, self.captured_output = threading.Event(), bytearray()
        self.terms = ResolvedSpec.model_validate_json((directory / "terms.json").read_bytes())

    @classmethod
    def create(cls, directory, repo, image):
        directory.mkdir()
        spec = GoalSpec(
            objective="x", repo=repo.path, checks="true", agent_cmds="true", image=image
        )
        submission = prepare(spec, directory, print)
        for digest, path in submission.files.items():
            shutil.copy(path, directory / digest)
        (directory / "terms.json").write_text(submission.terms.model_dump_json())
        return cls(directory)

    def env(self, **caps):
        store = Store(lambda digest: (self.folder / digest).exists(), self._fetch, None)
        control = RunControl(self.stop, self.captured_output.extend, self.scratch.lock)
        resolved_spec = self.terms.model_copy(update={"caps": Caps(**caps)})
        return SandboxEnvironment(
            resolved_spec, Role.PROPOSER, self.host, self.scratch.directory, store, control
        )

    def run(self, command, caps=None, **options):
        """`$PYTHON` is the interpreter inside the sandbox."""
        env = self.env(**caps or {})
        self.workspace = env.create_workspace(uuid.uuid4().hex, env.terms.base.commit)
        variables = {"PYTHON": env.python, **options.pop("variables", {})}
        options = {"timeout": 30, "mounts": [], **options}
        return env.run(command, self.workspace, variables=variables, **options)

    def _fetch(self, digest, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.folder / digest, path)


def build_detached_command(command):
    return f"(setsid {command} </dev/null >/dev/null 2>&1 &);"


def start_worker(sandbox, command):
    program = [sys.executable, "-m", __name__, sandbox.folder, command]
    return subprocess.Popen(program, cwd=Path(__file__).parents[2])


if __name__ == "__main__":
    Sandbox(Path(sys.argv[1])).run(sys.argv[2], timeout=120)
