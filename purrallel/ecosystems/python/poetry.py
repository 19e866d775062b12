"""Poetry, whose environment usually lies outside the checkout."""

import shlex
import shutil
from pathlib import Path

from purrallel.ecosystems.files import Tree, get_table, hash_json, to_list
from purrallel.ecosystems.package_manager import PackageContext
from purrallel.ecosystems.package_registries import extract_hosts, extract_paths, read_variables
from purrallel.ecosystems.python.pip import Pip
from purrallel.ecosystems.python.requirements import (
    list_active_groups,
    normalize_name,
    read_requirements,
)
from purrallel.models.packages import Package, PackageCache

_INSTALL_KEYS = ("dependencies", "dev-dependencies", "group", "extras", "source")


class Poetry(Pip):
    name = "poetry"
    tools = frozenset({"poetry"})
    locks = ("poetry.lock",)
    manifests = (*Pip.manifests, "poetry.lock", "poetry.toml")
    install_variables = {"POETRY_KEYRING_ENABLED": "false", "POETRY_NO_INTERACTION": "1"}  # noqa: RUF012

    def can_manage(self, context: PackageContext) -> bool:
        is_used = "poetry.lock" in context.tree.paths or bool(_read_settings(context.tree))
        return is_used and bool(shutil.which("poetry"))

    def get_install_inputs(self, tree: Tree) -> object:
        locked = map(get_table, to_list(tree.toml("poetry.lock").get("package")))
        versions = [[entry.get(key) for key in ("name", "version", "source")] for entry in locked]
        return [
            super().get_install_inputs(tree),
            [_read_settings(tree).get(key) for key in _INSTALL_KEYS],
            versions,
        ]

    def inspect(self, context: PackageContext) -> Package:
        env_path = context.run_tool("poetry", "env", "info", "--path")
        # With no environment of Poetry's, commands that do not ask for one mean PATH's Python.
        if not env_path and not context.uses("poetry"):
            return Pip().inspect(context)
        home = Path(env_path or context.path / ".venv").resolve()
        package, installed = self.inspect_environment(
            context, str(home / "bin/python") if env_path else "python3"
        )

        variables = read_variables(r"POETRY_CERTIFICATES_\w+_(?<!CLIENT_)CERT")
        mounts = extract_paths(variables)
        variables |= (
            {"VIRTUAL_ENV": str(home)} if env_path else {"POETRY_VIRTUALENVS_IN_PROJECT": "1"}
        )
        extras = [
            e.partition(" ")[2]
            for e in list_active_groups(context.tree, installed)
            if e.startswith("extra ")
        ]
        changes = {
            "installed": hash_json(self.get_install_inputs(context.tree)) if env_path else None,
            "variables": variables,
            "shown": mounts,
            "depots": package.depots if env_path else (PackageCache(path=str(home)),),
            "hosts": (
                *package.hosts,
                *extract_hosts(str(_read_settings(context.tree).get("source"))),
            ),
            "facts": package.facts | {"extras": tuple(extras)},
        }
        return package.model_copy(update=changes)

    def get_setup_command(self, package: Package, tree: Tree) -> str:
        extras = [
            f"--extras={e}"
            for e in package.facts["extras"]
            if f"extra {e}" in read_requirements(tree)
        ]
        # Poetry 1 would upgrade everything without `--no-update`, and Poetry 2 refuses that flag.
        lock = "{ poetry lock --no-update 2> /dev/null || poetry lock; }"
        install = f"{{ poetry check --lock -q || {lock}; }} && poetry install {shlex.join(extras)}"
        if dropped := self.format_removed_packages(package, tree):
            return f"poetry run python -m pip uninstall --yes {dropped}; {install}"
        return install

    def _list_declared_names(self, tree: Tree) -> set[str]:
        settings = _read_settings(tree)
        tables = [settings, *get_table(settings, "group").values()]
        names = (
            name for table in tables for key in _INSTALL_KEYS[:2] for name in get_table(table, key)
        )
        return super()._list_declared_names(tree) | set(map(normalize_name, names))

    def get_launcher(self, context: PackageContext) -> str:
        return "poetry run python"


def _read_settings(tree: Tree) -> dict[str, object]:
    return get_table(tree.toml("pyproject.toml"), "tool", "poetry")
