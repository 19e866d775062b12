"""The client of the board's artifact store, where files are kept under their SHA-256."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from types import NoneType

from purrallel.client.connection import Connection
from purrallel.models.errors import Unavailable
from purrallel.models.ids import Commit, Digest, ProjectId
from purrallel.models.snapshots import Pack
from purrallel.support.files import hash_file, open_atomic

_SMALL_FILE_BYTES = 65_536
"""Below this many bytes, uploading a file is quicker than asking whether it is stored."""


class Artifacts:
    """One project's artifacts. No other project can read them, even by their digests."""

    def __init__(self, board: Connection, project: ProjectId) -> None:
        self._board, self._project = board, project

    async def put(self, data: bytes) -> Digest:
        digest = hashlib.sha256(data).hexdigest()
        await self._board.call(NoneType, "PUT", self._get_route(digest), content=data)
        return digest

    async def put_file(self, path: Path, digest: Digest | None = None) -> Digest:
        if digest is None and path.stat().st_size < _SMALL_FILE_BYTES:
            return await self.put(path.read_bytes())
        stored = digest or await asyncio.to_thread(hash_file, path)

        async def upload() -> None:
            async with self._board.open(
                "PUT", self._get_route(stored), content=_iter_chunks(path)
            ) as response:
                await response.aread()
                self._board.parse(NoneType, response)

        if not await self.has(stored):
            await self._board.retry_request(upload)
        return stored

    async def has(self, digest: Digest) -> bool:
        return await self._board.find(int, f"{self._get_route(digest)}/size") is not None

    async def list_stored_packs(self, commits: Sequence[Commit]) -> list[Pack]:
        """Return the packs of the first of `commits` that is a stored base, or of the latest."""
        route = f"/v1/projects/{self._project}/packs"
        return await self._board.call(list[Pack], "POST", route, json={"commits": commits})

    async def get(self, digest: Digest) -> bytes:
        data = (await self._board.send("GET", self._get_route(digest))).content
        _verify(digest, hashlib.sha256(data).hexdigest())
        return data

    async def read_head(self, digest: Digest, max_bytes: int) -> bytes:
        """Return the first `max_bytes` of an artifact, which must not be empty."""
        headers = {"Range": f"bytes=0-{max_bytes - 1}"}
        return (await self._board.send("GET", self._get_route(digest), headers=headers)).content

    async def get_file(self, digest: Digest, path: Path) -> None:
        """Write an artifact to `path`, whole or not at all."""

        async def download() -> None:
            hasher = hashlib.sha256()
            async with self._board.open("GET", self._get_route(digest)) as response:
                with open_atomic(path) as file:
                    async for chunk in response.aiter_bytes():
                        hasher.update(chunk)
                        file.write(chunk)
                    _verify(digest, hasher.hexdigest())

        await self._board.retry_request(download)

    def _get_route(self, digest: Digest) -> str:
        return f"/v1/projects/{self._project}/artifacts/{digest}"


def _verify(expected: Digest, actual: Digest) -> None:
    if actual != expected:
        raise Unavailable(f"Artifact {expected} is damaged. Check the disk that holds the store.")


async def _iter_chunks(path: Path) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            yield chunk
