"""Turning a `SandboxSpec` into options for an engine's `create`, and a script to run in it."""

import csv
import io
import os
import re
import shlex
import shutil
from pathlib import Path

from purrallel.models.goals.spec import Caps
from purrallel.sandbox.mounts import clear_mount_path, create_fresh_mounts
from purrallel.sandbox.oci.engines import Engine, Image
from purrallel.sandbox.spec import Access, Mount, SandboxSpec
from purrallel.sandbox.watchdog import get_max_task_count

READY = b"ready\n"
# `env -i` drops whatever the engine adds, such as proxies. The shell then waits for its script.
_ENTRYPOINT_SCRIPT = "command -v env >/dev/null && echo ready && exec env -i /bin/sh -s 2>&1"
_STDIN = Path("/purrallel/stdin")
_ISOLATION = """
    --network=none --ipc=private --hostname=sandbox --read-only --cap-drop=ALL --ulimit=core=0
    --security-opt=no-new-privileges --security-opt=label=disable --log-driver=none --pull=never
    --restart=no --stop-signal=SIGKILL --stop-timeout=0 --init=false
"""
_PODMAN = """
    --pid=private --uts=private --read-only-tmpfs=false --image-volume=ignore --http-proxy=false
    --no-hosts --systemd=false --health-cmd=none
"""
_SPARE_IDS = 1_900_000_000  # Far above those of accounts, and of /etc/subuid.


def build_create_args(image: Image, sandbox_spec: SandboxSpec, name: str) -> list[str]:
    engine = image.engine
    return [
        *(["--runtime", engine.runtime] if engine.runtime and engine.is_podman else []),
        *("create", "--interactive", f"--name={name}", "--label=purrallel", "--workdir=/"),
        *([f"--runtime={engine.runtime}"] if engine.runtime and not engine.is_podman else []),
        *_ISOLATION.split(),
        *(_PODMAN.split() if engine.is_podman else _build_docker_args(image)),
        *_build_user_args(engine),
        *_build_limit_args(engine, sandbox_spec.caps),
        *map(_format_mount, _prepare_mounts(sandbox_spec, engine)),
        *("--entrypoint=/bin/sh", image.name, "-c", _ENTRYPOINT_SCRIPT),
    ]


def build_script(sandbox_spec: SandboxSpec) -> bytes:
    """Return the script to send on stdin, which keeps variables out of `ps` and the engine."""
    named = (
        pair for pair in sandbox_spec.variables.items() if re.fullmatch(r"(?a)[^\W\d]\w*", pair[0])
    )
    lines = [
        "{",  # A script that was cut short does not parse, and so none of it runs.
        f"cd {shlex.quote(str(sandbox_spec.cwd))} || exit 126",
        "unset OLDPWD",
        *(f"export {name}={shlex.quote(value)}" for name, value in named),
        # Not `exec`: the first process must reap orphans, and is deaf to ordinary signals.
        f"/bin/sh -c {shlex.quote(sandbox_spec.command)} "
        f"<{_STDIN if sandbox_spec.stdin else '/dev/null'}",
        "exit",
        "}\n",
    ]
    return os.fsencode("\n".join(lines))


def build_memory_args(max_bytes: int) -> list[str]:
    return [f"--memory={max_bytes:d}", f"--memory-swap={max_bytes:d}"]


def _build_docker_args(image: Image) -> list[str]:
    """Return docker's own options. By default, volumes would be writable beyond the disk cap."""
    return ["--no-healthcheck", *(f"--tmpfs={volume}:ro" for volume in image.volumes)]


def _build_limit_args(engine: Engine, caps: Caps) -> list[str]:
    """Set memory and tasks above the caps, so that the watchdog acts first and names the cap."""
    flags = {
        "memory": build_memory_args(2 * caps.memory),
        "pids": [f"--pids-limit={get_max_task_count(caps)}"],
        "cpu": [f"--cpus={min(caps.cpus, engine.cpus)}"],
    }
    return [flag for limit in flags if limit in engine.limits for flag in flags[limit]]


def _get_ids(engine: Engine) -> tuple[int, int]:
    mapped = engine.is_podman and (engine.rootless or os.getuid() == 0)
    return (1000, 1000) if mapped else (os.getuid(), os.getgid())


def _build_user_args(engine: Engine) -> list[str]:
    """Return options for an unprivileged user, whose files belong to the worker outside."""
    user = "--user={}:{}".format(*_get_ids(engine))
    if engine.rootless:
        return [user, "--userns=keep-id:uid=1000,gid=1000"]
    if os.getuid() != 0:
        return [user]
    others = [f"0:{_SPARE_IDS}:1000", f"1001:{_SPARE_IDS + 1001}:64535"]
    return [
        user,
        *(f"--uidmap={mapping}" for mapping in ["1000:0:1", *others]),
        *(f"--gidmap={mapping}" for mapping in [f"1000:{os.getgid()}:1", *others]),
    ]


def _prepare_mounts(sandbox_spec: SandboxSpec, engine: Engine) -> list[Mount]:
    given = [*create_fresh_mounts(sandbox_spec, *_get_ids(engine)), *sandbox_spec.mounts]
    given += [Mount(sandbox_spec.stdin, _STDIN)] if sandbox_spec.stdin else []
    # An engine refuses two mounts at one place, where bubblewrap lets the later one win.
    mounts = list({mount.target: mount for mount in given}.values())
    for number, mount in enumerate(mounts):
        if mount.access is Access.EPHEMERAL:
            copy = shutil.copytree(
                mount.source, sandbox_spec.directory / f"layer-{number}", symlinks=True
            )
            mounts[number] = Mount(copy, mount.target, Access.WRITE)

    mounts.sort(key=lambda mount: len(mount.target.parts))
    for mount in mounts:
        clear_mount_path(mount, mounts)
        _make_mount_point(mount, mounts)
    return mounts


def _make_mount_point(mount: Mount, mounts: list[Mount]) -> None:
    """Make a mount point now: the worker could not remove one that the engine had made."""
    parents = [outer for outer in mounts if outer.target in mount.target.parents]
    if parents and parents[-1].access is Access.WRITE:
        path = parents[-1].source / mount.target.relative_to(parents[-1].target)
        (path if mount.source.is_dir() else path.parent).mkdir(parents=True, exist_ok=True)
        path.touch()


def _format_mount(mount: Mount) -> str:
    fields = ["type=bind", f"source={mount.source.resolve()}", f"target={mount.target}"]
    fields += ["readonly"] if mount.access is Access.READ else []
    csv.writer(line := io.StringIO()).writerow(fields)  # A path may hold a comma.
    return f"--mount={line.getvalue().removesuffix(csv.excel.lineterminator)}"
