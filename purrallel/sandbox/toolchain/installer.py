"""Running `setup` in a sandbox that can reach the registries, and keeping what it installs."""

import asyncio
import os
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.registry import get_manager, is_dependency_directory, list_toolchains
from purrallel.gateway.canaries import Canaries
from purrallel.gateway.hosts import Proxy
from purrallel.gateway.incidents import Incidents
from purrallel.gateway.server import Gateway
from purrallel.models.hosts import HostRule
from purrallel.models.ids import Commit
from purrallel.sandbox.bridge import wrap_with_bridge
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.spec import Access, ExitStatus, Mount
from purrallel.sandbox.toolchain import install_cache
from purrallel.sandbox.toolchain.plans import InstallError, Plan
from purrallel.sandbox.workspace.scratch import copy_tree, remove_tree
from purrallel.sandbox.workspace.workspace import Additions, Workspace
from purrallel.support.model import Model
from purrallel.support.text import format_list, to_one_line

_MIN_TIMEOUT = 900
_RECORD = "installation.json"


class Installation(Model):
    entry: Path
    folders: dict[str, str]
    """Each directory's name in the entry, by its path in a sandbox."""
    files: dict[str, str]
    """Each file's name in the entry, by its path in the checkout."""
    replaces: tuple[Path, ...]
    variables: dict[str, str]
    source: str | None
    """If it holds more than dependencies: the one tree that it may be used for."""

    @classmethod
    def load(cls, entry: Path) -> Self:
        return cls.model_validate_json((entry / _RECORD).read_bytes())

    @property
    def additions(self) -> Additions:
        directories = self.folders.items()
        return Additions(
            mounts=tuple(
                Mount(self.entry / k, Path(path), Access.EPHEMERAL) for path, k in directories
            ),
            variables=self.variables,
            replaces=self.replaces,
            files={path: self.entry / name for path, name in self.files.items()},
        )


def install(env: SandboxEnvironment, steps: Plan, commit: Commit, entry: Path) -> Installation:
    env, command = env.copy_for_setup(), " && ".join(steps.commands)
    env.control.write_heading(f"setup: {to_one_line(command, 300)}")
    workspace = env.create_workspace(None, commit)
    try:
        additions = _copy_package_caches(env, steps, workspace, Files(env.repository.git, commit))
        refused, exit_status = asyncio.run(_run(env, steps, workspace.with_additions(additions)))
        if exit_status.exceeded_cap or exit_status.code:
            how = (
                exit_status.exceeded_cap
                or f"`{to_one_line(command, 200)}` exited {exit_status.code}"
            )
            reason = f"the dependencies could not be installed: {how}"
            raise InstallError(
                reason + f", having been refused {format_list(refused)}" * bool(refused),
                exit_status,
            )
        _publish_installation(env, steps, workspace, additions, commit, entry)
    finally:
        remove_tree(workspace.directory)
    return Installation.load(entry)


def _copy_package_caches(
    env: SandboxEnvironment, steps: Plan, workspace: Workspace, files: Files
) -> Additions:
    """Make each package cache writable, as a copy of the submitter's."""
    locations: dict[Path, Path] = {}
    variables: dict[str, str] = {}
    for package in steps.packages:
        manager, tree = get_manager(package), files.tree.get_subtree(package.folder)
        for package_cache in package.depots:
            target = env.to_sandbox_path(package_cache.path)
            variables |= {package_cache.variable: str(target)} if package_cache.variable else {}
            location = locations.setdefault(
                target, _choose_cache_path(env, workspace, target, len(locations))
            )
            if package_cache.source and env.can_mount(source := Path(package_cache.source)):
                seeds = (
                    path
                    for glob in manager.get_seed_globs(package_cache, tree)
                    for path in source.glob(glob)
                )
                for path in seeds:
                    if not os.path.lexists(copy := location / path.relative_to(source)):
                        copy_tree(path, copy)
                _remove_hidden_files(env, source.resolve(), location)

    outside = {
        path: location
        for path, location in locations.items()
        if workspace.tree not in location.parents
    }
    for location in outside.values():
        location.mkdir(parents=True, exist_ok=True)
    mounts = tuple(Mount(location, path, Access.WRITE) for path, location in outside.items())
    # What the user's own command writes into any other dependency directory must not be lost.
    named = [env.checkout / name for name in env.terms.shell.dependencies]
    remade = [path for path in named if any(path.name in command for command in steps.commands)]
    return Additions(mounts, variables, (*locations, *(remade if steps.has_user_setup else ())))


def _remove_hidden_files(env: SandboxEnvironment, source: Path, copy: Path) -> None:
    """Remove from `copy` the files of `source` that no sandbox may read."""
    for path in env.discover_toolchain().exposure.hidden:
        if path.is_relative_to(source):
            remove_tree(copy / path.relative_to(source))


