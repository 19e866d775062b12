"""The digest of all that a run's result depends on. Two runs with the same one are the same run.

It is made from secrets and hidden checks, so it goes into no evidence and no log.
"""

import functools
import os
import platform
import re
from dataclasses import astuple, dataclass
from pathlib import Path

from purrallel import ecosystems, sandbox, validation
from purrallel.ecosystems.files import hash_json
from purrallel.models.ids import Commit, Digest
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.toolchain.host_fingerprint import compute_host_fingerprint
from purrallel.sandbox.toolchain.installations import ensure_installed
from purrallel.sandbox.toolchain.workspaces import write_stubs
from purrallel.sandbox.workspace.repository import PURRALLEL
from purrallel.support.files import hash_file
from purrallel.validation.runs.request import Request
from purrallel.validation.runs.runner import get_recipe

_SETTINGS = {"checkout", "folder", "junit", "setup", "build", "services", "copies", "image"}
_SETTINGS |= {"caps", "timeout", "shell"}


@dataclass(frozen=True)
class RunKey:
    inputs: Digest
    history: Digest
    """What git would tell the check. It counts only for a run that asked."""


def compute_run_key(env: SandboxEnvironment, request: Request) -> RunKey:
    """Raises `NotInstalled` if the run's dependencies cannot be had."""
    dependency_commit = request.dependency_commit or request.commit
    commit = env.repository.git.run("cat-file", "commit", request.commit)
    plan = env.repository.plan_checkout(request.commit)
    inputs = [
        commit.split()[1].decode(),  # The tree.
        [plan.lfs_files, {path: astuple(submodule) for path, submodule in plan.submodules.items()}],
        [request.check, request.only, sorted(request.skipped_tools), request.rerun_number],
        get_recipe(env, request.check).calls,
        _describe_installation(env, dependency_commit),
        {
            path: hash_file(source)
            for path, source in write_stubs(env, dependency_commit).files.items()
        },
        _describe_environment(env),
    ]
    # The commits that a validator makes for its runs differ only in when they were made.
    timeless = re.sub(rb"(?m)^(author|committer) (.*>) \d+ .*$", rb"\1 \2", commit)
    is_synthetic = f"\nauthor {PURRALLEL.name} <{PURRALLEL.email}>".encode() in commit
    history = [timeless if is_synthetic else commit, env.terms.base.shallow, env.terms.base.tags]
    return RunKey(hash_json(inputs), hash_json(history))


def _describe_installation(env: SandboxEnvironment, dependency_commit: Commit) -> object:
    """What `setup` installed, which for the same manifests may differ from one day to the next."""
    if (installed := ensure_installed(env, dependency_commit)) is None:
        return None
    plan, installation = installed
    mtime, additions = installation.entry.stat().st_mtime_ns, installation.additions
    with env.setup_lock:
        directories = [_hash_directory(mount.source, mtime) for mount in additions.mounts]
    files = {path: hash_file(file) for path, file in additions.files.items() if file.is_file()}
    return [plan.commands, directories, files]


def _describe_environment(env: SandboxEnvironment) -> object:
    with env.setup_lock:  # The toolchain takes a while to stamp, so that is done once a lease.
        if "toolchain" not in env.installed:
            env.installed["toolchain"] = env.terms.image or compute_host_fingerprint(env)
    return [
        env.terms.model_dump(mode="json", include=_SETTINGS),
        [env.variables, env.extras.files, env.extras.private, env.is_hidden],
        [
            (program.path, program.digest)
            for program in env.terms.programs
            if program.role is env.role
        ],
        [platform.machine(), _hash_own_code(), env.installed["toolchain"]],
    ]


@functools.cache
def _hash_own_code() -> list[Digest]:
    """The hooks that go into a sandbox, and the code that runs a check and reads its report."""
    return [
        _hash_directory(Path(package.__file__ or "").parent)
        for package in (sandbox, validation, ecosystems)
    ]


@functools.lru_cache(maxsize=256)
def _hash_directory(directory: Path, _mtime: int = 0) -> Digest:
    """Hash a directory that never changes. The same files give the same digest on any worker."""
    paths = (path for path in directory.rglob("*") if "__pycache__" not in path.parts)
    files = (e for e in paths if e.is_symlink() or (e.is_file() and os.access(e, os.R_OK)))
    return hash_json(
        {
            str(path.relative_to(directory)): path.readlink()
            if path.is_symlink()
            else hash_file(path)
            for path in files
        }
    )
