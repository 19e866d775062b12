"""pip, in whichever environment the submitter has: a venv, conda, pyenv or none."""

import ast
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Set
from functools import cache, partial
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from purrallel.ecosystems.detected_checks import DetectedCheck
from purrallel.ecosystems.files import Tree, get_table, hash_json
from purrallel.ecosystems.package_manager import PackageContext, PackageManager, resolve_shim
from purrallel.ecosystems.package_registries import extract_hosts, extract_paths, strip_credentials
from purrallel.ecosystems.python import detection, requirements
from purrallel.ecosystems.python.requirements import normalize_name, parse_name, read_requirements
from purrallel.models.packages import Package, PackageCache

USER_BASE = PackageCache(path="/purrallel/python", variable="PYTHONUSERBASE")
"""Where pip installs for a Python that has no virtual environment, and cannot be written to."""

_SETTINGS = ["index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert"]
_SETTINGS += ["constraint"]

# An environment may have no pip, but its Python can still read the copy that it would install.
_INSPECT_SCRIPT = """
import glob, os, site, sys
sys.path += glob.glob(os.path.dirname(os.__file__) + "/ensurepip/_bundled/pip*.whl")
sys.path += glob.glob("/usr/share/python-wheels/pip*.whl")
said = {"prefix": sys.prefix, "version": sys.version, "program": sys.executable}
said["sites"] = site.getsitepackages()
said["sites"] += [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
try:
    from pip._internal.configuration import Configuration
    from pip._internal.models.index import PyPI
    settings = Configuration(isolated=False)
    settings.load()
    said["settings"] = {}
    for key, value in settings.items():
        said["settings"].update(value if isinstance(value, dict) else {key: value})
    said["usual"] = PyPI.simple_url + " https://" + PyPI.file_storage_domain
except Exception:
    pass
print(ascii(said))
"""


