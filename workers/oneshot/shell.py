"""The process behind `purrallel shell`. It uses the terminal, and answers in a file."""

import asyncio
import contextlib
import os
import shlex
import shutil
import signal
import sys
import termios
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from purrallel.activities.proposer.partial_work import clean_abandoned
from purrallel.client import fetching
from purrallel.client.core import Core
from purrallel.client.stack.listeners import get_board_url
from purrallel.client.stack.shell_messages import ShellRequest, ShellResponse
from purrallel.client.stores import create_store
from purrallel.client.submission.extras import reload_extras
from purrallel.client.submission.follow_up_specs import get_checkout
from purrallel.host.home import Home
from purrallel.models.errors import PurrallelError, Unavailable
from purrallel.models.goals.spec import WEEK_SECONDS
from purrallel.models.ids import derive_project_id
from purrallel.models.states import Role
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.host import Host
from purrallel.sandbox.spec import RunControl, StoppedError
from purrallel.sandbox.toolchain.workspaces import create_agent_workspace
from purrallel.sandbox.workspace.scratch import Scratch, mark_saved, mark_unsaved
from purrallel.sandbox.workspace.stamps import InvalidTreeError
from purrallel.support.files import open_atomic, try_lock
from purrallel.support.text import escape_unprintable
from purrallel.workers.oneshot.shell_work import WORKSPACE_NAME, ShellWork, create_local_store

_SHELL = 'exec "$(command -v bash || echo sh)"'
# On a terminal of the sandbox's own, the shell has job control and cannot type into the user's.
_ON_A_TERMINAL = "import pty, sys; pty.spawn(['sh', '-c', sys.argv[1]])"
_HAS_TERMINAL = os.isatty(0)
_REQUEST_FILE = "shell-request.json"
"""Is in a session's scratch directory until the session's work has been saved."""


def main() -> None:
    exchange, stop = Path(sys.argv[2]), threading.Event()
    for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop.set())
    response = asyncio.run(_serve(ShellRequest.model_validate_json(exchange.read_bytes()), stop))
    exchange.write_text(response.model_dump_json(), "utf-8")


async def _serve(request: ShellRequest, stop: threading.Event) -> ShellResponse:
    host = Host(Home.resolve().root)
    async with Core(get_board_url(), request.token) as core:
        await _recover_sessions(core, host, request)
        session = _Session(core, host, request, Scratch.create(host.scratch, "shell"))
        try:
            work = session.open_work()
            try:
                shell = asyncio.create_task(asyncio.to_thread(session.run_shell, work, stop))
                await _wait_for_exit(shell, stop)
            finally:
                response = await session.save(work)
        finally:
            session.scratch.remove()
    return response.model_copy(update={"was_interrupted": stop.is_set()})


async def _wait_for_exit(shell: asyncio.Task[None], stop: threading.Event) -> None:
    """Wait for `shell`. Set `stop` if the terminal closes or the parent process is killed."""
    while not (await asyncio.wait([shell], timeout=0.2))[0]:
        if os.getppid() != int(sys.argv[3]) or (_HAS_TERMINAL and not os.isatty(0)):
            stop.set()
    with contextlib.suppress(StoppedError):
        shell.result()


async def _recover_sessions(core: Core, host: Host, request: ShellRequest) -> None:
    """Save the work of the goal's earlier sessions that were killed, or could not save it."""
    await clean_abandoned(None, host)
    for path in sorted(host.unsaved.glob(f"shell-*/{_REQUEST_FILE}")):
        try:
            earlier = ShellRequest.model_validate_json(path.read_bytes())
            if earlier.goal != request.goal or not (lock := try_lock(path.with_name("lock"))):
                continue
            session = _Session(core, host, earlier, Scratch(path.parent, lock))
            try:
                if branch := (await session.save(session.open_work())).branch:
                    _notify(f"The changes of an interrupted session are on the branch {branch}.")
            finally:
                session.scratch.remove()
        except (PurrallelError, OSError, ValueError) as error:
            _notify(f"The session in {path.parent} was not recovered: {error}")


