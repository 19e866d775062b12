"""Copies of path dependencies, without the files in which their owner may keep secrets.

A copy stays the same while a sandbox runs, whatever is added to the original.
"""

import contextlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from purrallel.ecosystems.files import hash_json
from purrallel.ecosystems.registry import list_toolchains
from purrallel.git.git import Git
from purrallel.sandbox.spec import Access, Mount
from purrallel.sandbox.toolchain import install_cache
from purrallel.support.units import MIB

_MAX_COPIED_SIZE = 32 * MIB
"""A larger file is mounted from the original directory."""
_EXCLUDED = (".*", "node_modules", "__pycache__", "venv/", "/target/")
_SOURCE_SUFFIX = re.compile(r"\.(pyi?|[cm]?[jt]sx?|go|rs|[ch](pp)?|so|node|wasm|map)$")
_SECRET_NAME = re.compile(
    r"(?i)^\.|^id_|secret|credential|passw|token|\.(env|pem|key|p12|pfx|jks|tfvars|tfstate)$"
)


def create_snapshot(directory: Path, cache_directory: Path, scratch_git: Git) -> list[Mount]:
    """Return the mounts that show `directory`. The copy is cached by its files' sizes and times.
    `scratch_git` is any repository, for a directory that is not in one."""
    statuses = {}
    for path in _list_visible_files(directory, scratch_git):
        with contextlib.suppress(OSError):  # A tracked file may have been deleted.
            if stat.S_IFMT((status := path.lstat()).st_mode) in (stat.S_IFREG, stat.S_IFLNK):
                statuses[path] = status
    large_files = {path for path, status in statuses.items() if status.st_size > _MAX_COPIED_SIZE}
    stamps = {str(k): (v.st_size, v.st_mtime_ns, v.st_ctime_ns) for k, v in statuses.items()}

    entry = cache_directory / f"source-{hash_json([directory, stamps])[:32]}"
    if not install_cache.is_ready(entry):
        with tempfile.TemporaryDirectory(dir=scratch_git.directory) as temporary:
            (tree := Path(temporary, "entry/tree")).mkdir(parents=True)
            for path in statuses.keys() - large_files:
                (target := tree / path.relative_to(directory)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    shutil.copy2(path, target, follow_symlinks=False)
            install_cache.publish(tree.parent, entry)
    return [Mount(entry / "tree", directory, Access.SEALED), *(Mount(p, p) for p in large_files)]


def _list_visible_files(directory: Path, scratch_git: Git) -> Iterator[Path]:
    """Yield the tracked files, new files that are not ignored, and ignored build outputs."""
    git = Git(directory)
    tracked = (git.try_run("ls-files", "-z") or "").split("\0")[:-1]
    if not tracked:
        git = git.with_env(
            GIT_DIR=scratch_git.directory,
            GIT_WORK_TREE=directory,
            GIT_INDEX_FILE=scratch_git.directory / "absent-index",
        )
    others = ("ls-files", "-z", "--others", "--exclude-standard")
    untracked = git.run_fields(*others, *(f"--exclude={pattern}" for pattern in _EXCLUDED))

    for name in (
        *tracked,
        *(name for name in untracked if not _is_likely_secret(directory / name)),
    ):
        path = directory / name
        if not path.is_dir() or path.is_symlink():
            yield path
        elif os.path.lexists(path / ".git"):
            yield from _list_visible_files(path, scratch_git)

    patterns = [
        pattern for rules in list_toolchains() for pattern in rules.build_outputs(directory)
    ]
    for name in git.run_fields(*others, "--ignored", "--directory"):
        is_output = any(Path(part).match(glob) for part in Path(name).parts for glob in patterns)
        if is_output and not any(part.startswith(".") for part in Path(name).parts):
            yield from _walk_build_output(directory / name)


def _walk_build_output(path: Path) -> Iterator[Path]:
    if _is_likely_secret(path) or path.name in ("node_modules", "__pycache__"):
        return
    if path.is_dir() and not path.is_symlink():
        with contextlib.suppress(OSError):
            for child in path.iterdir():
                yield from _walk_build_output(child)
    else:
        yield path


def _is_likely_secret(path: Path) -> bool:
    """Judge an untracked file by its name, and by a mode more private than its directory's."""
    if path.name.startswith("."):
        return True
    if _SOURCE_SUFFIX.search(path.name) or path.is_dir():
        return False
    try:
        is_private = path.parent.stat().st_mode & ~path.lstat().st_mode & stat.S_IROTH
    except OSError:
        return True
    return bool(is_private or _SECRET_NAME.search(path.name))
