"""Private copies of the installation, from which long-running processes run.

An installer replaces or deletes Purrallel's files while the stack still imports modules, starts
subprocesses and mounts hooks from them. A *runtime* is a virtual environment in the cache with a
copy of Purrallel's packages. Its dependencies are in a second directory, which versions share.
"""

import contextlib
import csv
import hashlib
import importlib.metadata
import importlib.util
import os
import shutil
import site
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from purrallel.host import processes
from purrallel.host.settings import Settings
from purrallel.support.files import lock_file, open_atomic, try_lock
from purrallel.support.text import Notify

_EXTRAS = ("bedrock", "vertex")
_LOCK_NAME = "purrallel-runtime.lock"
_GRACE_SECONDS = 600  # Covers the time between preparing a runtime and locking it.

type FileMap = Mapping[str, str]
"""The absolute path of each installed file, by its path relative to `site-packages`."""


def build_command(process: str, *arguments: str, notify: Notify) -> list[str]:
    """Return the command that runs `process` from a runtime, or else from the installation."""
    python, *options = processes.build_argv(process, *arguments)
    root = Settings.read().cache / "runtimes"
    try:
        python = str(prepare_runtime(root))
    except OSError as error:
        notify(
            f"Cannot copy Purrallel to {root}: {error.strerror}. "
            "Stop it before you install another version."
        )
    return [python, *options]


def prepare_runtime(root: Path) -> Path:
    """Create or repair this installation's runtime in `root`, and return its interpreter."""
    site_directories = _find_site_directories()
    own, *dependencies = _resolve_distributions(site_directories)
    interpreter = Path(getattr(sys, "_base_executable", sys.executable)).resolve()

    records = [(dependency, _read_record(dependency)) for dependency in dependencies]
    library = root / f"dependencies-{_hash_key(sys.version, [record for _, record in records])}"
    own_files = _list_own_files(own)
    stats = {name: Path(path).stat() for name, path in own_files.items()}
    stamps = sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items())
    runtime = root / f"python-{_hash_key(interpreter, library, site_directories, stamps)}"

    root.mkdir(parents=True, exist_ok=True)
    with lock_file(root / "lock"):
        for directory in (library, runtime):
            directory.mkdir(exist_ok=True)
            (directory / _LOCK_NAME).touch()
        _remove_unused(root)
        # The original directories come last, for packages that are not declared dependencies.
        site_packages = _create_environment(runtime, interpreter, library, site_directories)
        for dependency, record in records:
            _copy_missing(_locate_files(dependency, record), library)
        _copy_missing(own_files, site_packages)
    return runtime / "bin/python"


@contextlib.contextmanager
def lock_current_runtime() -> Iterator[None]:
    """Protect the runtime that this process runs from, if any, against `_remove_unused`."""
    with contextlib.ExitStack() as locks:
        for directory in (sys.prefix, *sys.path):
            path = Path(directory, _LOCK_NAME)
            if os.access(path, os.W_OK) and (lock := try_lock(path, shared=True)):
                locks.enter_context(lock)
        yield


def _remove_unused(root: Path) -> None:
    for path in list(root.glob(f"*/{_LOCK_NAME}")):
        if path.stat().st_mtime < time.time() - _GRACE_SECONDS and (lock := try_lock(path)):
            with lock:
                shutil.rmtree(path.parent, ignore_errors=True)


def _find_site_directories() -> list[str]:
    """Return the entries of `sys.path` with installed packages, except those from `PYTHONPATH`."""
    excluded = set(os.environ.get("PYTHONPATH", "").split(os.pathsep)) - set(site.getsitepackages())
    entries = (entry for entry in sys.path if entry not in excluded)
    return [entry for entry in entries if Path(entry).name in ("site-packages", "dist-packages")]


