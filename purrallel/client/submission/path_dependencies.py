"""Finding the source outside a commit that its checks load, such as an editable sibling."""

import os
from collections.abc import Collection
from pathlib import Path

from purrallel.ecosystems.ecosystem import LocalProject
from purrallel.ecosystems.registry import is_library_directory, list_toolchains
from purrallel.git.git import Git
from purrallel.models.goals.resolved_spec import Shell
from purrallel.sandbox.toolchain.programs import SYSTEM_DIRECTORIES


def add_path_dependencies(project: LocalProject, tracked_paths: Collection[str]) -> Shell:
    """Return `project.shell` with its `path_dependencies`, `aliases` and `overrides`.

    Only the submitter's checkout is read, so a candidate cannot add a directory to a sandbox.
    """
    paths, aliases = set(), set()
    candidates = (path for rules in list_toolchains() for path in rules.path_dependencies(project))
    for path in sorted({Path(os.path.normpath(candidate)) for candidate in candidates}):
        if not (str(path).isprintable() and os.access(path, os.R_OK)):
            continue
        real = path.resolve()
        if Path.home().is_relative_to(real) or any(map(real.is_relative_to, SYSTEM_DIRECTORIES)):
            continue
        if path != real:
            paths.add(str(path))
        if real.is_relative_to(project.root):
            if _is_untracked_repository(project, real, tracked_paths):
                paths.add(str(real))
        elif other_root := _find_other_checkout(project, real):
            aliases.add(str(other_root))
        else:
            paths.add(str(real))

    overrides = {k: v for rules in list_toolchains() for k, v in rules.overrides(project).items()}
    changes = {
        "path_dependencies": tuple(sorted(paths)),
        "aliases": tuple(sorted(aliases)),
        "overrides": project.shell.overrides | overrides,
    }
    return project.shell.model_copy(update=changes)


def _is_untracked_repository(
    project: LocalProject, path: Path, tracked_paths: Collection[str]
) -> bool:
    """Any other untracked directory in the checkout may have been built from its source."""
    relative = path.relative_to(project.root)
    names = {str(name) for name in (relative, *relative.parents)}
    is_provided = any(name in tracked_paths or name in project.shell.dependencies for name in names)
    return path != project.root and not is_provided and os.path.lexists(path / ".git")


def _find_other_checkout(project: LocalProject, path: Path) -> Path | None:
    """If `path` is source in another worktree or clone of the project, return that one's root."""
    root = next((top for top in (path, *path.parents) if os.path.lexists(top / ".git")), None)
    if root is None or is_library_directory(path) or Path.home().is_relative_to(root):
        return None
    if path != root and not project.tree.get_subtree(str(path.relative_to(root))).paths:
        return None
    project_git, other_git = (
        Git(top).with_env(GIT_NO_LAZY_FETCH="1") for top in (project.root, root)
    )
    for git, other in ((project_git, other_git), (other_git, project_git)):
        if (head := other.resolve_commit("HEAD")) and git.resolve_commit(head):
            return root
    origin = project_git.try_run("config", "remote.origin.url")
    return root if origin and origin == other_git.try_run("config", "remote.origin.url") else None
