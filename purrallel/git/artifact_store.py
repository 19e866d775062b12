"""The storage that packs and bundles are uploaded to and downloaded from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from purrallel.models.ids import Commit, Digest
from purrallel.models.snapshots import Pack


class ArtifactStore(Protocol):
    async def has(self, digest: Digest) -> bool: ...
    async def get_file(self, digest: Digest, path: Path) -> None: ...
    async def put_file(self, path: Path, digest: Digest | None = None) -> Digest: ...
    async def list_stored_packs(self, commits: Sequence[Commit]) -> list[Pack]: ...