@dataclass(frozen=True)
class _Session:
    core: Core
    host: Host
    request: ShellRequest
    scratch: Scratch

    @property
    def _artifact_directory(self) -> Path:
        return self.scratch.directory / "artifacts"

    def open_work(self) -> ShellWork:
        request, spec, directory = self.request, self.request.terms, self.scratch.directory
        control = RunControl(threading.Event(), lambda _output: None, self.scratch.lock)
        remote = create_store(self.core, derive_project_id(spec.checkout))
        store, extras = create_local_store(remote, self._artifact_directory), reload_extras(spec)
        env = GoalEnvironment(spec, Role.PROPOSER, self.host, directory, store, control, extras)
        return ShellWork(env, request.goal, request.start, get_checkout(spec).git, _notify)

    def run_shell(self, work: ShellWork, stop: threading.Event) -> None:
        env, directory = work.env, self.scratch.directory
        if work.start:
            env.repository.receive(work.start)
        env = env.copy_for_thread(replace(env.control, stop=stop, on_output=_write_output))
        workspace = create_agent_workspace(env, WORKSPACE_NAME, work.start_commit)
        workspace.save_stamps()
        with open_atomic(directory / _REQUEST_FILE) as file:
            file.write(self.request.model_copy(update={"token": ""}).model_dump_json().encode())
        mark_unsaved(directory)

        command, (columns, rows) = _SHELL, shutil.get_terminal_size()
        if _HAS_TERMINAL:
            inner = f"stty rows {rows} cols {columns}; {_SHELL}"
            command = shlex.join([env.python, "-I", "-c", _ON_A_TERMINAL, inner])
        variables = {"TERM": "xterm", "PS1": r"sandbox:\W$ "}
        for role in ("AUTHOR", "COMMITTER"):
            variables[f"GIT_{role}_NAME"] = env.terms.author.name
            variables[f"GIT_{role}_EMAIL"] = env.terms.author.email
        with _restore_terminal_mode():
            result = env.run(
                command,
                workspace,
                timeout=WEEK_SECONDS,
                variables=variables,
                mounts=[],
                stdin=Path("/dev/stdin"),
                is_interactive=True,
            )
        if result.exceeded_cap:
            _notify(f"The shell was stopped: {result.exceeded_cap}.")

    async def save(self, work: ShellWork) -> ShellResponse:
        """Create the branches, and only then upload what a submission needs."""
        directory, spec = self.scratch.directory, self.request.terms
        if not (directory / _REQUEST_FILE).exists():  # The shell never started.
            return ShellResponse()
        tree = mark_unsaved(directory) / WORKSPACE_NAME / "tree"
        artifacts = self.core.artifacts(derive_project_id(spec.checkout))
        try:
            if not work.target.resolve_commit(spec.base.commit):
                await fetching.import_base(artifacts, work.target, spec.base, _notify)
            saved = await asyncio.to_thread(work.save)
        except (PurrallelError, OSError, InvalidTreeError) as error:
            raise Unavailable(
                f"Your changes could not be put on a branch: {str(error).rstrip('.')}. They are in "
                f"{tree}, and the next `purrallel shell {work.goal}` tries again."
            ) from None

        (directory / _REQUEST_FILE).unlink()
        if work.omissions:
            _notify(f"Left out: {'; '.join(work.omissions)}. The workspace is kept in {tree}.")
        else:
            mark_saved(directory)
        if saved is None:
            return ShellResponse(has_other_changes=bool(work.branch_count or work.omissions))
        snapshot, branch = saved
        try:
            for path in self._artifact_directory.glob("[!.]*"):
                if path.name in (snapshot.bundle, snapshot.diff, *snapshot.large_files):
                    await artifacts.put_file(path, path.name)
        except PurrallelError as error:
            raise Unavailable(
                f"Your changes are on the branch {branch}, but were not uploaded: {error} "
                f"To validate and merge them later: purrallel merge {branch}"
            ) from None
        return ShellResponse(work=snapshot, branch=branch)


@contextlib.contextmanager
def _restore_terminal_mode() -> Iterator[None]:
    """A sandbox that is stopped leaves the terminal in raw mode."""
    mode = termios.tcgetattr(0) if os.isatty(0) else None
    try:
        yield
    finally:
        if mode:
            with contextlib.suppress(termios.error):
                termios.tcsetattr(0, termios.TCSANOW, mode)


def _write_output(data: bytes, descriptor: int = 1) -> None:
    with contextlib.suppress(OSError):  # The terminal or the pipe may be closed.
        while data:
            data = data[os.write(descriptor, data) :]


def _notify(message: str) -> None:
    _write_output(f"{escape_unprintable(message)}\n".encode(), descriptor=2)