def _resolve_distributions(directories: list[str]) -> list[importlib.metadata.Distribution]:
    """Return Purrallel's distribution, followed by those that it requires, transitively."""
    from packaging.requirements import Requirement  # Most commands never need this import.
    from packaging.utils import canonicalize_name

    resolved = {"purrallel": importlib.metadata.distribution("purrallel")}
    pending = [("purrallel", extra) for extra in ("", *_EXTRAS)]
    visited = set(pending)
    while pending:
        parent, extra = pending.pop()
        for requirement in map(Requirement, resolved[parent].requires or ()):
            if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
                continue
            name = canonicalize_name(requirement.name)
            for match in importlib.metadata.distributions(name=name, path=directories):
                resolved.setdefault(name, match)
                unvisited = {(name, option) for option in ("", *requirement.extras)} - visited
                visited |= unvisited
                pending += unvisited
    return [resolved.pop("purrallel"), *(resolved[name] for name in sorted(resolved))]


def _read_record(distribution: importlib.metadata.Distribution) -> dict[str, str]:
    """Return the hash of each file in `RECORD`, except bytecode and files outside its directory."""
    rows = filter(None, csv.reader((distribution.read_text("RECORD") or "").splitlines()))
    return {
        name: digest
        for name, digest, *_ in sorted(rows)
        if not (name.startswith(("../", "/")) or "__pycache__/" in name)
    }


def _locate_files(distribution: importlib.metadata.Distribution, names: Iterable[str]) -> FileMap:
    directory = distribution.locate_file("")
    return {name: f"{directory}/{name}" for name in names}


def _list_own_files(distribution: importlib.metadata.Distribution) -> FileMap:
    """List the packages from disk, since the `RECORD` of an editable install omits them."""
    metadata_names = (name for name in _read_record(distribution) if ".dist-info/" in name)
    files = dict(_locate_files(distribution, metadata_names))
    package = Path(__file__).parents[2]
    for directory, subdirectories, names in package.walk(follow_symlinks=True):
        subdirectories[:] = [name for name in subdirectories if name != "__pycache__"]
        prefix = directory.relative_to(package.parent)
        files |= {f"{prefix}/{name}": f"{directory}/{name}" for name in names}
    return {name: path for name, path in files.items() if os.access(path, os.R_OK)}


def _hash_key(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _create_environment(
    runtime: Path, interpreter: Path, library: Path, site_directories: list[str]
) -> Path:
    """Return the `site-packages` of `runtime`. Unlike `venv`, this is safe while it is in use."""
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(runtime)}))
    with open_atomic(runtime / "pyvenv.cfg") as file:
        file.write(b"home = %b\ninclude-system-site-packages = false\n" % bytes(interpreter.parent))
    with open_atomic(site_packages / "dependencies.pth") as file:
        file.write(f"import sys; sys.path.append({str(library)!a})\n".encode())
        for directory in site_directories:
            file.write(f"import site; site.addsitedir({directory!a})\n".encode())
    (runtime / "bin").mkdir(exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (runtime / "bin/python").symlink_to(interpreter)
    return site_packages


def _copy_missing(files: FileMap, directory: Path) -> None:
    """Copy each file that `directory` lacks, or has truncated, as after a power failure."""
    for name, source in files.items():
        destination = f"{directory}/{name}"
        if (size := _get_size(source)) is None or size == _get_size(destination):
            continue
        _copy_file(source, destination)
        if name.endswith(".py"):
            with contextlib.suppress(FileNotFoundError):  # The module was never compiled.
                _copy_file(*map(importlib.util.cache_from_source, (source, destination)))


def _get_size(path: str) -> int | None:
    try:
        return os.stat(path).st_size  # noqa: PTH116 - `Path` would double the time for 10,000 files.
    except FileNotFoundError:
        return None


def _copy_file(source: str, destination: str) -> None:
    """Copy atomically, and preserve the mtime, against which bytecode is validated."""
    temporary_path = Path(f"{destination}.part")
    temporary_path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, temporary_path)
    temporary_path.replace(destination)
