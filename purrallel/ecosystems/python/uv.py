"""uv, where it differs from pip."""

import os
import re
import shlex
import shutil
from pathlib import Path

from purrallel.ecosystems.files import Tree, get_table, hash_json, parse_toml, read_text, to_list
from purrallel.ecosystems.package_manager import PackageContext
from purrallel.ecosystems.package_registries import (
    extract_hosts,
    extract_paths,
    read_variables,
    strip_credentials,
)
from purrallel.ecosystems.python.pip import Pip
from purrallel.ecosystems.python.requirements import list_active_groups, read_requirements
from purrallel.models.packages import Package, PackageCache

_SETTINGS = re.compile(r".*index.*|find-links|native-tls|system-certs|allow-insecure-host")
_VARIABLES = r"UV_((DEFAULT_|EXTRA_|NO_)?INDEX(_URL|_STRATEGY)?|FIND_LINKS|NATIVE_TLS|SYSTEM_CERTS)"


class Uv(Pip):
    name = "uv"
    tools = frozenset({"uv"})
    locks = ("uv.lock",)
    manifests = (*Pip.manifests, "uv.lock", "uv.toml")
    install_variables = {  # noqa: RUF012
        "UV_NO_SYNC": "0",
        "UV_LINK_MODE": "copy",
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_HTTP_RETRIES": "1",
    }

    def can_manage(self, context: PackageContext) -> bool:
        if "pyproject.toml" not in context.tree.paths or not shutil.which("uv"):
            return False
        has_env = not context.commands or (context.path / ".venv").exists()
        return context.uses("uv") or ("uv.lock" in context.tree.paths and has_env)

    def get_install_inputs(self, tree: Tree) -> object:
        members = get_table(tree.toml("pyproject.toml"), "tool", "uv", "workspace")
        directories = [
            str(Path(path).parent) for path in tree.match_paths("*/pyproject.toml") if members
        ]
        lists = {
            directory: Pip.get_install_inputs(self, tree.get_subtree(directory))
            for directory in ["", *directories]
        }
        return [
            lists,
            get_table(tree.toml("pyproject.toml"), "tool", "uv"),
            _read_locked_versions(tree),
        ]

    def inspect(self, context: PackageContext) -> Package:
        home = (context.path / os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")).resolve()
        exists = (home / "bin/python").exists()
        python = (
            str(home / "bin/python")
            if exists
            else context.run_tool("uv", "python", "find", "--system")
        )
        package, installed = self.inspect_environment(context, python or "python3")

        config_path = Path(
            os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "uv/uv.toml"
        )
        config = parse_toml(read_text(Path("/etc/uv/uv.toml"))) | parse_toml(read_text(config_path))
        import tomlkit  # Imported here, so that commands start faster.

        settings = tomlkit.dumps(
            strip_credentials({k: v for k, v in config.items() if _SETTINGS.match(k)})
        )
        variables = read_variables(_VARIABLES, "UV_PROJECT_ENVIRONMENT")
        variables |= {} if exists or not python else {"UV_PYTHON": python}
        project_files = [context.tree.text(name) for name in ("uv.lock", "uv.toml")]
        project_files.append(str(get_table(context.tree.toml("pyproject.toml"), "tool", "uv")))

        # `uv run` would have brought an environment up to date, which it cannot do offline.
        locked = _read_locked_versions(context.tree)
        current = exists and all(
            distribution.version in locked[name]
            for name, distribution in installed.items()
            if name in locked
        )
        lists = [
            key
            for key in list_active_groups(context.tree, installed)
            if key.startswith(("extra ", "group "))
        ]
        changes = {
            "installed": hash_json(self.get_install_inputs(context.tree)) if current else None,
            "version": f"{context.run_tool('uv', '--version')} {package.version}",
            "variables": variables,
            "home_files": {".config/uv/uv.toml": settings} if settings else {},
            "shown": extract_paths([settings, *read_variables(_VARIABLES).values()]),
            "depots": (PackageCache(path=str(home), source=str(home) if exists else None),),
            "hosts": (
                *package.hosts,
                *extract_hosts(settings, *variables.values(), *project_files),
            ),
            "facts": package.facts
            | {"in use": tuple("--" + key.replace(" ", "=") for key in lists)},
        }
        return package.model_copy(update=changes)

    def get_setup_command(self, package: Package, tree: Tree) -> str:
        declared_options = {"--" + key.replace(" ", "=") for key in read_requirements(tree)}
        options = [
            "--inexact",
            *(option for option in package.facts["in use"] if option in declared_options),
        ]
        if get_table(tree.toml("pyproject.toml"), "tool", "uv", "workspace"):
            options.append("--all-packages")
        sync = f"uv sync {shlex.join(options)}"
        if dropped := self.format_removed_packages(package, tree):
            home = shlex.quote(package.depots[0].path)
            return f"uv pip uninstall --python {home} {dropped}; {sync}"
        return sync

    def get_launcher(self, context: PackageContext) -> str:
        return "uv run python"


def _read_locked_versions(tree: Tree) -> dict[str, list[str]]:
    """Return each package's locked versions, but not the project's own: a release changes that."""
    versions: dict[str, list[str]] = {}
    for entry in map(get_table, to_list(tree.toml("uv.lock").get("package"))):
        if not get_table(entry, "source").keys() & {"editable", "virtual"}:
            pins = versions.setdefault(str(entry.get("name")), [])
            pins += [str(entry.get("version")), str(get_table(entry, "source").get("git", ""))]
    return versions