class Pip(PackageManager):
    name = "pip"
    tools = frozenset({"pip", "pip3"})
    markers = ("pyproject.toml", "setup.py", "setup.cfg", "*requirements*.txt")
    requires_manifest = False
    manifests: tuple[str, ...] = ("pyproject.toml", "setup.py", "setup.cfg", *requirements.FILES)
    install_variables: Mapping[str, str] = {
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_BREAK_SYSTEM_PACKAGES": "1",
        "PIP_NO_CACHE_DIR": "1",
        "PIP_NO_INPUT": "1",
        "PIP_RETRIES": "1",
    }

    def is_set_up_by(self, tools: Set[str]) -> bool:
        return any(re.fullmatch(r"(pip|python)[\d.]*|uv|poetry|pdm|pip-sync", e) for e in tools)

    def get_install_inputs(self, tree: Tree) -> object:
        return {key: sorted(lines) for key, lines in read_requirements(tree).items()}

    def inspect(self, context: PackageContext) -> Package:
        package, installed = self.inspect_environment(context, self._find_python(context))
        lines = sorted(
            {line for group in read_requirements(context.tree).values() for line in group}
        )
        sources = "\n".join(line for line in lines if re.match(r"--?\w.*https?:|.*@ *http", line))
        facts = {"declared": tuple(map(hash_json, lines)), "names": tuple(map(parse_name, lines))}
        changes = {
            "installed": hash_json(self.get_install_inputs(context.tree)),
            "hosts": (*package.hosts, *extract_hosts(sources)),
            "facts": package.facts
            | facts
            | {"have": tuple(installed), "lists": tuple(read_requirements(context.tree))},
        }
        return package.model_copy(update=changes)

    def inspect_environment(
        self, context: PackageContext, python: str
    ) -> tuple[Package, dict[str, PathDistribution]]:
        """Describe an interpreter as a package, and return it with what is installed for it."""
        info = _inspect_interpreter(context, python)
        pip_info = info if "usual" in info else _inspect_interpreter(context, sys.executable)
        settings = {
            f"PIP_{name.upper().replace('-', '_')}": " ".join(strip_credentials(value).split())
            for section in ("global", "install", ":env:")
            for name in _SETTINGS
            if (value := pip_info.get("settings", {}).get(f"{section}.{name}"))
        }
        installed = requirements.list_installed(map(Path, info.get("sites", ())))

        prefix = Path(info.get("prefix", "/")).resolve()
        user_base = os.environ.get("PYTHONUSERBASE") or str(Path.home() / ".local")
        cache = USER_BASE.model_copy(update={"source": user_base})
        if (prefix / "pyvenv.cfg").exists():
            cache = PackageCache(path=str(prefix), source=str(prefix))
        package = Package(
            ecosystem=self.name,
            folder=context.directory,
            version=f"{info.get('version', '')} "
            f"{hash_json([e.version for e in installed.values()])}",
            variables=settings,
            shown=extract_paths(settings),
            programs=(python,) if python.startswith("/") else (),
            ahead={} if "/" in python else resolve_shim(python, info.get("program", "")),
            depots=(cache,),
            hosts=extract_hosts(*settings.values(), pip_info.get("usual", "")),
            facts={
                "python": (python,),
                "sites": tuple(info.get("sites", ())),
                "leaves": _find_leaf_packages(
                    installed, self._list_declared_names(context.tree), context
                ),
            },
        )
        return package, installed

    def adapt_for_image(self, package: Package) -> Package:
        changes: dict[str, object] = {
            "facts": package.facts | {"python": ("python3",), "sites": ()}
        }
        if self.name == Pip.name:  # An image is taken to have the packages that the base needs.
            changes |= {"installed": package.installed, "depots": (USER_BASE,)}
        return super().adapt_for_image(package).model_copy(update=changes)

    def get_setup_command(self, package: Package, tree: Tree) -> str:
        """Install only what has changed: a project often lists more than its tests need.

        Its lists may disagree, so each is installed by itself, and the project's own last.
        """
        python = package.facts["python"][0]
        pip, user = [python, "-m", "pip"], ["--user"] * (package.depots[0].path == USER_BASE.path)
        project_name = normalize_name(
            str(get_table(tree.toml("pyproject.toml"), "project").get("name", ""))
        )
        lists = sorted(read_requirements(tree).items(), key=lambda item: _rank(item[0]))
        argument_lists = (
            _get_install_arguments(package, key, lines, project_name) for key, lines in lists
        )
        steps = [
            shlex.join([*pip, "install", *user, *arguments])
            for arguments in argument_lists
            if arguments
        ]

        if dropped := self.format_removed_packages(package, tree):
            steps.insert(0, f"{{ {shlex.join(pip)} uninstall --yes {dropped} || true; }}")
        if steps and "pip" not in package.facts["have"] and not user:
            steps.insert(0, shlex.join([python, "-m", "ensurepip"]))
        return " && ".join(dict.fromkeys(steps)) or "true"

    def format_removed_packages(self, package: Package, tree: Tree) -> str:
        """Return, as shell words, the leaf packages that the project no longer declares."""
        return shlex.join(sorted(set(package.facts["leaves"]) - self._list_declared_names(tree)))

    def _list_declared_names(self, tree: Tree) -> set[str]:
        return {parse_name(line) for lines in read_requirements(tree).values() for line in lines}

    def get_seed_globs(self, cache: PackageCache, tree: Tree) -> Iterable[str]:
        return ["lib/python*"] if cache.path == USER_BASE.path else ["*"]

    def detect_checks(self, context: PackageContext) -> Iterable[DetectedCheck]:
        has_module = cache(partial(self._has_module, context))
        return detection.detect_checks(
            context.tree,
            self.get_launcher(context),
            self._list_declared_names(context.tree),
            has_module,
        )

    def detect_build_command(self, context: PackageContext) -> str | None:
        """Build the extensions, if the submitter has built them among the source."""
        if "ext_modules" not in context.tree.text("setup.py"):
            return None
        directories = {Path(path).parent for path in context.tree.match_paths("*.py")}
        built = any(any((context.path / directory).glob("*.so")) for directory in directories)
        return f"{self.get_launcher(context)} setup.py -q build_ext --inplace" if built else None

    def get_launcher(self, context: PackageContext) -> str:
        """Return the command by which a user would start this project's Python."""
        for name in (".venv", "venv"):
            if os.access(context.path / name / "bin/python", os.X_OK):
                return f"{name}/bin/python"
        return "python" if shutil.which("python") else "python3"

    def _find_python(self, context: PackageContext) -> str:
        """Return the Python of the environment that the commands name, or else `PATH`'s. A script
        that names none is taken to use the project's environment, unless another is active."""
        directories = [context.root / path for path in context.dependencies]
        environments = [path for path in directories if (path / "bin/python").exists()]
        named = (path for path in environments if context.uses(re.escape(_get_command_name(path))))
        prefers_path = "VIRTUAL_ENV" in os.environ or context.uses(r"(python[\d.]*|pytest)")
        own = (path for path in environments if path.parent == context.path and not prefers_path)
        if environment := next(iter([*named, *own]), None):
            return str(environment / "bin/python")
        return "python" if shutil.which("python") else "python3"

    def _has_module(self, context: PackageContext, module: str) -> bool:
        """uv and Poetry install all that a project asks for, and pip only what changes."""
        if self.name != Pip.name and normalize_name(module) in self._list_declared_names(
            context.tree
        ):
            return True
        code = f"import importlib.util as u; print(u.find_spec('{module}') or '')"
        return bool(_run(context, Pip.get_launcher(self, context), code))


