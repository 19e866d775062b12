"""The packages that a Node project loads from outside its checkout, by `file:`, `link:`, `portal:`
or `npm link`."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from purrallel.ecosystems.ecosystem import LocalProject
from purrallel.ecosystems.files import read_text
from purrallel.ecosystems.package_manager import NOT_A_PACKAGE

_PATH_SPECIFIER = re.compile(r':\s*"(?:file:|link:|portal:|(?=\.\./))([^"]+)"')
_ENTRY_POINT = re.compile(r'"(?:\./)?(\w[^"]*\.(?:[cm]?js|d\.[cm]?ts|node|wasm))"')


def find_path_dependencies(project: LocalProject) -> Iterator[Path]:
    """Yield the linked packages, the `node_modules` that those load from, and so on."""
    shell, root = project.shell, project.root
    caches = (Path(cache.path) for package in shell.packages for cache in package.depots)
    directories = {*(root / name for name in shell.dependencies), *caches}
    own_modules = [path for path in directories if path.name == "node_modules"]
    pending = [target for modules in own_modules for target in _list_link_targets(modules)]
    for manifest in project.tree.match_paths("package.json"):
        if not NOT_A_PACKAGE.search(manifest):
            pending += _list_declared_paths((root / manifest).parent, project.tree.text(manifest))

    visited = set(own_modules)
    while pending:
        path = pending.pop()
        if path in visited:
            continue
        visited.add(path)
        if path.name.endswith((".tgz", ".tar.gz")):
            yield path
        elif os.path.lexists(path / "package.json"):
            yield path
            if not (real := path.resolve()).is_relative_to(root):
                for modules in _find_module_directories(real):
                    if modules not in visited:
                        visited.add(modules)
                        yield modules
                        pending += _list_link_targets(modules)


def list_build_outputs(package_directory: Path) -> list[str]:
    """Return globs for the files and top-level directories that hold a package's entry points."""
    try:
        manifest = dict(json.loads(read_text(package_directory / "package.json")))
    except ValueError, TypeError:
        return []
    keys = ("main", "module", "exports", "imports", "bin", "types", "typings")
    entries = _ENTRY_POINT.findall(json.dumps([manifest.get(key) for key in keys]))
    entries.append(str(manifest.get("main", "")).removeprefix("./"))
    return ["dist", "index.js", "*.node", *(entry.partition("/")[0] for entry in entries if entry)]


def _list_declared_paths(directory: Path, manifest: str) -> list[Path]:
    return [Path(os.path.normpath(directory / name)) for name in _PATH_SPECIFIER.findall(manifest)]


def _list_link_targets(modules: Path) -> Iterator[Path]:
    """Yield the targets of the packages in `modules` that are symlinks to somewhere outside it."""
    for link in (*modules.glob("*"), *modules.glob("@*/*")):
        if link.is_symlink():
            target = Path(os.path.normpath(link.parent / link.readlink()))
            if not target.is_relative_to(modules):
                yield target


def _find_module_directories(package: Path) -> list[Path]:
    """Return the `node_modules` in which Node resolves the imports of `package`, up to the root of
    its repository. For a package that is itself installed, that is the one that contains it."""
    if containing := [parent for parent in package.parents if parent.name == "node_modules"]:
        return containing[-1:]
    ancestors = [package, *package.parents]
    depth = next((i for i, path in enumerate(ancestors) if os.path.lexists(path / ".git")), 0)
    candidates = (path / "node_modules" for path in ancestors[: depth + 1])
    return [path for path in candidates if path.is_dir()]
