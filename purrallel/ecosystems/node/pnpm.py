"""pnpm, where it differs from npm."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from purrallel.ecosystems.files import Document, Tree
from purrallel.ecosystems.node.npm import Npm
from purrallel.ecosystems.package_manager import PackageContext
from purrallel.models.packages import Package, PackageCache

# Otherwise pnpm installs before each script, since a fresh workspace's files all look changed.
_OFFLINE = {f"{tool}_config_verify_deps_before_run": "false" for tool in ("npm", "pnpm")}


class Pnpm(Npm):
    name = "pnpm"
    tools = Npm.tools | {"pnpm", "pnpx"}
    locks = ("pnpm-lock.yaml", "pnpm-workspace.yaml")
    manifests = (*Npm.manifests, *locks, ".pnpmfile.*js")

    def can_manage(self, context: PackageContext) -> bool:
        is_used = context.uses("pnpm") or any(name in context.tree.paths for name in self.locks)
        return is_used and bool(shutil.which("pnpm"))

    def read_lock_files(self, tree: Tree) -> object:
        return list(map(tree.text, self.locks))

    def inspect(self, context: PackageContext) -> Package:
        package = super().inspect(context)
        # pnpm keeps the versions of itself that projects pin in `.tools`.
        home = Path(os.environ.get("PNPM_HOME") or Path.home() / ".local/share/pnpm")
        pinned = {"PNPM_HOME": str(home)} if (home / ".tools").is_dir() else {}
        changes = {
            "variables": package.variables | _OFFLINE | pinned,
            "shown": (*package.shown, str(home / ".tools")),
        }
        return package.model_copy(update=changes)

    def get_setup_command(self, package: Package, tree: Tree) -> str:
        return "pnpm install --no-frozen-lockfile --store-dir /tmp/pnpm-store"

    def get_seed_globs(self, cache: PackageCache, tree: Tree) -> list[str]:
        """Start empty: pnpm refuses a `node_modules` that was made from another store."""
        return []

    def get_members_build_command(self, members: Mapping[str, Document]) -> str:
        return self.format_workspace_run("build")

    def format_workspace_run(self, script: str) -> str:
        return f"pnpm --recursive --no-bail run {script}"