def _get_command_name(environment: Path) -> str:
    """Return the name by which commands refer to `environment`. `py` does not mean `.tox/py`."""
    parent_name = environment.parent.name
    return (
        f"{parent_name}/{environment.name}" if parent_name in (".tox", ".nox") else environment.name
    )


def _rank(key: str) -> int:
    """Rank a list: 2 for the project's own requirements, 1 for its tests', and 0 for others."""
    is_main = re.fullmatch(r"main|setup\.(py|cfg)|file (requirements|.*/(base|main))\.\w+", key)
    return 2 if is_main else int("test" in key)


def _get_install_arguments(
    package: Package, key: str, lines: list[str], project_name: str
) -> list[str]:
    """Return pip's arguments for one list; none if the list changes nothing that is in use."""
    before, names, installed = (set(package.facts[fact]) for fact in ("declared", "names", "have"))
    if not _rank(key) and key not in package.facts["lists"]:
        return []
    known = [name for name in map(parse_name, lines) if name and name in names]
    in_use = _rank(key) or 2 * len(installed.intersection(known)) > len(known)

    def should_install(line: str) -> bool:
        name = parse_name(line)
        if re.match(r"-[rc]|--(requi|constr)", line) or (name and name == project_name):
            return False
        is_new = hash_json(line) not in before and not (name and name in names)
        return name in installed or bool(re.match(r"-[if]|--(?!edit)", line) or (is_new and in_use))

    selected = list(filter(should_install, lines))
    specifiers = [line for line in selected if not re.match(r"-[if]|--(?!edit)", line)]
    if not specifiers or before.issuperset(map(hash_json, selected)):
        return []
    return [
        word for line in selected for word in (line.split() if line.startswith("-") else [line])
    ]


def _run(context: PackageContext, python: str, code: str) -> str:
    # Remove the working directory from `sys.path`, so that no project code runs.
    return context.run_tool(python, "-c", f"import sys; del sys.path[0]\n{code}")


def _inspect_interpreter(context: PackageContext, python: str) -> dict[str, Any]:
    stdout = _run(context, python, _INSPECT_SCRIPT)
    return dict(ast.literal_eval(stdout.splitlines()[-1])) if stdout.endswith("}") else {}


def _find_leaf_packages(
    installed: Mapping[str, PathDistribution], declared_names: set[str], context: PackageContext
) -> tuple[str, ...]:
    """Return the `declared_names` that no other installed package requires."""
    others = (
        e
        for e in installed.values()
        if str(context.root) not in (e.read_text("direct_url.json") or "")
    )
    needed = {
        parse_name(line)
        for distribution in others
        for line in distribution.requires or ()
        if "extra" not in line
    }
    return tuple(
        sorted(declared_names & installed.keys() - needed - {"pip", "pytest", "setuptools"})
    )
