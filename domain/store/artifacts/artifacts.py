"""The artifact store: each project's files, under their SHA-256."""

import hashlib
from collections.abc import AsyncIterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from purrallel.domain.store.artifacts.blobs import Blobs
from purrallel.models.errors import BadInput, Code, Refused
from purrallel.models.ids import Digest, EngagementId, ProjectId
from purrallel.support.units import format_size

DIRECTORY = "artifacts"
MAX_BYTES = 8 * 1024**3


@dataclass(frozen=True)
class ArtifactStore:
    blobs: Blobs

    async def find(self, engagement: EngagementId, project: ProjectId, digest: Digest) -> Path:
        if path := await self.blobs.get_path(_get_blob_name(engagement, project, digest)):
            return path
        raise _build_not_found(digest)

    async def get_size(self, engagement: EngagementId, project: ProjectId, digest: Digest) -> int:
        """Return an artifact's size, and mark it as in use, so that retention spares it."""
        if (
            byte_count := await self.blobs.touch(_get_blob_name(engagement, project, digest))
        ) is None:
            raise _build_not_found(digest)
        return byte_count

    async def remove(
        self, engagement: EngagementId, project: ProjectId, digest: Digest, unused_since: datetime
    ) -> int | None:
        """Remove an artifact and return its size, unless it was used after `unused_since`."""
        name = _get_blob_name(engagement, project, digest)
        return await self.blobs.remove(name, unused_since.timestamp())

    async def put(
        self,
        engagement: EngagementId,
        project: ProjectId,
        digest: Digest,
        data: AsyncIterable[bytes],
    ) -> None:
        """Store an artifact. Once this returns it survives a crash, so a record may refer to it."""
        hasher = hashlib.sha256()
        async with self.blobs.open_writer(_get_blob_name(engagement, project, digest)) as file:
            async for chunk in data:
                if file.tell() + len(chunk) > MAX_BYTES:
                    raise BadInput(f"An artifact is over the limit of {format_size(MAX_BYTES)}.")
                hasher.update(chunk)
                file.write(chunk)
            if hasher.hexdigest() != digest:
                raise BadInput(f"The upload's SHA-256 is {hasher.hexdigest()}, and not {digest}.")


def _get_blob_name(engagement: EngagementId, project: ProjectId, digest: Digest) -> str:
    return f"{DIRECTORY}/{engagement}/{project}/{digest[:2]}/{digest}"


def _build_not_found(digest: Digest) -> Refused:
    return Refused(Code.NOT_FOUND, f"There is no artifact {digest}. It may be past its retention.")
