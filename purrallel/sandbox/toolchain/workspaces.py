"""Workspaces in which a project's commands can run: with dependencies, caches and services."""

import posixpath
import shlex
import uuid
from pathlib import Path

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.registry import list_toolchains
from purrallel.models.ids import Commit
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.toolchain.build_cache import BuildCache
from purrallel.sandbox.toolchain.installations import get_dependencies
from purrallel.sandbox.toolchain.plans import InstallError
from purrallel.sandbox.toolchain.services import get_service_additions
from purrallel.sandbox.workspace.workspace import Additions, Workspace
from purrallel.support.files import open_atomic


def create_check_workspace(
    env: SandboxEnvironment,
    check: str,
    commit: Commit,
    dependency_commit: Commit,
    *,
    is_baseline: bool,
) -> Workspace:
    """Check out `commit`, with the dependencies of `dependency_commit`. Raises `InstallError`."""
    name, build_cache = f"check-{uuid.uuid4().hex[:8]}", BuildCache(env, check)
    additions = (
        write_stubs(env, dependency_commit)
        + get_dependencies(env, commit, dependency_commit)
        + get_service_additions(env)
        + _build(env)
    )
    cold = build_cache.mount_empty if is_baseline else lambda _directory: Additions()
    additions += build_cache.get_additions() or cold(env.directory / name)
    return env.create_workspace(name, commit).with_additions(additions)


def create_agent_workspace(env: SandboxEnvironment, name: str, commit: Commit) -> Workspace:
    """If a commit's dependencies cannot be installed, the agent gets the base's, to fix it."""
    try:
        additions = get_dependencies(env, commit, commit)
    except InstallError:
        additions = get_dependencies(env, env.terms.base.commit, env.terms.base.commit)
    additions = write_stubs(env, commit) + additions + get_service_additions(env)
    additions += BuildCache(env, "").get_additions() or Additions()
    return env.create_workspace(name, commit).with_additions(additions)


def write_stubs(env: SandboxEnvironment, dependency_commit: Commit) -> Additions:
    """Write the ignored files that the packages' builds would have, such as a version module."""
    files, stubs = Files(env.repository.git, dependency_commit), dict[str, Path]()
    for directory in {
        "",
        env.terms.folder,
        *(package.folder for package in env.terms.shell.packages),
    }:
        tree = files.tree.get_subtree(directory)
        for path, text in (
            pair
            for toolchain in list_toolchains()
            for pair in toolchain.build_stub_files(tree).items()
        ):
            if path not in tree.paths:
                with open_atomic(
                    source := env.directory / f"stand-in-{dependency_commit}-{len(stubs)}"
                ) as file:
                    file.write(text.encode())
                stubs[posixpath.join(directory, path)] = source
    return Additions(files=stubs)


def _build(env: SandboxEnvironment) -> Additions:
    # Nothing that a build prints or runs is a test's result.
    unreported = ["env", "-u", "PURRALLEL_REPORTS", "-u", "PURRALLEL_SKIPPED", "/bin/sh", "-c"]
    return Additions(
        setup_commands=tuple(
            shlex.join([*unreported, command]) for command in env.terms.build or ()
        )
    )
