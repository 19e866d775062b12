"""Bun as a package manager, where it differs from npm."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from purrallel.ecosystems.files import Document, Tree, get_table, parse_toml, read_text
from purrallel.ecosystems.node.npm import Npm
from purrallel.ecosystems.package_manager import PackageContext
from purrallel.ecosystems.package_registries import extract_hosts, read_variables, strip_credentials
from purrallel.models.packages import Package, PackageCache


class Bun(Npm):
    name = "bun"
    tools = Npm.tools | {"bun", "bunx"}
    locks = ("bun.lock", "bun.lockb")
    manifests = (*Npm.manifests, *locks, "bunfig.toml")

    def can_manage(self, context: PackageContext) -> bool:
        return self.is_chosen(context) and bool(shutil.which("bun"))

    def read_lock_files(self, tree: Tree) -> object:
        """The old lock file is binary, and does not read the same from a commit and from disk."""
        return tree.text("bun.lock")

    def inspect(self, context: PackageContext) -> Package:
        import tomlkit  # Imported here, so that commands start faster.

        package = super().inspect(context)
        config_path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home(), ".bunfig.toml")
        install_table = get_table(parse_toml(read_text(config_path)), "install")
        registries = {
            key: install_table[key] for key in ("registry", "scopes") if key in install_table
        }
        settings = tomlkit.dumps({"install": strip_credentials(registries)})
        variables = read_variables("BUN_CONFIG_REGISTRY")
        project_files = map(context.tree.text, ("bunfig.toml", "bun.lock"))
        changes = {
            "variables": package.variables | variables,
            "home_files": package.home_files | {".bunfig.toml": settings},
            "hosts": (
                *package.hosts,
                *extract_hosts(settings, *variables.values(), *project_files),
            ),
        }
        return package.model_copy(update=changes)

    def get_setup_command(self, package: Package, tree: Tree) -> str:
        return "bun install --no-progress --backend copyfile --cache-dir /tmp/bun-cache"

    def get_seed_globs(self, cache: PackageCache, tree: Tree) -> list[str]:
        """Start empty: Bun leaves a package in place after the project has dropped it."""
        return []

    def detect_test_command(self, context: PackageContext) -> str | None:
        """`bun test` is Bun's own runner, and not the package's script."""
        if check := super().detect_test_command(context):
            return check.replace("bun test", "bun run test")
        return "bun test" if context.tree.match_paths("*.test.*", "*.spec.*") else None

    def get_members_build_command(self, members: Mapping[str, Document]) -> str:
        return self.format_workspace_run("build")

    def format_workspace_run(self, script: str) -> str:
        return f"bun run --filter '*' {script}"
