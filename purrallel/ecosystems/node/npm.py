"""npm, which is also the fallback when a project's package manager is not installed."""

import json
import os
import posixpath
import re
import shlex
from collections.abc import Mapping, Set
from pathlib import Path

from purrallel.ecosystems.files import Document, Tree, get_table, hash_json, read_text
from purrallel.ecosystems.package_manager import (
    NOT_A_PACKAGE,
    PackageContext,
    PackageManager,
    resolve_shim,
)
from purrallel.ecosystems.package_registries import extract_hosts, extract_paths, strip_credentials
from purrallel.models.packages import Package, PackageCache

_DEPENDENCY_KEYS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_INSTALL_KEYS = (*_DEPENDENCY_KEYS, "overrides", "resolutions", "pnpm", "workspaces")
_SETTINGS = re.compile(r"(@[\w.-]+:)?registry|cafile|strict-ssl|legacy-peer-deps|ignore-scripts")
_LOCKS = ("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb")
_ENTRIES = ("main", "module", "exports", "bin")
_TESTS = ("*.test.*", "*.spec.*", "test/*", "tests/*", "test.*")


class Npm(PackageManager):
    name = "npm"
    tools = frozenset({"npm", "npx", "node", "yarn", "jest", "vitest", "tsc", "eslint", "mocha"})
    runtime = "node"
    markers = ("package.json",)
    workspace_key = '"workspaces"'
    locks: tuple[str, ...] = ("package-lock.json", "npm-shrinkwrap.json", "yarn.lock")
    manifests: tuple[str, ...] = (*markers, *locks, ".npmrc", "patches/*.patch")
    install_variables: Mapping[str, str] = {"npm_config_fetch_retries": "1", "HUSKY": "0"}

    def is_chosen(self, context: PackageContext) -> bool:
        """Whether the project uses this manager. A lock file takes precedence over a command, since
        any manager can run a package's scripts."""
        declared = str(context.tree.json("package.json").get("packageManager", "")).partition("@")[
            0
        ]
        locks = {lock for lock in _LOCKS if lock in context.tree.paths}
        if declared or len(locks) == 1:
            return declared == self.name if declared else locks <= set(self.locks)
        is_locked = "package-lock.json" not in locks and not locks.isdisjoint(self.locks)
        return is_locked or context.uses(self.name)

    def is_set_up_by(self, tools: Set[str]) -> bool:
        return not tools.isdisjoint({"npm", "pnpm", "yarn", "bun"})

    def get_install_inputs(self, tree: Tree) -> object:
        members = self.list_members(tree)
        member_names = {member.get("name") for member in members.values()}
        # Workspace members are linked, so the version that one asks of another installs nothing.
        required = {
            f"{directory} {key}": {
                name: name in member_names or version for name, version in value.items()
            }
            if key in _DEPENDENCY_KEYS and isinstance(value, dict)
            else value
            for directory, member in members.items()
            for key in _INSTALL_KEYS
            if (value := member.get(key))
        }
        patches = list(map(tree.text, tree.match_paths("patches/*.patch")))
        return (required or len(members) > 1) and [
            required,
            list(members),
            self.read_lock_files(tree),
            patches,
        ]

    def read_lock_files(self, tree: Tree) -> object:
        lock = tree.json("npm-shrinkwrap.json") or tree.json("package-lock.json")
        fetched = {k: v for k, v in get_table(lock, "packages").items() if "node_modules/" in k}
        return [fetched or lock.get("dependencies"), tree.text("yarn.lock")]

    def list_members(self, tree: Tree) -> dict[str, Document]:
        """Return the `package.json` of the package and of each workspace, by directory."""
        top = tree.json("package.json")
        several = "workspaces" in top or "pnpm-workspace.yaml" in tree.paths
        inner = [
            p for p in tree.match_paths("*/package.json") if several and not NOT_A_PACKAGE.search(p)
        ]
        return {"": top} | {posixpath.dirname(path): tree.json(path) for path in inner}

    def inspect(self, context: PackageContext) -> Package:
        stdout = context.run_tool("npm", "config", "list", "--json", "--workspaces=false") or "{}"
        settings = {
            key: strip_credentials(value) if isinstance(value, str) else json.dumps(value)
            for key, value in get_table(
                json.loads(stdout) if stdout.startswith("{") else {}
            ).items()
            if _SETTINGS.fullmatch(key) and value is not None
        }
        directories = [
            context.root / name for name in context.dependencies if name.endswith("node_modules")
        ]
        own_directories = [path for path in directories if path.is_relative_to(context.path)]
        # Node also searches the parent directories.
        exists = any(context.path.is_relative_to(path.parent) for path in directories)
        caches = [PackageCache(path=str(path), source=str(path)) for path in own_directories]
        if not exists and (outer := self._find_outer_modules(context)):
            exists, caches = (
                True,
                [*caches, PackageCache(path=str(outer), source=str(outer), lent=True)],
            )

        locks = "\n".join(map(context.tree.text, self.locks))
        fetched = re.findall(r"""(?:resolved|tarball)["':\s]+(\S+)""", locks)
        corepack = os.environ.get("COREPACK_HOME") or str(Path.home() / ".cache/node/corepack")
        variables = {"npm_config_update_notifier": "false"}
        variables |= {"COREPACK_HOME": corepack} if Path(corepack).is_dir() else {}
        node_info = context.run_tool("node", "-p", "process.version + ' ' + process.execPath")
        version, _, node = node_info.partition(" ")
        return Package(
            ecosystem=self.name,
            folder=context.directory,
            installed=hash_json(self.get_install_inputs(context.tree)) if exists else None,
            version=version,
            ahead=resolve_shim("node", node),
            variables=variables,
            home_files={".npmrc": "".join(f"{key}={value}\n" for key, value in settings.items())},
            shown=extract_paths([*settings.values(), corepack]),
            depots=tuple(caches),
            hosts=extract_hosts(*settings.values(), *fetched),
        )

    def _find_outer_modules(self, context: PackageContext) -> Path | None:
        """Return the `node_modules` above the checkout, if it was installed for the same manifests.
        That is how a worktree inside the main checkout finds its dependencies."""
        outer = next(
            (path for path in context.root.parents if (path / "node_modules").is_dir()), None
        )
        if outer is None or context.directory:
            return None
        tree = Tree(context.tree.paths, lambda path: read_text(outer / path))
        members = filter(None, self.list_members(context.tree))
        is_hoisted = not any((outer / member / "node_modules").exists() for member in members)
        is_usable = is_hoisted and self.get_install_inputs(tree) == self.get_install_inputs(
            context.tree
        )
        return outer / "node_modules" if is_usable else None

    def get_setup_command(self, package: Package, tree: Tree) -> str:
        return "npm install --no-audit --no-fund"

    def get_seed_globs(self, cache: PackageCache, tree: Tree) -> list[str]:
        """Start empty for Yarn: npm would keep any installed version that fits a range."""
        return [] if "yarn.lock" in tree.paths else ["*"]

    def detect_test_command(self, context: PackageContext) -> str | None:
        tested = [
            item for item in self.list_members(context.tree).items() if _has_test_script(item[1])
        ]
        if not tested:
            return None
        return self.format_workspace_run("test") if tested[0][0] else f"{self.name} test"

    def detect_build_command(self, context: PackageContext) -> str | None:
        """Build only where tests, or other members, import what the build writes."""
        if not any(map(context.uses, self.tools)):
            return None
        tree, members = context.tree, self.list_members(context.tree)
        imported_names = {
            name
            for member in members.values()
            for key in _DEPENDENCY_KEYS
            for name in get_table(member, key)
        }
        needed = []
        for directory, member in members.items():
            inner, scripts = tree.get_subtree(directory), get_table(member, "scripts")
            if "build" not in scripts or not (outputs := _list_build_outputs(member, inner)):
                continue
            names = "|".join(map(re.escape, outputs))
            own_name = re.escape(str(member.get("name")))
            imports = rf"""['"](\.[./]*/({names})\b|\.\./?['"]|{own_name}['"/])"""
            tests = map(inner.text, inner.match_paths(*_TESTS)[:200])
            if member.get("name") in imported_names or any(
                re.search(imports, text) for text in tests
            ):
                needed.append(directory)

        top = get_table(members[""], "scripts")
        test_runs_build = (
            "test" in context.commands and "build" in f"{top.get('pretest')} {top.get('test')}"
        )
        if (
            not needed
            or test_runs_build
            or re.search(r"(npm|yarn|bun)\b.*\bbuild", context.commands)
        ):
            return None
        return (
            f"{self.name} run build" if "build" in top else self.get_members_build_command(members)
        )

    def get_members_build_command(self, members: Mapping[str, Document]) -> str:
        order = (f"-w={directory}" for directory in self.sort_by_build_order(members))
        return shlex.join(["npm", "run", "build", "--if-present", *order])

    def sort_by_build_order(self, members: Mapping[str, Document]) -> list[str]:
        """Return the directories of `members` in topological order."""
        directories = {
            member.get("name"): directory for directory, member in members.items() if directory
        }
        order: dict[str, None] = {}

        def visit(directory: str, ancestors: frozenset[str]) -> None:
            for name in (
                name for key in _DEPENDENCY_KEYS for name in get_table(members[directory], key)
            ):
                if name in directories and directories[name] not in ancestors | order.keys():
                    visit(directories[name], ancestors | {directory})
            order[directory] = None

        for directory in directories.values():
            visit(directory, frozenset())
        return list(order)

    def format_workspace_run(self, script: str) -> str:
        return f"npm run {script} --workspaces --if-present"


def _has_test_script(member: Document) -> bool:
    return "no test specified" not in str(
        get_table(member, "scripts").get("test", "no test specified")
    )


def _list_build_outputs(member: Document, tree: Tree) -> set[str]:
    """Return the top-level paths of the entry points of `member` that `tree` lacks."""
    entries = re.findall(r'"(?:\./)?([^"*]+\.[cm]?js)"', json.dumps([*map(member.get, _ENTRIES)]))
    return {entry.partition("/")[0] for entry in entries if entry not in tree.paths}
