"""The modules that a Go project reads from directories, by `replace` or by a `go.work`."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from purrallel.ecosystems.ecosystem import LocalProject
from purrallel.ecosystems.files import read_text

WORKSPACE_FILE = ".config/go/go.work"
"""Where the sandbox's home has the submitter's `go.work`, if the repository does not track it."""

_DIRECTORY = re.compile(r'//.*|"((?:\.\.?|(?=/))(?:/[^"]*)?)"|(?<!\S)(\.\.?(?:/\S*)?|/\S+)(?!\S)')


def find_path_dependencies(project: LocalProject) -> Iterator[Path]:
    pending: list[Path] = []
    for package in project.shell.packages:
        if package.ecosystem == "go":
            directory, tree = (
                project.root / package.folder,
                project.tree.get_subtree(package.folder),
            )
            pending += _list_directories(directory, package.home_files.get(WORKSPACE_FILE, ""))
            for manifest in tree.match_paths("go.mod", "go.work"):
                pending += _list_directories((directory / manifest).parent, tree.text(manifest))

    visited = set()
    while pending:
        if (path := pending.pop()) not in visited and os.path.lexists(path / "go.mod"):
            visited.add(path)
            yield path
            pending += _list_directories(path, read_text(path / "go.mod"))


def relocate_workspace(workspace_file: Path) -> dict[str, str]:
    """Return `Package.home_files` with a `go.work` whose paths are absolute, and its checksums."""

    def make_absolute(match: re.Match[str]) -> str:
        if not (name := match[1] or match[2]):
            return ""  # A comment.
        return json.dumps(os.path.normpath(workspace_file.parent / name), ensure_ascii=False)

    return {
        WORKSPACE_FILE: _DIRECTORY.sub(make_absolute, read_text(workspace_file)),
        f"{WORKSPACE_FILE}.sum": read_text(Path(f"{workspace_file}.sum")),
    }


def _list_directories(directory: Path, manifest: str) -> list[Path]:
    names = (quoted or plain for quoted, plain in _DIRECTORY.findall(manifest))
    return [Path(os.path.normpath(directory / name)) for name in names if name]
