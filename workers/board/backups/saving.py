"""Taking a backup of a board while it runs.

The order keeps it consistent. The audit log's head and Purrlink's log lag behind the database, so
they are saved before it. An artifact is stored before a record names it, so artifacts come after.
"""

import asyncio
import hashlib
import io
import json
import sys
import tarfile
import tempfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from purrallel.domain.store.accounts import keyrings
from purrallel.domain.store.artifacts import artifacts
from purrallel.domain.store.artifacts.blobs import Blobs
from purrallel.domain.store.audit import heads
from purrallel.host.home import Home
from purrallel.host.signing import Signer
from purrallel.models.ids import Digest
from purrallel.support.files import open_atomic
from purrallel.workers.background import install_exit_handlers
from purrallel.workers.board.backups import contents
from purrallel.workers.board.settings import BoardSettings


def main() -> None:
    install_exit_handlers()
    home, path = Home.resolve(), Path(sys.argv[2])
    settings = BoardSettings.read() if contents.is_cluster() else BoardSettings.from_home(home)
    with (
        open_atomic(path, 0o600) as file,
        tarfile.open(fileobj=file, mode="w") as tar,
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".purrallel-") as directory,
    ):
        goals = asyncio.run(_Backup(tar, Path(directory)).write(settings, home))
    print(json.dumps({"goals": goals}))


@dataclass
class _Backup:
    tar: tarfile.TarFile
    directory: Path
    files: dict[str, Digest] = field(default_factory=dict)

    async def write(self, settings: BoardSettings, home: Home) -> int:
        """Write the backup, and return how many goals it has."""
        blobs, link = settings.open_blobs(home), contents.get_link_database(settings.database)
        await self._add_small(blobs, heads.DIRECTORY)
        if link and await contents.count_rows(link, contents.TABLES):
            self._add_dump(contents.LINK, link)
        at, goals = datetime.now(UTC), await contents.count_rows(settings.database, "goals")
        self._add_dump(contents.BOARD, settings.database)
        await self._add_small(blobs, keyrings.DIRECTORY)

        for name in await blobs.list_names(artifacts.DIRECTORY):
            if path := await blobs.get_path(name):
                self._add(name, path)
        for part in () if contents.is_cluster() else contents.HOME_DIRECTORIES:
            for path in filter(Path.is_file, sorted(home.root.glob(f"{part}/**/[!.]*"))):
                if not (name := str(path.relative_to(home.root))).startswith(keyrings.DIRECTORY):
                    self._add(name, path)

        key = Signer.derive(settings.secret).pem
        manifest = contents.Manifest(format=contents.FORMAT, at=at, board_key=key, files=self.files)
        self._add(contents.MANIFEST, manifest.model_dump_json(indent=2).encode())
        return goals

    def _add_dump(self, name: str, database: str) -> None:
        contents.run(
            "pg_dump", database, "--format=custom", "--file", dump := self.directory / "dump"
        )
        self._add(name, dump)

    async def _add_small(self, blobs: Blobs, directory: str) -> None:
        for name in await blobs.list_names(directory):
            if (data := await blobs.read(name)) is not None:
                self._add(name, data)

    def _add(self, name: str, source: Path | bytes) -> None:
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            member = tarfile.TarInfo(name)
            member.size, member.mode = file.seek(0, io.SEEK_END), 0o600
            file.seek(0)
            self.tar.addfile(member, file)
            file.seek(0)
            self.files[name] = hashlib.file_digest(file, "sha256").hexdigest()
