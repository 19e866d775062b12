"""Yarn, where it differs from npm. Version 1 and the later ones are set up in different ways."""

import json
import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from purrallel.ecosystems.files import Document, Tree, get_table
from purrallel.ecosystems.node.npm import Npm
from purrallel.ecosystems.package_manager import PackageContext
from purrallel.ecosystems.package_registries import extract_hosts, strip_credentials
from purrallel.models.packages import Package, PackageCache

_BERRY_INSTALL = (
    'YARN_ENABLE_IMMUTABLE_INSTALLS=0 YARN_HTTP_PROXY="$HTTP_PROXY" YARN_HTTPS_PROXY="$HTTPS_PROXY"'
    ' YARN_HTTPS_CA_FILE_PATH="$NODE_EXTRA_CA_CERTS" YARN_HTTP_RETRY=1 yarn install'
)
_SETTINGS = ("npmRegistryServer", "npmScopes", "unsafeHttpWhitelist", "nodeLinker")


class Yarn(Npm):
    name = "yarn"
    locks = ("yarn.lock",)
    manifests = (*Npm.manifests, ".yarnrc", ".yarnrc.yml", ".yarn/patches/*.patch")

    def can_manage(self, context: PackageContext) -> bool:
        return self.is_chosen(context) and bool(shutil.which("yarn"))

    def read_lock_files(self, tree: Tree) -> object:
        return list(map(tree.text, ["yarn.lock", *tree.match_paths(".yarn/patches/*.patch")]))

    def inspect(self, context: PackageContext) -> Package:
        package = super().inspect(context)
        if not _is_berry(context.tree):
            registry = strip_credentials(context.run_tool("yarn", "config", "get", "registry"))
            home_files = {".yarnrc": f'registry "{registry}"\n'} if registry else {}
            return _add_home_files(package, home_files)

        # JSON is YAML too. Yarn prints `undefined` for a setting that has no value.
        outputs = {
            key: context.run_tool("yarn", "config", "get", key, "--json") for key in _SETTINGS
        }
        values = {
            key: json.loads(output)
            for key, output in outputs.items()
            if output[:1] in ('"', "{", "[")
        }
        package = _add_home_files(
            package, {".yarnrc.yml": json.dumps(_drop_empty(strip_credentials(values)))}
        )
        if values.get("nodeLinker", "pnp") != "pnp":
            return package

        # Plug'n'Play has no `node_modules`. It writes files that point into Yarn's caches.
        cache = PackageCache(path="~/.yarn/berry", source=str(Path.home() / ".yarn/berry"))
        inner = [context.path / ".yarn" / name for name in ("cache", "unplugged")]
        untracked = (
            e for e in inner if not context.tree.get_subtree(os.path.relpath(e, context.path)).paths
        )
        caches = (cache, *(PackageCache(path=str(path), source=str(path)) for path in untracked))
        return package.model_copy(update={"installed": None, "depots": caches})

    def get_setup_command(self, package: Package, tree: Tree) -> str:
        return _BERRY_INSTALL if _is_berry(tree) else "yarn install --non-interactive --no-progress"

    def get_seed_globs(self, cache: PackageCache, tree: Tree) -> list[str]:
        return ["*"]

    def get_members_build_command(self, members: Mapping[str, Document]) -> str:
        directories = (
            directory
            for directory in self.sort_by_build_order(members)
            if "build" in get_table(members[directory], "scripts")
        )
        return " && ".join(
            f"yarn --cwd {shlex.quote(directory)} run build" for directory in directories
        )


def _is_berry(tree: Tree) -> bool:
    return ".yarnrc.yml" in tree.paths or "\n__metadata:" in tree.text("yarn.lock")


def _drop_empty(setting: object) -> object:
    """Leave out the settings that have no value."""
    if isinstance(setting, dict):
        return {key: _drop_empty(value) for key, value in setting.items() if value}
    return setting


def _add_home_files(package: Package, files: Mapping[str, str]) -> Package:
    hosts = (*package.hosts, *extract_hosts(*files.values()))
    return package.model_copy(
        update={"home_files": {**package.home_files, **files}, "hosts": hosts}
    )
