"""The crates that a Cargo project reads from directories, by `path`."""

import os
from collections.abc import Iterator
from pathlib import Path

from purrallel.ecosystems.ecosystem import LocalProject
from purrallel.ecosystems.files import Document, get_table, parse_toml, read_text


def find_path_dependencies(project: LocalProject) -> Iterator[Path]:
    """Yield the crates, and the workspaces from which those inherit settings."""
    pending: list[Path] = []
    for package in project.shell.packages:
        if package.ecosystem == "cargo":
            directory, tree = (
                project.root / package.folder,
                project.tree.get_subtree(package.folder),
            )
            pending += _list_directories(directory, tree.toml(".cargo/config.toml"))
            for manifest in tree.match_paths("Cargo.toml"):
                pending += _list_directories((directory / manifest).parent, tree.toml(manifest))

    visited = set()
    while pending:
        if (path := pending.pop()) in visited or not (manifest_table := _read_manifest(path)):
            continue
        visited.add(path)
        yield path
        pending += _list_directories(path, manifest_table)
        if "workspace" not in manifest_table and _inherits_settings(manifest_table):
            pending += [root for root in path.parents if "workspace" in _read_manifest(root)][:1]


def _read_manifest(directory: Path) -> Document:
    return parse_toml(read_text(directory / "Cargo.toml"))


def _inherits_settings(table: Document) -> bool:
    return table.get("workspace") is True or any(
        _inherits_settings(get_table(v)) for v in table.values()
    )


def _list_directories(directory: Path, manifest: Document) -> list[Path]:
    sections = [
        manifest,
        get_table(manifest, "workspace"),
        *map(get_table, get_table(manifest, "target").values()),
    ]
    tables = [
        get_table(section, key) for section in sections for key in section if "dependencies" in key
    ]
    tables += [
        get_table(manifest, "replace"),
        *map(get_table, get_table(manifest, "patch").values()),
    ]
    sources = (get_table(source) for table in tables for source in table.values())
    names = (str(source["path"]) for source in sources if "path" in source)
    return [Path(os.path.normpath(directory / name)) for name in names]
