"""A sandbox environment with no board, whose artifacts are files in a directory."""

import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from purrallel.host import binaries
from purrallel.host.home import Home
from purrallel.models.goals.resolved_spec import ValidationConfig
from purrallel.models.ids import Digest
from purrallel.models.keys import Extras
from purrallel.models.result_cache import CachedRun, Claim, ClaimResponse
from purrallel.models.states import Role
from purrallel.sandbox.environment import RunStore, SandboxEnvironment
from purrallel.sandbox.host import Host
from purrallel.sandbox.session import run_session
from purrallel.sandbox.spec import RunControl
from purrallel.sandbox.workspace.repository import Store
from purrallel.sandbox.workspace.scratch import Scratch
from purrallel.support.files import hash_file, open_atomic
from purrallel.support.text import Notify


def run_standalone[T](
    config: ValidationConfig,
    extras: Extras,
    files: Mapping[Digest, Path],
    artifacts: Path,
    job: Callable[[SandboxEnvironment], T],
    notify: Notify,
) -> T:
    """Return the result of `job`, in an environment whose store is `artifacts` and has `files`."""
    for digest, path in files.items():
        (artifacts / digest).symlink_to(path)
    if not shutil.which("bwrap"):
        binaries.ensure_installed(notify)
    (home := Home.resolve()).create()
    host = Host(home.root)

    def run_job(scratch: Scratch, control: RunControl) -> T:
        return job(create_standalone_environment(config, extras, artifacts, host, scratch, control))

    return run_session(host, run_job, notify)


def create_standalone_environment(
    spec: ValidationConfig,
    extras: Extras,
    artifacts: Path,
    host: Host,
    scratch: Scratch,
    control: RunControl,
) -> SandboxEnvironment:
    """`artifacts` is the directory, in which each file is named by its digest."""

    def fetch(digest: Digest, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(artifacts / digest, path)

    def put(path: Path) -> Digest:
        shutil.copyfile(path, artifacts / (digest := hash_file(path)))
        return digest

    store = Store(lambda digest: (artifacts / digest).exists(), fetch, put)
    return SandboxEnvironment(
        spec.visible, Role.VALIDATOR, host, scratch.directory, store, control, extras
    )


def create_file_run_store(directory: Path) -> RunStore:
    """Cache run results as files. Two commands that need the same run at once both execute it."""

    def claim(key: Digest, request: Claim) -> ClaimResponse:
        if (
            path := directory / key
        ).exists() and time.time() - path.stat().st_mtime < request.max_age:
            cached = CachedRun.model_validate_json(path.read_bytes())
            if cached.history in (None, request.history):
                return ClaimResponse(result=cached.result)
        return ClaimResponse(is_granted=True)

    def save(key: Digest, run: CachedRun) -> None:
        if run.result:
            with open_atomic(directory / key) as file:
                file.write(run.model_dump_json().encode())

    directory.mkdir(parents=True, exist_ok=True)
    return RunStore(claim, save)
