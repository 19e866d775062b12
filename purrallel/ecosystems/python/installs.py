"""What a project's Python environment imports from directories: editable installs, `.pth` files
and path requirements, and copies of the project itself that were installed without `-e`."""

import os
import posixpath
import re
import shutil
from collections.abc import Iterable, Iterator
from importlib.metadata import PathDistribution
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from purrallel.ecosystems.ecosystem import LocalProject
from purrallel.ecosystems.files import Tree, get_table, read_text
from purrallel.ecosystems.package_manager import NOT_A_PACKAGE
from purrallel.ecosystems.python.requirements import (
    list_installed,
    normalize_name,
    read_requirements,
)

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_SOURCE_DIRECTORIES = ("src", "lib", "python")
_PATH_REQUIREMENT = re.compile(
    r"(?:^|-e\s*|--editable[= ]|file:(?://)?)(\.\./[^\s\[#;]+|/[^\s\[#;]+)"
)
_INSTALLS_PROJECT = re.compile(r"""pip3? install\b[^&;|]*\s['"]?\.(?![\w.])""")
_REDIRECT = """\
import importlib.util as _util
import sys as _sys

_spec = _util.spec_from_file_location(__name__, {source!a})
_sys.modules[__name__] = _util.module_from_spec(_spec)
_spec.loader.exec_module(_sys.modules[__name__])
"""


def find_path_dependencies(project: LocalProject) -> Iterator[Path]:
    search_path = project.shell.variables.get("PYTHONPATH", "").split(os.pathsep)
    yield from (project.cwd / entry for entry in search_path if entry)

    for site in _find_site_directories(project):
        for record in site.glob("*.dist-info/direct_url.json"):
            if re.search(r'"editable":\s*true', text := read_text(record)):
                yield from _parse_source_directory(text)
        for file in (*site.glob("*.pth"), *site.glob("*.egg-link")):
            lines = read_text(file).splitlines()
            paths = (line for line in lines if line and not re.match(r"#|import\s", line))
            yield from (site / path for path in paths if os.path.isdir(site / path))  # noqa: PTH112

    for package in project.shell.packages:
        if "python" in package.facts:
            for name in _list_declared_paths(project.tree.get_subtree(package.folder)):
                path = project.root / package.folder / name
                is_wheel = path.suffix == ".whl"
                if is_wheel or any(os.path.lexists(path / manifest) for manifest in _MANIFESTS):
                    yield path


def build_redirects(project: LocalProject) -> dict[str, str]:
    """For each top-level module that was installed from the project without `-e`, return a module
    that imports the checkout's source instead, by the installed file's path."""
    if any(map(_INSTALLS_PROJECT.search, project.commands)):
        return {}
    directories = _map_project_names(project.tree)
    redirects = {}
    for site in _find_site_directories(project):
        for name, distribution in list_installed([site]).items():
            if name not in directories:
                continue
            tree = project.tree.get_subtree(directories[name])
            for module in _list_top_level_modules(distribution):
                matches = [path for path in tree.paths if f"/{path}".endswith(f"/{module}")]
                if source := min(matches, key=lambda path: (path.count("/"), path), default=None):
                    path = project.root / directories[name] / source
                    redirects[str(site / module)] = _REDIRECT.format(source=str(path))
    return redirects


def map_source_roots(tree: Tree, commands: Iterable[str]) -> dict[str, list[str]]:
    """Return the directories to import each of the repository's distributions from, by normalized
    name. Return none if one of `commands` installs the candidate itself."""
    if any(map(_INSTALLS_PROJECT.search, commands)):
        return {}
    roots = {}
    for name, directory in _map_project_names(tree).items():
        paths = set(tree.get_subtree(directory).paths)
        package = f"{name.replace('-', '_')}/__init__.py"
        children = {
            child
            for child, _, rest in (path.partition("/") for path in paths)
            if rest.lower() == package or (child in _SOURCE_DIRECTORIES and rest.endswith(".py"))
            if f"{child}/__init__.py" not in paths or child == "src"
        }
        roots[name] = [posixpath.join(directory, child) for child in (*sorted(children), "")]
    return roots


def _find_site_directories(project: LocalProject) -> list[Path]:
    """Return the `site-packages` of the environments that the project's commands may use."""
    shell = project.shell
    sites = [Path(site) for package in shell.packages for site in package.facts.get("sites", ())]
    # tox and nox install the project again in each run.
    names = [name for name in shell.dependencies if not re.search(r"(^|/)\.[tn]ox/", name)]
    prefixes = [project.root / name for name in names]
    if not sites and any(path.endswith(".py") for path in project.tree.paths):
        programs = filter(None, map(shutil.which, ("python", "python3", "pytest")))
        prefixes += [Path(program).parent.parent for program in programs]
    sites += [site for prefix in prefixes for site in prefix.glob("lib/python*/site-packages")]
    return list(dict.fromkeys(sites))


def _parse_source_directory(direct_url: str) -> list[Path]:
    return [Path(unquote(path)) for path in re.findall(r'"file://(/[^"]*)"', direct_url)]


def _list_declared_paths(tree: Tree) -> Iterator[str]:
    """Yield the paths in requirement lists, and in the dependency tables of uv and Poetry."""
    for lines in read_requirements(tree).values():
        yield from (path for line in lines for path in _PATH_REQUIREMENT.findall(line))
    tools = get_table(tree.toml("pyproject.toml"), "tool")
    poetry = [get_table(tools, "poetry"), *get_table(tools, "poetry", "group").values()]
    for table in (
        get_table(tools, "uv", "sources"),
        *(get_table(group, "dependencies") for group in poetry),
    ):
        yield from (
            str(source["path"]) for source in map(get_table, table.values()) if "path" in source
        )


def _map_project_names(tree: Tree) -> dict[str, str]:
    """Return the directory of each distribution that the repository builds, by normalized name."""
    directories: dict[str, str] = {}
    for path in tree.match_paths(*_MANIFESTS):
        if NOT_A_PACKAGE.search(path):
            continue
        if path.endswith(".toml"):
            document = tree.toml(path)
            tables = (get_table(document, "project"), get_table(document, "tool", "poetry"))
            names = [str(table["name"]) for table in tables if "name" in table]
        else:
            quote = "[\"']" if path.endswith(".py") else ""
            names = re.findall(rf"(?i)\b(?:\w+_)?name\s*=\s*{quote}([\w.-]+)", tree.text(path))
        for name in names:
            directories.setdefault(normalize_name(name), posixpath.dirname(path))
    return directories


def _list_top_level_modules(distribution: PathDistribution) -> list[str]:
    """Return the installed `.py` files that no regular package contains, and the outermost
    `__init__.py` of each package."""
    lines = (distribution.read_text("RECORD") or "").splitlines()
    files = [PurePosixPath(line.rsplit(",", 2)[0]) for line in lines]
    packages = {file.parent for file in files if file.name == "__init__.py"}
    return [
        str(file)
        for file in files
        if file.suffix == ".py"
        and ".." not in file.parts
        and packages.isdisjoint((file.parent if file.name == "__init__.py" else file).parents)
    ]
