"""Running one command in a container, until it and everything that it started are gone."""

import contextlib
import json
import subprocess
import tempfile
import time
import uuid
from pathlib import Path
from typing import IO, Any

from purrallel.sandbox.oci import container_reaper, options
from purrallel.sandbox.oci.engines import Engine, Image, build_engine_error, run_engine
from purrallel.sandbox.spec import (
    ExitStatus,
    RunControl,
    SandboxSpec,
    SandboxUnavailableError,
    StoppedError,
)
from purrallel.sandbox.watchdog import (
    OutputReader,
    Watchdog,
    format_memory_cap,
    format_process_cap,
    wait_readable,
    watch,
)

_START_TIMEOUT = 120


def run(image: Image, sandbox_spec: SandboxSpec, control: RunControl) -> ExitStatus:
    if control.stop.is_set():
        raise StoppedError
    engine, name = image.engine, f"purrallel-{uuid.uuid4().hex[:16]}"
    create_args = options.build_create_args(image, sandbox_spec, name)
    watchdog = _ContainerWatchdog(sandbox_spec, engine, name)
    output = OutputReader(watchdog, control)

    with contextlib.ExitStack() as stack:
        stderr = stack.enter_context(tempfile.TemporaryFile(dir=sandbox_spec.directory))
        with container_reaper.ensure_removal(engine.path, name, control.lock, control.on_output):
            # In two steps, so that nothing can start after the reaper has removed the container.
            run_engine(engine.path, *create_args)
            client = subprocess.Popen(
                [engine.path, "start", "--attach", "--interactive", name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
            )
            stack.enter_context(client)
            stack.callback(client.kill)
            assert client.stdin is not None
            assert client.stdout is not None

            if not _wait_until_ready(client.stdout, control):
                raise build_engine_error(
                    engine.path, _read_prefix(stderr) or b"nothing, and it did not start"
                )
            watchdog.start_watching()
            with contextlib.suppress(BrokenPipeError), client.stdin:
                client.stdin.write(options.build_script(sandbox_spec))

            try:
                stopped = watch(client, watchdog, output, control)
            finally:
                client.kill()  # A client that is blocked on output would delay the removal.
            while not stopped and output.read(client.stdout):
                pass
            code, stopped = (
                (137, stopped) if stopped else _get_exit_status(engine, name, sandbox_spec, stderr)
            )

    return ExitStatus(code, stopped or watchdog.check_storage_caps(), output.tail)


class _ContainerWatchdog(Watchdog):
    """Asks the engine about processes that /proc does not show, as in a VM or under gVisor."""

    def __init__(self, sandbox_spec: SandboxSpec, engine: Engine, name: str) -> None:
        super().__init__(sandbox_spec)
        self._engine, self._name = engine, name
        self._next_count = float("inf")

    def start_watching(self) -> None:
        engine, init = self._engine, _get_state(self._engine, self._name)["Pid"]
        with contextlib.suppress(OSError):
            if _is_visible(init, self._sandbox_spec):
                namespace = Path(f"/proc/{init}/ns/pid").stat().st_ino
                # Without a user namespace, the limit on tasks would count all of the user's.
                self.attach(init, namespace, limit_tasks="pids" not in engine.limits)
                return

        if missing := {"memory", "pids", "cpu"} - engine.limits:
            raise SandboxUnavailableError(
                f"{engine.path} cannot limit {', '.join(sorted(missing))} here, and the "
                "container's processes cannot be watched from outside, so nothing is run. "
                "Delegate those cgroup v2 controllers to it, or unset PURRALLEL_OCI_RUNTIME."
            )
        run_engine(engine.path, "update", *options.build_memory_args(self._caps.memory), self._name)
        self.start_clock()
        self._next_count = time.monotonic() + 1

    def check_caps(self) -> str | None:
        if time.monotonic() > self._next_count:
            with contextlib.suppress(SandboxUnavailableError):  # It may just have ended.
                listed = run_engine(self._engine.path, "top", self._name).splitlines()[1:]
                if len(listed) > self._caps.processes:
                    return format_process_cap(self._caps)
            self._next_count = time.monotonic() + 2
        return super().check_caps()


def _is_visible(init: int, sandbox_spec: SandboxSpec) -> bool:
    """Whether `init` is this sandbox's first process: the engine may report a VM's pid."""
    root = Path(f"/proc/{init}/root")
    return (root / sandbox_spec.home.relative_to("/")).samefile(sandbox_spec.directory / "home")


def _wait_until_ready(pipe: IO[bytes], control: RunControl) -> bool:
    deadline = time.monotonic() + _START_TIMEOUT
    while not wait_readable(pipe.fileno(), 0.1):
        if control.stop.is_set():
            raise StoppedError
        if time.monotonic() > deadline:
            return False
    return pipe.readline() == options.READY


def _get_exit_status(
    engine: Engine, name: str, sandbox_spec: SandboxSpec, stderr: IO[bytes]
) -> tuple[int, str | None]:
    """Get the command's exit code from the engine: the client's could be its own failure."""
    state = _get_state(engine, name)
    if state["Running"]:
        raise build_engine_error(
            engine.path, _read_prefix(stderr) or b"nothing, and let go of the container"
        )
    return state["ExitCode"], format_memory_cap(sandbox_spec.caps) if state["OOMKilled"] else None


def _get_state(engine: Engine, name: str) -> Any:
    return json.loads(
        run_engine(engine.path, "container", "inspect", "--format", "{{json .State}}", name)
    )


def _read_prefix(stderr: IO[bytes]) -> bytes:
    stderr.seek(0)
    return stderr.read(1 << 16)
