"""Running one command under bubblewrap, until it and everything that it started are gone."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from purrallel.sandbox import pidfd
from purrallel.sandbox.bubblewrap import ISOLATION, Bubblewrap, Overlays
from purrallel.sandbox.mounts import clear_mount_path, create_fresh_mounts, list_system_mounts
from purrallel.sandbox.spec import (
    Access,
    ExitStatus,
    Mount,
    RunControl,
    SandboxSpec,
    SandboxUnavailableError,
    StoppedError,
)
from purrallel.sandbox.watchdog import OutputReader, Watchdog, wait_readable, watch
from purrallel.sandbox.workspace.scratch import copy_tree
from purrallel.support.text import to_one_line

Arguments = list[str | Path]


def run(bwrap: Bubblewrap, sandbox_spec: SandboxSpec, control: RunControl) -> ExitStatus:
    if control.stop.is_set():
        raise StoppedError
    options = [
        *ISOLATION,
        *_build_file_system_args(sandbox_spec, bwrap.overlays),
        "--chdir",
        sandbox_spec.cwd,
    ]
    for name, value in sandbox_spec.variables.items():
        options += ["--setenv", name, value]
    watchdog = Watchdog(sandbox_spec)
    output = OutputReader(watchdog, control)

    with ExitStack() as stack:
        status, status_end = map(stack.enter_context, _open_pipe())
        gate_end, gate = map(stack.enter_context, _open_pipe())
        args_file = stack.enter_context(
            tempfile.TemporaryFile(dir=sandbox_spec.directory, buffering=0)
        )
        args_file.write(b"".join(os.fsencode(arg) + b"\0" for arg in options))
        args_file.seek(0)
        passed = {
            "--args": args_file.fileno(),
            "--json-status-fd": status_end.fileno(),
            "--block-fd": gate_end.fileno(),
            "--sync-fd": control.lock.fileno(),
        }
        flags = [str(arg) for pair in passed.items() for arg in pair]
        process = subprocess.Popen(
            [bwrap.path, *flags, "/bin/sh", "-c", sandbox_spec.command],
            stdin=stack.enter_context((sandbox_spec.stdin or Path(os.devnull)).open("rb")),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={},  # The sandbox can read its first process's environment.
            pass_fds=list(passed.values()),
            start_new_session=True,
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        status_end.close()
        assert process.stdout is not None

        stopped = None
        if started := status.readline():
            stopped = _watch_process(json.loads(started), gate, process, watchdog, output, control)
        while output.read(process.stdout):
            pass
        code, executed = process.wait(), b"exit-code" in status.read()

    if not executed and not stopped and code > 0:
        raise SandboxUnavailableError(
            f"The sandbox could not be set up: {to_one_line(output.tail, 500)}"
        )
    return ExitStatus(code, stopped or watchdog.check_storage_caps(), output.tail)


def _watch_process(
    started: dict[str, int],
    gate: IO[bytes],
    process: subprocess.Popen[bytes],
    watchdog: Watchdog,
    output: OutputReader,
    control: RunControl,
) -> str | None:
    """Let the command start, and watch it. Returns the cap at which it was stopped, if any."""
    try:
        init = pidfd.open_pidfd(started["child-pid"])
    except ProcessLookupError:  # Setting up failed, and bubblewrap has said why.
        return None
    try:
        with contextlib.suppress(ProcessLookupError):
            watchdog.attach(started["child-pid"], started["pid-namespace"])
        gate.close()
        return watch(process, watchdog, output, control)
    finally:
        # The first process of a pid namespace takes all the others with it, and ends last.
        with contextlib.suppress(ProcessLookupError):
            pidfd.send_signal(init, signal.SIGKILL)
        wait_readable(init, None)
        os.close(init)


def _open_pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")


def _build_file_system_args(sandbox_spec: SandboxSpec, overlays: Overlays) -> Arguments:
    """Return bubblewrap's arguments for a file system that starts empty and read-only."""
    system_mounts, system_links = list_system_mounts()
    links, mounts = (
        {**sandbox_spec.links, **system_links},
        [*system_mounts, *create_fresh_mounts(sandbox_spec), *sandbox_spec.mounts],
    )

    steps: list[tuple[Path, Arguments]] = [
        (link, ["--symlink", target, link]) for link, target in links.items()
    ]
    for number, mount in enumerate(mounts):
        clear_mount_path(mount, mounts)
        steps.append(
            (
                mount.target,
                _build_mount_args(mount, overlays, sandbox_spec.directory / f"layer-{number}"),
            )
        )

    outer_first = sorted(steps, key=lambda step: len(step[0].parts))
    sealed = [mount.target for mount in mounts if mount.access is Access.SEALED]
    return [
        *("--proc", "/proc", "--dev", "/dev"),
        *(arg for _, args in outer_first for arg in args),
        *(arg for path in (*sealed, Path("/dev"), Path("/")) for arg in ("--remount-ro", path)),
    ]


def _build_mount_args(mount: Mount, overlays: Overlays, layer: Path) -> Arguments:
    source, target = mount.source, mount.target
    layered = mount.access is Access.OVERLAY and overlays != "copies"
    if mount.access not in (Access.EPHEMERAL, Access.SEALED) and not layered:
        return ["--bind" if mount.access is Access.WRITE else "--ro-bind", source, target]

    match overlays:
        case "on disk":
            for part in ("upper", "work"):
                (layer / part).mkdir(parents=True)
            return ["--overlay-src", source, "--overlay", layer / "upper", layer / "work", target]
        case "in memory":
            return ["--overlay-src", source, "--tmp-overlay", target]
        case "copies":
            copy_tree(source.resolve(), layer)
            return ["--bind", layer, target]
