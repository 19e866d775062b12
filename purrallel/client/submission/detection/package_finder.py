"""Finding a checkout's packages, their builds, and how their tools are set up."""

import os
import posixpath
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from purrallel.ecosystems.catalog import ECOSYSTEMS
from purrallel.ecosystems.files import Files, Tree, read_text
from purrallel.ecosystems.package_manager import NOT_A_PACKAGE, PackageContext, PackageManager
from purrallel.ecosystems.package_registries import extract_paths, get_certificate_variables
from purrallel.ecosystems.registry import get_manager
from purrallel.ecosystems.shell_parser import parse_calls
from purrallel.ecosystems.tools import Call
from purrallel.git.checkout import Checkout
from purrallel.models.ids import Commit
from purrallel.models.packages import Package

Managers = Sequence[PackageManager]
"""Those of one ecosystem."""
PackageMatches = Sequence[tuple[PackageManager, PackageContext]]

_MAX_PACKAGE_COUNT = 8


@dataclass(frozen=True)
class PackageFinder:
    root: Path
    directory: str
    """Where the commands run."""
    tree: Tree
    dependencies: Collection[str]
    base: Files | None
    """None in a repository that has no commit yet."""

    def find_current_packages(self) -> PackageMatches:
        """For each ecosystem, return the package manager of `directory` itself."""
        matches = []
        for managers in filter(None, (ecosystem.managers for ecosystem in ECOSYSTEMS)):
            top = self._find_root(managers, self.directory)
            manager = _find_manager(
                managers, self._create_context(self.directory if top is None else top)
            )
            matches += [(manager, self._create_context(self.directory))] if manager else []
        return matches

    def find_packages(self, commands: Sequence[str]) -> PackageMatches:
        """Return the packages that `commands` may need."""
        direct_calls = [
            call for command in commands for call in parse_calls(command, self.directory)
        ]
        named = [
            posixpath.normpath(posixpath.join(call.directory, word.rpartition("=")[2]))
            for call in direct_calls
            for word in (".", *call.arguments)
        ]
        starts = [self.directory, *named, *map(posixpath.dirname, self.dependencies)]
        recipes = (
            self.tree.get_subtree(self.directory).text(name) for name in ("Makefile", "justfile")
        )
        text = "\n".join([*commands, *recipes])
        followed = cache(lambda: self._expand_recipes(commands) or direct_calls)

        claimed = []
        for managers in filter(None, (ecosystem.managers for ecosystem in ECOSYSTEMS)):
            roots = {
                top
                for start in set(starts)
                if (top := self._find_root(managers, start)) is not None
            }
            roots = roots or self._find_outermost(managers)
            tools = {
                tool for manager in managers for tool in manager.tools if tool != manager.runtime
            }
            if not roots and any(call.tool in tools for call in direct_calls):
                roots = {self.directory}
            contexts = (
                self._create_context(top, text, followed)
                for top in sorted(roots)[:_MAX_PACKAGE_COUNT]
            )
            claimed += [
                (manager, context)
                for context in contexts
                if (manager := _find_manager(managers, context))
            ]
        return claimed

    def wrap_command(self, context: PackageContext, command: str) -> str:
        """Return a command that runs `command` in the directory of `context`."""
        relative_path = os.path.relpath(context.path, self.root / self.directory)
        return command if relative_path == "." else f"cd {shlex.quote(relative_path)} && {command}"

    def _expand_recipes(self, commands: Sequence[str]) -> list[Call]:
        from purrallel.ecosystems.recipe import Recipe  # It loads all the rules for checks.

        recipes = (Recipe(command, self.directory, self.base) for command in commands if self.base)
        return [call for recipe in recipes for call in recipe.calls]

    def _find_root(self, managers: Managers, start: str) -> str | None:
        """Find the package that holds `start`: the nearest workspace, or else the nearest one."""
        path = PurePosixPath(start)
        if path.is_absolute() or ".." in path.parts:
            return None
        directories = [str(parent) if parent.name else "" for parent in (path, *path.parents)]
        marked = self._find_directories(managers[-1].markers)
        locked = self._find_directories([name for manager in managers for name in manager.locks])
        near = [directory for directory in directories if directory in marked]
        workspaces = (parent for parent in near if self._is_workspace(managers[-1], parent))
        return next(iter([*(e for e in near if e in locked), *workspaces, *near]), None)

    def _is_workspace(self, manager: PackageManager, directory: str) -> bool:
        key = manager.workspace_key
        return key is not None and key in self.tree.text(
            posixpath.join(directory, manager.markers[0])
        )

    def _find_outermost(self, managers: Managers) -> set[str]:
        marked = self._find_directories(managers[-1].markers)
        directories = {path for path in marked if not NOT_A_PACKAGE.search(f"{path}/")}
        return {
            e for e in directories if directories.isdisjoint(map(str, PurePosixPath(e).parents))
        }

    def _find_directories(self, names: Iterable[str]) -> set[str]:
        return set(map(posixpath.dirname, self.tree.match_paths(*names)))

    def _create_context(
        self, directory: str, commands: str = "", followed: Callable[[], list[Call]] = list
    ) -> PackageContext:
        tree = self.tree.get_subtree(directory)
        return PackageContext(self.root, directory, tree, commands, self.dependencies, followed)


def _find_manager(managers: Managers, context: PackageContext) -> PackageManager | None:
    return next((manager for manager in managers if manager.can_manage(context)), None)


def create_finder(
    checkout: Checkout, base: Tree, dependencies: Collection[str], commit: Commit | None
) -> PackageFinder:
    def read_from_disk(path: str) -> str:
        file = checkout.root / path
        return read_text(file) if not checkout.bare and file.is_file() else base.read(path)

    files = Files(checkout.git, commit) if commit else None
    return PackageFinder(
        checkout.root, checkout.subdirectory, Tree(base.paths, read_from_disk), dependencies, files
    )


def detect_build(matches: PackageMatches, finder: PackageFinder) -> list[str]:
    builds = ((manager.detect_build_command(context), context) for manager, context in matches)
    return [finder.wrap_command(context, build) for build, context in builds if build]


def inspect_packages(matches: PackageMatches, in_image: bool) -> tuple[Package, ...]:
    """Query each package's tools for their configuration, concurrently since they start slowly."""
    with ThreadPoolExecutor() as pool:
        packages = list(pool.map(lambda match: match[0].inspect(match[1]), matches))
    if in_image:
        return tuple(get_manager(package).adapt_for_image(package) for package in packages)
    trusted = get_certificate_variables()
    return tuple(
        package.model_copy(
            update={
                "variables": trusted | package.variables,
                "shown": package.shown + extract_paths(trusted),
            }
        )
        for package in packages
    )
