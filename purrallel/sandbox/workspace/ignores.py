"""Which new files stay out of a candidate.

A file stays out if both the base's rules and the workspace's ignore it. So an agent can un-ignore
a file, and cannot hide one.
"""

import filecmp
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from purrallel.ecosystems.files import Tree
from purrallel.ecosystems.registry import list_toolchains
from purrallel.git.git import GitError
from purrallel.models.snapshots import Base
from purrallel.sandbox.workspace.repository import Repository

# What running the checks leaves behind, in a repository that does not ignore it.
_DEFAULT_IGNORES = ["__pycache__/", "*.pyc", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/"]
_DEFAULT_IGNORES += [".hypothesis/", ".coverage", "node_modules/"]
_CACHE_MARKERS = ("/pyvenv.cfg", "/CACHEDIR.TAG")
_TEMPORARY_FILE = re.compile(
    r"(?:^|/)(nohup\.out|\.DS_Store|Thumbs\.db|(?:npm|yarn)-(?:debug|error)\.log)$"
)
_BACKUP = re.compile(r"(\.orig|\.rej|\.bak|\.sw[op]|~)$")


def build_exclude_rules(base: Base, foreign: Iterable[str]) -> str:
    """Return the ignore rules to apply besides the base's own `.gitignore` files."""
    exact = ("/" + re.sub(r"[*?\[\\ ]", r"\\\g<0>", path) for path in foreign)
    return "\n".join([*_DEFAULT_IGNORES, base.ignored, *exact, ""])


def find_ignored(
    repository: Repository, tree: Path, new: Collection[str], present: Collection[str]
) -> set[str]:
    """Return the `new` paths that git ignores. `present` has every path in the work `tree`."""
    if not new:
        return set()
    rules = repository.directory / "ignore-rules"
    rules.mkdir(exist_ok=True)
    (repository.directory / "info/exclude").write_text(build_exclude_rules(repository.base, []))
    has_changed_rules, unchanged = False, set[str]()
    for path, entry in repository.git.read_tree(repository.base.commit).items():
        if _is_ignore_file(path) and entry.mode.startswith("100"):
            (rules / path).parent.mkdir(parents=True, exist_ok=True)
            (rules / path).write_bytes(repository.git.read_blob(entry.object))
            if path in present and filecmp.cmp(rules / path, tree / path, shallow=False):
                unchanged.add(path)
            else:
                has_changed_rules = True

    ignored = _check_ignore(repository, rules, new)
    # A `.gitignore` that is itself ignored, such as a cache's, is no part of the change.
    added_rules = set(filter(_is_ignore_file, present)) - unchanged - ignored
    if ignored and (has_changed_rules or added_rules):
        return _check_ignore(repository, tree, ignored)
    return ignored


def _is_ignore_file(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitignore"


def _check_ignore(repository: Repository, work_tree: Path, paths: Iterable[str]) -> set[str]:
    git = repository.git.with_env(GIT_WORK_TREE=work_tree)
    try:
        feed = (f"./{path}" for path in paths)
        ignored = git.run_fields("check-ignore", "--no-index", "-z", "--stdin", stdin=feed)
    except GitError as error:
        if "fatal:" in error.stderr:
            raise
        return set()  # git exits with 1 if no path is ignored.
    return {path[2:] for path in ignored}


def find_cache_files(new: Collection[str], tracked: Collection[str]) -> set[str]:
    """Return the `new` paths in a virtual environment, a cache or a build's output directory."""
    marked = {path.rpartition("/")[0] + "/" for path in new if path.endswith(_CACHE_MARKERS)}
    tree = Tree({*new, *tracked}, lambda _path: "")
    marked |= {
        f"{directory}/" for toolchain in list_toolchains() for directory in toolchain.outputs(tree)
    }
    caches = tuple(prefix for prefix in marked if not any(p.startswith(prefix) for p in tracked))
    return {path for path in new if path.startswith(caches)}


def find_temporary_files(
    new: Collection[str], tracked: Collection[str], present: Collection[str]
) -> set[str]:
    """Return what shells, editors and `patch` left among the `new` files.

    A backup counts only beside its original. No kind counts of which the project tracks a file.
    """

    def get_kind(path: str) -> str | None:
        match = _TEMPORARY_FILE.search(path) or _BACKUP.search(path)
        return match[1] if match else None

    def has_original(path: str) -> bool:
        original = _BACKUP.sub("", path)
        unhidden = re.sub(r"\.([^/]+)$", r"\1", original, count=1)  # vim's is `.NAME.swp`.
        return any(name in present or name in tracked for name in (original, unhidden))

    suspects = {path for path in new if get_kind(path) and has_original(path)}
    tracked_kinds = set(map(get_kind, tracked)) if suspects else set()
    return {path for path in suspects if get_kind(path) not in tracked_kinds}
