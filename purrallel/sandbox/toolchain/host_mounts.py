"""The mounts of the submitter's files. A sandbox and its cache key are made from the same list."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from purrallel.sandbox.spec import Mount
from purrallel.sandbox.toolchain.exposure import Exposure
from purrallel.sandbox.toolchain.programs import SYSTEM_DIRECTORIES
from purrallel.support.files import open_atomic

_OWN_DIRECTORY = Path("/purrallel")


def build_host_mounts(
    exposure: Exposure, mounts: Sequence[Mount], snapshots: Sequence[Mount], empty_directory: Path
) -> tuple[list[Mount], dict[Path, str]]:
    """Return the mounts and symlinks of `exposure`, `mounts` and `snapshots`, with the hidden
    paths masked."""
    mounts = [*(Mount(path, path) for path in exposure.list_roots() if path.exists()), *mounts]
    for path, target in _locate_in_mounts(exposure.hidden, mounts):
        if is_directory := path.is_dir():
            empty_directory.mkdir(exist_ok=True)
        mounts.append(Mount(empty_directory if is_directory else Path(os.devnull), target))

    links = {
        link: target
        for link, target in exposure.get_uncovered_links().items()
        if not any(_contains_path(mount, link) for mount in snapshots)
    }
    return [*mounts, *snapshots], links


def write_overrides(
    overrides: Mapping[str, str], mounts: Sequence[Mount], directory: Path, *, is_setup: bool
) -> Iterator[Mount]:
    """Write `overrides` into `directory`, and yield their mounts over `mounts`."""
    for index, (name, text) in enumerate(overrides.items()):
        with open_atomic(source := directory / f"override-{index}") as file:
            file.write(text.encode())
        if Path(name).is_relative_to(_OWN_DIRECTORY):
            yield Mount(source, Path(name))
        elif not is_setup:  # An installer must be able to replace the file.
            for _, target in _locate_in_mounts([Path(name).resolve()], mounts):
                yield Mount(source, target)


def _locate_in_mounts(paths: Iterable[Path], mounts: Sequence[Mount]) -> list[tuple[Path, Path]]:
    """Pair each of the host's `paths` with each path at which a mounted directory shows it."""
    if not (existing := sorted(filter(os.path.exists, paths))):
        return []
    directories = [(path, path) for path in SYSTEM_DIRECTORIES]
    directories += [(mount.source.resolve(), mount.target) for mount in mounts]
    return [
        (path, target / path.relative_to(source))
        for path in existing
        for source, target in directories
        if str(path).startswith(f"{source}/")
    ]


def _contains_path(mount: Mount, path: Path) -> bool:
    is_inside = path.is_relative_to(mount.target)
    return is_inside and os.path.lexists(mount.source / path.relative_to(mount.target))
