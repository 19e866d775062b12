"""Reading the files of a commit or a work tree, and the manifests among them."""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from purrallel.git.git import Git, TreeEntry
from purrallel.models.ids import Commit, Digest
from purrallel.support.nesting import load_toml

Document = dict[str, Any]
_MAX_BATCH_FILE_BYTES = 1_000_000


def hash_json(value: object) -> Digest:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def get_table(document: object, *keys: str) -> Document:
    """Return a table inside a manifest, or an empty one: an agent may have written anything."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def to_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""


def parse_toml(text: str) -> Document:
    try:
        return load_toml(text)
    except ValueError:
        return {"unreadable": text}


@dataclass(frozen=True)
class Tree:
    """The files of a commit or a work tree, relative to one directory."""

    paths: Collection[str]
    read: Callable[[str], str]

    def get_subtree(self, directory: str) -> Tree:
        if not directory:
            return self
        inner = {
            path[len(directory) + 1 :] for path in self.paths if path.startswith(f"{directory}/")
        }
        return Tree(inner, lambda path: self.read(posixpath.join(directory, path)))

    def match_paths(self, *globs: str) -> list[str]:
        """Return the paths whose end matches one of the globs."""
        suffixes = tuple(re.split(r"[*\]]", glob)[-1] for glob in globs)
        candidates = (path for path in self.paths if path.endswith(suffixes))
        return sorted(path for path in candidates if any(map(PurePosixPath(path).match, globs)))

    def text(self, path: str) -> str:
        return self.read(path).removeprefix("\ufeff") if path in self.paths else ""

    def toml(self, path: str) -> Document:
        return parse_toml(self.text(path))

    def json(self, path: str) -> Document:
        try:
            return get_table(json.loads(self.text(path) or "{}"))
        except ValueError, RecursionError:
            return {"unreadable": self.text(path)}


class Files:
    """The files of one commit."""

    def __init__(self, git: Git, commit: Commit) -> None:
        self._git, self.commit = git, commit

    @cached_property
    def entries(self) -> Mapping[str, TreeEntry]:
        return self._git.read_tree(self.commit)

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.entries, self.text)

    @cached_property
    def json(self) -> Callable[[str], Document]:
        return cache(self.tree.json)

    def text(self, path: str) -> str:
        """Return a regular file's text, or else "". `encode_text` restores the exact bytes."""
        entry = self.entries.get(path)
        if entry is None or not entry.mode.startswith("100"):
            return ""
        return self._git.read_blob(entry.object).decode(errors="surrogateescape")

    def read_texts(self, paths: Iterable[str]) -> dict[str, str]:
        """Read many files with two git processes. Missing and very large files are left out."""
        objects = {path: self.entries[path].object for path in paths if path in self.entries}
        blobs = self._git.read_small_blobs(objects.values(), _MAX_BATCH_FILE_BYTES)
        return {
            path: blobs[name].decode(errors="surrogateescape")
            for path, name in objects.items()
            if name in blobs
        }

    def find_containing(self, text: str, glob: str) -> list[str]:
        output = self._git.try_run("grep", "-lzF", "-e", text, self.commit, "--", glob) or ""
        return [entry.partition(":")[2] for entry in output.split("\0") if entry]


def encode_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
