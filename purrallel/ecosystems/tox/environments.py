"""Making tox's and nox's environments ahead of a check, which has no network.

Both install as they run: the project itself each time, and with nox everything. So `setup` also
keeps a wheel of all that the environments got, and pip and uv then install from those.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from purrallel.ecosystems.files import Tree, get_table, to_list
from purrallel.ecosystems.package_manager import PackageContext, PackageManager
from purrallel.ecosystems.python.pip import Pip
from purrallel.ecosystems.tools import Call
from purrallel.ecosystems.tox.commands import list_nox_commands, read_tox_settings
from purrallel.models.packages import Package, PackageCache

_WHEELS = PackageCache(path="/purrallel/wheels")
_UV_CACHE = PackageCache(path="/purrallel/uv-cache", variable="UV_CACHE_DIR")
_INSTALL_SETTING = re.compile(r"deps|extras|dependency_groups|constraints|install_command")
_DEFAULT_BUILDERS = ("setuptools", "wheel")
_SAVE_WHEELS_SCRIPT = "keep_wheels.sh"


class Tox(PackageManager):
    name = "tox"
    tools = frozenset({"tox"})
    markers = ("tox.ini", "tox.toml", "noxfile.py", "pyproject.toml", "setup.cfg")
    manifests = (*markers, *Pip.manifests)
    install_variables: Mapping[str, str] = {
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_RETRIES": "1",
        "UV_OFFLINE": "0",
    }
    install_only_flag = "--notest"

    def can_manage(self, context: PackageContext) -> bool:
        is_used = context.uses(self.name) or self.is_configured(context.tree)
        return is_used and bool(context.find_calls(self.tools))

    def is_configured(self, tree: Tree) -> bool:
        return bool(read_tox_settings(tree)[1])

    def get_install_inputs(self, tree: Tree) -> object:
        sections = read_tox_settings(tree)[1].values()
        settings = [
            v for section in sections for k, v in section.items() if _INSTALL_SETTING.fullmatch(k)
        ]
        return [settings, Pip().get_install_inputs(tree)]

    def inspect(self, context: PackageContext) -> Package:
        pip = Pip().inspect(replace(context, commands=f"python {context.commands}"))
        commands = [
            context.wrap_in_call_directory(
                call, f"{_format_full_command(call, context)} {self.install_only_flag}"
            )
            for call in context.find_calls(self.tools)
        ]
        links = " ".join(filter(None, [_WHEELS.path, pip.variables.get("PIP_FIND_LINKS")]))
        offline = {"PIP_FIND_LINKS": links, "PIP_RETRIES": "0", "UV_OFFLINE": "1"}
        environments = str(context.path / f".{self.name}")
        return Package(
            ecosystem=self.name,
            folder=context.directory,
            variables=pip.variables | offline,
            home_files={
                # The variable is left out where pip's own package has another value for it.
                ".config/pip/pip.conf": f"[global]\nfind-links = {links}\n",
                _SAVE_WHEELS_SCRIPT: Path(__file__).with_name(_SAVE_WHEELS_SCRIPT).read_text(),
            },
            shown=pip.shown,
            depots=(PackageCache(path=environments, source=environments), _WHEELS, _UV_CACHE),
            hosts=pip.hosts,
            facts={"commands": tuple(dict.fromkeys(commands))},
        )

    def get_setup_command(self, package: Package, tree: Tree) -> str:
        builders = to_list(get_table(tree.toml("pyproject.toml"), "build-system").get("requires"))
        builders += ["editables"] * ("hatchling" in str(builders))
        arguments = shlex.join(
            [f".{self.name}", *dict.fromkeys(map(str, [*builders, *_DEFAULT_BUILDERS]))]
        )
        return " && ".join([*package.facts["commands"], f"sh ~/{_SAVE_WHEELS_SCRIPT} {arguments}"])


class Nox(Tox):
    name = "nox"
    tools = frozenset({"nox"})
    install_only_flag = "--install-only"

    def is_configured(self, tree: Tree) -> bool:
        return "noxfile.py" in tree.paths

    def get_install_inputs(self, tree: Tree) -> object:
        return [list(list_nox_commands(tree, "install")), Pip().get_install_inputs(tree)]

    def get_seed_globs(self, cache: PackageCache, tree: Tree) -> list[str]:
        return []

    def get_setup_command(self, package: Package, tree: Tree) -> str:
        """Keep no environment: `nox -R` would test the copy of the base that is installed there."""
        return f"{super().get_setup_command(package, tree)} && rm -rf .nox/*"


def _format_full_command(call: Call, context: PackageContext) -> str:
    """Return a call with whatever launches it, such as `uv run`, and without the tests' options."""
    words = call.words
    launchers = (e.words for e in context.calls() if e.tool == "uvx" or "run" in e.arguments[:2])
    full_words = next(
        (launcher for launcher in launchers if launcher[-len(words) :] == words), words
    )
    word_count = words.index("--") if "--" in words else len(words)
    return shlex.join(full_words[: len(full_words) - len(words) + word_count])
