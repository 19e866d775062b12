"""Named files that the board stores outside its database, in a directory or a bucket."""

import asyncio
import contextlib
import os
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from purrallel.domain.store.batch import Batch
from purrallel.support.files import open_atomic


class StoreUnavailableError(OSError):
    """The bucket cannot be reached, or refuses the request."""


class Blobs(ABC):
    @abstractmethod
    def open_writer(self, name: str) -> AbstractAsyncContextManager[BinaryIO]:
        """Open a blob to write. It appears whole or not at all, and then survives a crash."""

    @abstractmethod
    async def read(self, name: str) -> bytes | None: ...

    @abstractmethod
    async def get_path(self, name: str) -> Path | None:
        """Return a local file with a blob's contents. Use it only for blobs that never change."""

    @abstractmethod
    async def touch(self, name: str) -> int | None:
        """Mark a blob as in use now, and return its size."""

    @abstractmethod
    async def remove(self, name: str, unused_since: float) -> int | None:
        """Remove a blob and return its size, unless it was written or touched after that time."""

    @abstractmethod
    async def list_names(self, directory: str) -> list[str]: ...

    @abstractmethod
    async def clean_up(self) -> None:
        """Remove temporary and cached files from this machine. No blob is lost."""

    async def write(self, name: str, data: bytes) -> None:
        async with self.open_writer(name) as file:
            file.write(data)

    async def remove_all(self, names: Iterable[str], unused_since: float) -> None:
        await Batch[str]("removing files").run(names, lambda name: self.remove(name, unused_since))


@dataclass(frozen=True)
class DirectoryBlobs(Blobs):
    root: Path

    @asynccontextmanager
    async def open_writer(self, name: str) -> AsyncIterator[BinaryIO]:
        with open_atomic(path := self.root / name, 0o600) as file:
            yield file
            file.flush()
            await asyncio.to_thread(os.fsync, file.fileno())
        await asyncio.to_thread(_sync_directory, path.parent)

    async def read(self, name: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError):
            return (self.root / name).read_bytes()
        return None

    async def get_path(self, name: str) -> Path | None:
        return path if (path := self.root / name).is_file() else None

    async def touch(self, name: str) -> int | None:
        with contextlib.suppress(FileNotFoundError):
            os.utime(path := self.root / name)
            return path.stat().st_size
        return None

    async def remove(self, name: str, unused_since: float) -> int | None:
        with contextlib.suppress(FileNotFoundError):
            if (stat := (path := self.root / name).stat()).st_mtime <= unused_since:
                await asyncio.to_thread(path.unlink)
                return stat.st_size
        return None

    async def list_names(self, directory: str) -> list[str]:
        paths = await asyncio.to_thread(self._list_files, f"{directory}/**/[!.]*")
        return [str(path.relative_to(self.root)) for path in paths]

    async def clean_up(self) -> None:
        """Remove the partial files of uploads that a crash cut short."""
        drafts = await asyncio.to_thread(self._list_files, "artifacts/*/*/*/.*.part")
        await self.remove_all(map(str, drafts), time.time() - 24 * 3600)

    async def trim_to_size(self, max_bytes: int, unused_since: float) -> None:
        """Evict the least recently used blobs beyond `max_bytes`, unless used after
        `unused_since`."""
        stats = {}
        for name in await self.list_names("."):
            with contextlib.suppress(FileNotFoundError):
                stats[name] = (self.root / name).stat()
        latest = sorted(stats, key=lambda name: -stats[name].st_mtime)
        totals = zip(latest, accumulate(stats[name].st_size for name in latest), strict=True)
        await self.remove_all([name for name, total in totals if total > max_bytes], unused_since)

    def _list_files(self, pattern: str) -> list[Path]:
        return sorted(filter(Path.is_file, self.root.glob(pattern)))


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
