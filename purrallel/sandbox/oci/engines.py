"""Finding a container engine, learning what it can enforce, and getting an image from it."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from purrallel.host.settings import Settings
from purrallel.sandbox.spec import RunControl, SandboxUnavailableError, StoppedError
from purrallel.support.text import to_one_line
from purrallel.support.units import format_duration

_COMMAND_TIMEOUT = 300  # The first container of an image may have to copy all of it.
_RESTART_HINT = "Then run `purrallel down` and `purrallel doctor`."
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PULL_TIMEOUT = 1800


@dataclass(frozen=True)
class Engine:
    path: str
    runtime: str | None
    is_podman: bool
    rootless: bool
    cpus: int
    limits: frozenset[str]
    """Which of `memory`, `pids` and `cpu` the engine's cgroups can limit."""


def locate() -> str | None:
    chosen = Settings.read().oci_engine
    return shutil.which(chosen) if chosen else shutil.which("podman") or shutil.which("docker")


def find() -> Engine:
    settings = Settings.read()
    if (path := locate()) is None:
        raise SandboxUnavailableError(
            "This goal runs in an image, and nothing is run without a sandbox, but "
            f"{settings.oci_engine or 'podman or docker'} was not found. "
            f"Install podman or docker, or set PURRALLEL_OCI_ENGINE to where it is. {_RESTART_HINT}"
        )
    return _probe(path, settings.oci_runtime)


def run_engine(path: str, *arguments: str) -> str:
    """Run the engine, and return what it prints. If it fails, raise `NoSandbox`."""
    try:
        result = subprocess.run(
            [path, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMMAND_TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise build_engine_error(path, str(error).encode()) from None
    if result.returncode:
        raise build_engine_error(path, result.stderr or f"exit {result.returncode}".encode())
    return result.stdout.decode(errors="replace")


def build_engine_error(path: str, stderr: bytes) -> SandboxUnavailableError:
    return SandboxUnavailableError(
        f"The container cannot run, and nothing is run without it. {path} said: "
        f"{summarize_stderr(stderr)}\n"
        f"Check that `{path} info` works, that the image has /bin/sh and env, and any "
        f"PURRALLEL_OCI_RUNTIME. {_RESTART_HINT}"
    )


def summarize_stderr(stderr: bytes) -> str:
    lines = stderr.decode(errors="replace").splitlines()
    return to_one_line(" ".join([line for line in lines if "level=warning" not in line][-3:]), 600)


@functools.cache
def _probe(path: str, runtime: str | None) -> Engine:
    stdout = run_engine(path, "info", "--format", "{{json .}}")
    try:
        # The program's name proves nothing: `docker` is often podman.
        info = json.loads(stdout)
        return (_parse_podman_info if "host" in info else _parse_docker_info)(path, runtime, info)
    except ValueError, LookupError, TypeError:
        raise build_engine_error(
            path, f"something that is not understood: {stdout}".encode()
        ) from None


def _parse_podman_info(path: str, runtime: str | None, info: dict[str, Any]) -> Engine:
    host = info["host"]
    rootless = host["security"]["rootless"]
    delegated = host["cgroupVersion"] == "v2" or not rootless
    limits = frozenset(host["cgroupControllers"] or () if delegated else ())
    return Engine(path, runtime, True, rootless, host["cpus"], limits)


def _parse_docker_info(path: str, runtime: str | None, info: dict[str, Any]) -> Engine:
    if errors := info.get("ServerErrors"):
        raise build_engine_error(path, " ".join(errors).encode())
    remapped = {"name=rootless", "name=userns"}.intersection(info["SecurityOptions"] or ())
    if os.getuid() == 0 or (remapped and sys.platform.startswith("linux")):
        raise SandboxUnavailableError(
            "For root, and where docker remaps users, docker cannot give the workspace to an "
            f"unprivileged user. Install podman, which can. {_RESTART_HINT}"
        )
    names = {"memory": "MemoryLimit", "pids": "PidsLimit", "cpu": "CpuCfsQuota"}
    limits = frozenset(limit for limit, name in names.items() if info.get(name))
    return Engine(path, runtime, False, False, info["NCPU"], limits)


@dataclass(frozen=True)
class Image:
    engine: Engine
    name: str
    variables: Mapping[str, str]
    volumes: tuple[str, ...]

    @classmethod
    def get(cls, engine: Engine, name: str, control: RunControl) -> Self:
        inspect_args = ("image", "inspect", "--format", "{{json .Config}}", name)
        try:
            stdout = run_engine(engine.path, *inspect_args)
        except SandboxUnavailableError:
            _pull(engine, name, control)
            stdout = run_engine(engine.path, *inspect_args)

        config = json.loads(stdout) or {}
        variables = dict(entry.partition("=")[::2] for entry in config.get("Env") or ())
        return cls(engine, name, {"PATH": _PATH, **variables}, tuple(config.get("Volumes") or ()))


def _pull(engine: Engine, name: str, control: RunControl) -> None:
    control.on_output(f"Pulling {name}\n".encode())
    deadline, stderr = time.monotonic() + _PULL_TIMEOUT, None
    with subprocess.Popen(
        [engine.path, "pull", "--quiet", name],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as pull:
        while stderr is None and not control.stop.is_set() and time.monotonic() < deadline:
            with contextlib.suppress(subprocess.TimeoutExpired):
                stderr = pull.communicate(timeout=0.1)[1]
        pull.kill()

    if control.stop.is_set():
        raise StoppedError
    if pull.returncode:
        reason = (
            f"it took over {format_duration(_PULL_TIMEOUT)}"
            if stderr is None
            else summarize_stderr(stderr)
        )
        raise SandboxUnavailableError(
            f"The image {name} could not be pulled: {reason}\n"
            f"Check its name and digest, or fetch it yourself with `{engine.path} pull`."
        )
