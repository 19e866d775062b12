"""Deciding what has to be installed for a commit, and with which command."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace

from purrallel.ecosystems.files import Files, hash_json
from purrallel.ecosystems.recipe import Recipe
from purrallel.ecosystems.registry import get_manager
from purrallel.models.packages import Package
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.spec import ExitStatus
from purrallel.sandbox.workspace.scratch import remove_tree

_PROBE_TIMEOUT = 120


class InstallError(Exception):
    """A commit's dependencies cannot be installed. Its checks must not run on any others."""

    def __init__(self, reason: str, exit_status: ExitStatus | None = None) -> None:
        super().__init__(reason)
        self.output = exit_status.output if exit_status else ""


@dataclass(frozen=True)
class Plan:
    packages: tuple[Package, ...]
    """The packages whose caches the commands write."""
    commands: tuple[str, ...]
    has_user_setup: bool


def build_plan(env: SandboxEnvironment, files: Files) -> Plan | None:
    """Return what to install for a commit, or None if the submitter's dependencies will do."""
    spec = env.terms
    base = Files(env.repository.git, spec.base.commit)
    if spec.setup == () and (changed := list_changed_dependencies(env, files)):
        raise InstallError(f"it changes the dependencies of {changed[0]}, and `setup` is empty")
    if spec.setup == ():
        return None

    installers = _list_tools(spec.setup or (), spec.folder, base)
    user_managed = [e for e in spec.shell.packages if get_manager(e).is_set_up_by(installers)]
    others = [package for package in spec.shell.packages if package not in user_managed]
    used = _list_tools([*spec.checks, *(spec.build or ())], spec.folder, base) if others else set()
    stale = [package for package in others if _is_stale(env, package, files, base, used)]
    # A package cache is replaced as a whole, so it needs all the packages that share it.
    shared = {
        package_cache.path
        for package in stale
        for package_cache in package.depots
        if package_cache.lent
    }
    stale = [
        e
        for e in others
        if e in stale or shared & {package_cache.path for package_cache in e.depots}
    ]

    commands = [
        _wrap_in_directory(
            env,
            package,
            get_manager(package).get_setup_command(package, files.tree.get_subtree(package.folder)),
        )
        for package in stale
    ]
    commands += spec.setup or ()
    return Plan((*stale, *user_managed), tuple(commands), bool(spec.setup)) if commands else None


def list_changed_dependencies(env: SandboxEnvironment, files: Files) -> list[str]:
    """Describe each package whose dependencies differ from the base's."""
    base = Files(env.repository.git, env.terms.base.commit)
    return [
        f"the {package.ecosystem} package{f' in {package.folder}' if package.folder else ''}"
        for package in env.terms.shell.packages
        if _get_requirements(package, files) != _get_requirements(package, base)
    ]


def _get_requirements(package: Package, files: Files) -> object:
    return get_manager(package).get_install_inputs(files.tree.get_subtree(package.folder))


def _is_stale(
    env: SandboxEnvironment, package: Package, files: Files, base: Files, used: set[str]
) -> bool:
    manager, needs = get_manager(package), _get_requirements(package, files)
    if package.installed is not None:
        return hash_json(needs) != package.installed
    if not needs or (used.isdisjoint(manager.tools) and needs == _get_requirements(package, base)):
        return False
    if manager.probe is None:
        return True

    quiet = env.copy(control=replace(env.control, on_output=lambda _data: None))
    workspace = quiet.create_workspace(None, files.commit)
    probe = _wrap_in_directory(env, package, manager.probe)
    exit_status = quiet.run(probe, workspace, timeout=_PROBE_TIMEOUT, variables={}, mounts=[])
    remove_tree(workspace.directory)
    return exit_status.code != 0


def _list_tools(commands: Iterable[str], directory: str, base: Files) -> set[str]:
    return {call.tool for command in commands for call in Recipe(command, directory, base).calls}


def _wrap_in_directory(env: SandboxEnvironment, package: Package, command: str) -> str:
    if package.folder == env.terms.folder:
        return command
    return f"cd {shlex.quote(str(env.checkout / package.folder))} && {{ {command}; }}"
