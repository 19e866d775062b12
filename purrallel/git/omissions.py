"""Naming the changes in a work tree that a commit of it does not contain."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from purrallel.git.checkout import Checkout
from purrallel.git.git import SUBMODULE, Git
from purrallel.support.text import escape_unprintable, format_list

_MAX_LISTED_PATHS, _MAX_FILES_PER_DIRECTORY = 10, 2000
_SOURCE_FILE = re.compile(
    r"\.(?:py[ix]?|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|rb|php|cs|swift|dart|exs?|lua"
    r"|[ch]|cc|[ch]pp|sh|sql|proto|graphql|html|s?css|j2|jinja)$"
)
_GENERATED_PATH = re.compile(
    r"(?:^|/)(?:\.[^/]+|__pycache__|node_modules|site-packages|v?env|dist|target|coverage|htmlcov"
    r"|_build|CMakeFiles|[^/]+\.egg-info|build/(?:lib|temp|bdist|generated|reports|static)[^/]*)/"
    r"|(?:^|/)(?:_version\.py|next-env\.d\.ts|\.pnp\.[\w.]+)$"
)
_COMPILED_SUFFIX = re.compile(r"\.(?:[cm]?js|d\.[cm]?ts)$")


def filter_source_files(paths: Iterable[str], tracked: Iterable[str]) -> list[str]:
    """Return those of the untracked `paths` that are source code, and no output of a build."""
    sources = [p for p in paths if _SOURCE_FILE.search(p) and not _GENERATED_PATH.search(p)]
    if not sources:
        return []
    stems = {PurePosixPath(p).stem for p in tracked if p.endswith((".ts", ".tsx", ".mts", ".jsx"))}
    return [p for p in sources if _COMPILED_SUFFIX.sub("", PurePosixPath(p).name) not in stems]


def format_omissions(reason: str, paths: Collection[str]) -> list[str]:
    """Return one line for `Snapshot.omissions`, or none if `paths` is empty."""
    return (
        [escape_unprintable(f"{reason}: {format_list(sorted(paths), _MAX_LISTED_PATHS)}")]
        if paths
        else []
    )


def find_omissions(checkout: Checkout, excluded: Iterable[str]) -> list[str]:
    """Name the ignored source files and the uncommitted edits in submodules in `checkout`."""
    tracked = checkout.git.read_tree(checkout.resolve("HEAD"))
    prefixes = tuple(f"{os.path.normpath(path)}/" for path in excluded)
    ignored = (
        path
        for entry in checkout.list_ignored()
        for path in islice(_list_files(checkout.root, entry, prefixes), _MAX_FILES_PER_DIRECTORY)
    )
    edits = [
        f"{path}/{line[3:]}"
        for path, entry in tracked.items()
        if entry.mode == SUBMODULE and (checkout.root / path / ".git").exists()
        for line in Git(checkout.root / path).run_fields(
            "status", "--porcelain", "-z", "--no-renames"
        )
    ]
    return [
        *format_omissions("ignored by git", set(filter_source_files(ignored, tracked))),
        *format_omissions("not committed in its submodule", edits),
    ]


def _list_files(root: Path, entry: str, excluded_prefixes: tuple[str, ...]) -> Iterator[str]:
    """Yield `entry`, or the files below it if it ends with a slash."""
    if f"{entry}/".startswith(excluded_prefixes) or _GENERATED_PATH.search(entry):
        return
    if not entry.endswith("/"):
        yield entry
        return
    _, directories, files = next((root / entry).walk(), (root, [], []))
    if ".git" not in (*directories, *files):  # Another repository, or another work tree.
        for name in (*files, *(f"{directory}/" for directory in directories)):
            yield from _list_files(root, entry + name, excluded_prefixes)