def _choose_cache_path(
    env: SandboxEnvironment, workspace: Workspace, target: Path, number: int
) -> Path:
    """Put a cache in the work tree if possible: installers move it, which a mount forbids."""
    if target.is_relative_to(env.checkout):
        inner = workspace.tree / target.relative_to(env.checkout)
        if workspace.is_free(inner):
            return inner
    return workspace.directory / f"depot-{number}"


async def _run(
    env: SandboxEnvironment, steps: Plan, workspace: Workspace
) -> tuple[list[str], ExitStatus]:
    spec = env.terms
    packages = spec.shell.packages if steps.has_user_setup else steps.packages
    hosts = [*(host for package in packages for host in package.hosts), *spec.allow_hosts]
    rules, directory = list(map(HostRule.parse, hosts)), workspace.directory / "gateway"
    script = " && ".join(shlex.join(["/bin/sh", "-c", command]) for command in steps.commands)
    launch, mounts = wrap_with_bridge(env, script, directory, rules)
    variables = {k: v for e in packages for k, v in get_manager(e).install_variables.items()}

    def log(message: str) -> None:
        env.control.on_output(f"[gateway] {message}\n".encode(errors="replace"))

    incidents = Incidents(log, lambda _halt: None)
    proxy = Proxy(rules, incidents, network=env.network)
    async with Gateway({}, proxy, {}, Canaries(), incidents).serve(directory):
        exit_status = await asyncio.to_thread(
            env.run,
            launch.command,
            workspace,
            timeout=max(spec.timeout, _MIN_TIMEOUT),
            variables={**variables, **launch.variables},
            mounts=mounts,
        )
    return incidents.refused, exit_status


def _publish_installation(
    env: SandboxEnvironment,
    steps: Plan,
    workspace: Workspace,
    additions: Additions,
    commit: Commit,
    entry: Path,
) -> None:
    directories = dict(_iter_tree_caches(env, steps, workspace))
    directories |= {mount.target: mount.source for mount in additions.mounts}
    directories |= (
        dict(_iter_home_directories(env, workspace, additions)) if steps.has_user_setup else {}
    )
    files, built = {}, False
    for name in workspace.list_untracked():
        path = workspace.tree / name
        is_generated = any(
            path.match(glob) for toolchain in list_toolchains() for glob in toolchain.generated
        )
        is_stored = any(directory.is_relative_to(path) for directory in directories.values())
        if is_stored or name in env.terms.copies or any(map(_is_temporary, name.split("/"))):
            continue
        if not path.is_symlink() and is_dependency_directory(path):
            directories[env.checkout / name] = path
        # Anything else was built from this tree's source. A `build` makes that for each run.
        elif name not in env.foreign_paths and (steps.has_user_setup or is_generated):
            files[name], built = path, built or not is_generated
    copies = (
        e.has_source_copy(path, env.checkout)
        for e in list_toolchains()
        for path in directories.values()
    )
    built = built or (steps.has_user_setup and any(copies))

    (draft := workspace.directory / "draft").mkdir()
    names = {path: str(n) for n, path in enumerate([*directories.values(), *files.values()])}
    for path, name in names.items():
        path.rename(draft / name)
    installation = Installation(
        entry=entry,
        folders={str(target): names[path] for target, path in directories.items()},
        files={name: names[path] for name, path in files.items()},
        replaces=(*additions.replaces, *directories),
        variables=dict(additions.variables),
        source=env.repository.git.run_text("rev-parse", f"{commit}^{{tree}}") if built else None,
    )
    (draft / _RECORD).write_text(installation.model_dump_json())
    install_cache.publish(draft, entry)


def _iter_tree_caches(
    env: SandboxEnvironment, steps: Plan, workspace: Workspace
) -> Iterator[tuple[Path, Path]]:
    """Yield the package caches that `setup` filled in the work tree, except behind a link."""
    for package_cache in {
        env.to_sandbox_path(cache.path) for package in steps.packages for cache in package.depots
    }:
        if package_cache.is_relative_to(env.checkout):
            inner = package_cache.relative_to(env.checkout)
            path = workspace.tree / inner
            if path.is_dir() and path.resolve() == workspace.tree.resolve() / inner:
                yield package_cache, path


def _iter_home_directories(
    env: SandboxEnvironment, workspace: Workspace, additions: Additions
) -> Iterator[tuple[Path, Path]]:
    """Yield the directories that `setup` made in the home, such as `~/.m2`, but no mount points."""
    taken = [
        env.checkout,
        *additions.replaces,
        *env.visible_paths,
        *map(env.home.joinpath, env.home_files),
    ]
    for path in (workspace.directory / "home").iterdir():
        target = env.home / path.name
        is_new = not _is_temporary(f"~/{path.name}") and not any(
            e.is_relative_to(target) for e in taken
        )
        if is_new and not path.is_symlink() and path.is_dir():
            yield target, path


def _is_temporary(name: str) -> bool:
    return any(
        fnmatchcase(name, glob)
        for toolchain in list_toolchains()
        for glob in toolchain.temporary_files
    )
