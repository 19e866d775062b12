"""Blobs in S3, or whatever speaks its API. The usual `AWS_…` variables say how to reach it."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import BinaryIO

from obstore.exceptions import BaseError
from obstore.store import S3Store

from purrallel.domain.store.artifacts.blobs import Blobs, DirectoryBlobs, StoreUnavailableError
from purrallel.host.settings import Settings
from purrallel.support.files import open_atomic
from purrallel.support.text import to_one_line

_CACHE_TTL, _MIN_CACHE_AGE = 3600, 60
_USED = "used"
"""S3 has no `touch`, so an empty object under this prefix records when a blob was last used."""


class Bucket(Blobs):
    def __init__(self, url: str, cache: Path) -> None:
        self._url, self._cache = url, DirectoryBlobs(cache)
        with self._translate_errors():
            self._store = S3Store.from_url(
                url,
                # The whole of a large download has no time limit, but each read of it has.
                client_options={"read_timeout": "30s", "timeout": "24h", "allow_http": True},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
            )

    @asynccontextmanager
    async def open_writer(self, name: str) -> AsyncIterator[BinaryIO]:
        with open_atomic(self._cache.root / name, 0o600) as file:
            yield file
            file.flush()
            with self._translate_errors():
                await self._store.put_async(name, Path(file.name))

    async def read(self, name: str) -> bytes | None:
        with self._translate_errors(), suppress(FileNotFoundError):
            return bytes(await (await self._store.get_async(name)).bytes_async())
        return None

    async def get_path(self, name: str) -> Path | None:
        if await self._cache.touch(name) is None:
            with self._translate_errors(), suppress(FileNotFoundError):
                response = await self._store.get_async(name)
                with open_atomic(self._cache.root / name, 0o600) as file:
                    async for chunk in response.stream(1 << 20):
                        file.write(chunk)
        return await self._cache.get_path(name)

    async def touch(self, name: str) -> int | None:
        with self._translate_errors(), suppress(FileNotFoundError):
            await self._store.head_async(name)
            await self._store.put_async(f"{_USED}/{name}", b"")
            return (await self._store.head_async(name))["size"]  # It may just have been removed.
        return None

    async def remove(self, name: str, unused_since: float) -> int | None:
        heads = {}
        with self._translate_errors():
            for key in (name, f"{_USED}/{name}"):
                with suppress(FileNotFoundError):
                    heads[key] = await self._store.head_async(key)
            times = (head["last_modified"].timestamp() for head in heads.values())
            if name not in heads or max(times) > unused_since:
                return None
            for key in heads:
                await self._store.delete_async(key)
        await self._cache.remove(name, time.time())
        return heads[name]["size"]

    async def list_names(self, directory: str) -> list[str]:
        with self._translate_errors():
            return [entry["path"] async for page in self._store.list(directory) for entry in page]

    async def clean_up(self) -> None:
        await self._cache.clean_up()
        await self._cache.remove_all(await self._cache.list_names("."), time.time() - _CACHE_TTL)
        await self._cache.trim_to_size(Settings.read().max_cache_size, time.time() - _MIN_CACHE_AGE)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except BaseError as error:
            message = to_one_line(str(error).partition("\n")[0], 400)
            raise StoreUnavailableError(f"{self._url} cannot be used: {message}") from None
