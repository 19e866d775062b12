"""A commit's dependencies: the submitter's own, or an installation from the cache.

An installation is shared by every commit with the same manifests. So it is made from the base's
files and those manifests alone, and nothing else of a candidate's can get into another's run.
"""

import posixpath
from collections.abc import Collection
from pathlib import Path

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.recipe import Recipe
from purrallel.ecosystems.registry import get_manager
from purrallel.models.ids import Commit
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.toolchain import install_cache
from purrallel.sandbox.toolchain.installer import Installation, install
from purrallel.sandbox.toolchain.plans import InstallError, Plan, build_plan
from purrallel.sandbox.workspace.workspace import Additions

# Manifests that no package manager declares, and which a user's `setup` may read.
_MANIFESTS = ("*.lock", "Gemfile", "Pipfile", "composer.json")


def get_dependencies(
    env: SandboxEnvironment, commit: Commit, dependency_commit: Commit
) -> Additions:
    """Return what a run on `commit` needs, by the manifests of `dependency_commit`. Raises
    `InstallError`."""
    if (installed := ensure_installed(env, dependency_commit)) is None:
        return Additions()

    steps, installation = installed
    if installation.source not in (None, _get_tree(env, commit)):
        installation = _install_from_source(env, steps, commit)
    return installation.additions


def ensure_installed(
    env: SandboxEnvironment, dependency_commit: Commit
) -> tuple[Plan, Installation] | None:
    """Install the dependencies of `dependency_commit`, once. None if the submitter's suffice."""
    key = (env.terms.base.commit, env.terms.checks, dependency_commit)
    with env.setup_lock:
        if key not in env.installed:
            try:
                env.installed[key] = _find(env, Files(env.repository.git, dependency_commit))
            except InstallError as error:
                env.installed[key] = error
    installed: tuple[Plan, Installation] | InstallError | None = env.installed[key]
    if isinstance(installed, InstallError):
        raise installed
    return installed


def _find(env: SandboxEnvironment, files: Files) -> tuple[Plan, Installation] | None:
    if (steps := build_plan(env, files)) is None:
        return None
    base = Files(env.repository.git, env.terms.base.commit)
    manifests = _list_manifests(env, steps, base) | _list_manifests(env, steps, files)
    try:
        return steps, _install_cached(env, steps, files, manifests)
    except InstallError:
        # A manifest may point at files that the candidate adds.
        if not (added := files.entries.keys() - base.entries.keys() - manifests):
            raise
    env.control.on_output(b"\nTrying again, with the files that the candidate adds.\n")
    return steps, _install_cached(env, steps, files, manifests | added)


def _install_cached(
    env: SandboxEnvironment, steps: Plan, files: Files, paths: Collection[str]
) -> Installation:
    entries = {path: files.entries.get(path) for path in sorted(paths)}
    scripts = [program.digest for program in env.copy_for_setup().terms.programs]
    entry = env.get_cache_entry("setup", steps.commands, env.terms.folder, entries, scripts)
    if install_cache.is_ready(entry):
        env.control.write_heading("setup: as installed before")
        return Installation.load(entry)
    return install(
        env, steps, env.repository.create_amended_commit(env.terms.base.commit, entries), entry
    )


def _install_from_source(env: SandboxEnvironment, steps: Plan, commit: Commit) -> Installation:
    """Install for this one tree, since the `setup` builds or copies the project itself."""
    entry = env.get_cache_entry("setup", steps.commands, _get_tree(env, commit))
    if commit != env.terms.base.commit:
        entry = Path(env.directory, entry.name)
    if install_cache.is_ready(entry):
        return Installation.load(entry)
    return install(env, steps, commit, entry)


def _get_tree(env: SandboxEnvironment, commit: Commit) -> str:
    return env.repository.git.run_text("rev-parse", f"{commit}^{{tree}}")


def _list_manifests(env: SandboxEnvironment, steps: Plan, files: Files) -> set[str]:
    paths = {
        posixpath.join(package.folder, path)
        for package in steps.packages
        for path in files.tree.get_subtree(package.folder).match_paths(
            *get_manager(package).manifests
        )
    }
    if steps.has_user_setup:
        calls = (c for e in steps.commands for c in Recipe(e, env.terms.folder, files).calls)
        words = (
            (c.directory, w) for c in calls for w in (c.program, c.script or ".", *c.arguments)
        )
        named = {posixpath.normpath(posixpath.join(*parts)) for parts in words}
        paths |= (named & files.entries.keys()) | set(
            files.tree.match_paths("Makefile", *_MANIFESTS)
        )
    return paths
