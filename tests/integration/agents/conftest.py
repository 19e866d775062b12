"""Running an adapter's agent in the real sandbox, against a scripted provider."""

import os
import shlex
import shutil
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from purrallel.agents.adapter import LaunchOptions
from purrallel.agents.adapters import ADAPTERS
from purrallel.agents.events import Event
from purrallel.client.submission.preparation import prepare
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.states import Role
from purrallel.sandbox import inside
from purrallel.sandbox.bridge import TOOL_PROGRAM
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.host import Host
from purrallel.sandbox.spec import Access, ExitStatus, Mount, RunControl
from purrallel.sandbox.workspace.repository import Store
from purrallel.sandbox.workspace.scratch import Scratch
from tests.integration.sandbox.inside.relay import serve_relay
from tests.support.programs.agent_clis import PINNED_VERSIONS, install_agent_cli
from tests.support.provider import Provider
from tests.support.repos import Repo

GATEWAY = "http://127.77.0.1:7700"
KEY = "placeholder-key"


@dataclass
class AgentResult:
    exit: ExitStatus
    events: list[Event]
    changed: dict[str, str]
    requests: list
    calls: list
    external_requests: list
    """The agent's requests to any other host."""

    @property
    def log(self):
        return "\n".join(line for event in self.events for line in event.lines)


@pytest.fixture
def output():
    return bytearray()


@pytest.fixture
def open_environment(repo, tmp_path, output):
    """Return a factory of `GoalEnvironment`s that reads `os.environ` when it is called."""
    host = Host(tmp_path / "host")
    scratch = Scratch.create(host.scratch, "test")

    def create_environment():
        (uploads := tmp_path / "uploads").mkdir()
        spec = GoalSpec(objective="Fix it", repo=repo.path, checks=["true"], agent_cmds=["true"])
        submission = prepare(spec, uploads, print)

        def fetch(digest, path):
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(submission.files[digest], path)

        store = Store(submission.files.__contains__, fetch, put=None)
        control = RunControl(threading.Event(), output.extend, scratch.lock)
        return SandboxEnvironment(
            submission.terms, Role.PROPOSER, host, scratch.directory, store, control
        )

    yield create_environment
    scratch.remove()


@pytest.fixture
def run_agent(open_environment, output, tmp_path, monkeypatch):
    def run(name, script, *, provider, model=None, web=False, prompt="Fix the bug."):
        # Never the developer's own copy of an agent.
        path = [install_agent_cli(name)] if name in PINNED_VERSIONS else []
        monkeypatch.setenv("PATH", os.pathsep.join(map(str, [*path, "/usr/bin", "/bin"])))
        env, adapter = open_environment(), ADAPTERS[name]
        home = Path(env.terms.shell.home)
        options = LaunchOptions(GATEWAY, KEY, model, provider, env.python, str(home), web, False)
        launch = adapter.launch(options)

        inputs = Repo(tmp_path / "given")
        inputs.write({f"home/{path}": text.encode() for path, text in launch.files.items()})
        inputs.write({"prompt": prompt.encode()})
        inputs.script("tool", f'exec {env.python} -I -S /purrallel/inside/tool.py "$@"')
        (inputs.path / "home").mkdir(exist_ok=True)
        bridge = [env.python, "-I", "-S", "/purrallel/inside/bridge.py", "/purrallel/gateway"]
        proxies = {"HTTP_PROXY": GATEWAY, "HTTPS_PROXY": GATEWAY, "NO_PROXY": "127.77.0.1"}
        workspace = env.create_workspace("agent", env.terms.base.commit)

        with (
            tempfile.TemporaryDirectory() as socket_directory,
            Provider(script) as provider_server,
            serve_relay(provider_server, socket=Path(socket_directory, "socket")) as gateway,
        ):
            result = env.run(
                shlex.join([*bridge, "127.77.0.1", "7700", "--", "sh", "-c", launch.command]),
                workspace,
                timeout=90,
                variables=proxies | dict(launch.variables),
                mounts=[
                    Mount(inputs.path / "home", home, Access.WRITE),
                    Mount(inputs.path / "tool", Path(TOOL_PROGRAM)),
                    Mount(Path(inside.__file__).parent, Path("/purrallel/inside")),
                    Mount(Path(socket_directory, "socket"), Path("/purrallel/gateway")),
                ],
                stdin=inputs.path / "prompt",
            )

        events = [adapter.parse_line(line) for line in output.decode().split("\n")]
        changed = dict(_read_files(workspace.tree).items() - _read_files(env.checkout).items())
        return AgentResult(
            result,
            events,
            changed,
            provider_server.requests,
            gateway.calls,
            gateway.external_requests,
        )

    return run


def _read_files(tree):
    paths = [path.relative_to(tree) for path in tree.rglob("*") if path.is_file()]
    return {str(path): (tree / path).read_text() for path in paths if path.parts[0] != ".git"}
