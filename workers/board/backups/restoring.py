"""Restoring a backup. All of it is checked before anything is written, and nothing is replaced."""

import asyncio
import hashlib
import json
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from io import BufferedReader
from pathlib import Path

from purrallel.commands import BeginEpoch
from purrallel.domain.ferpa.principals import ALL_PROJECTS, Identity
from purrallel.domain.store import database
from purrallel.domain.store.accounts import keyrings
from purrallel.domain.store.artifacts import artifacts
from purrallel.domain.store.artifacts.blobs import Blobs, DirectoryBlobs
from purrallel.domain.store.audit import heads
from purrallel.domain.store.board.board import Board
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.host.signing import Signer
from purrallel.models.errors import BadInput
from purrallel.models.states import Role
from purrallel.support.files import lock_file
from purrallel.support.text import to_one_line
from purrallel.workers.background import install_exit_handlers
from purrallel.workers.board.backups import contents
from purrallel.workers.board.settings import ENGAGEMENT, PREFIX, BoardSettings
from purrallel.workers.stack import postgres

_BOARD_DIRECTORIES = (artifacts.DIRECTORY, heads.DIRECTORY, keyrings.DIRECTORY)


def main() -> None:
    install_exit_handlers()
    path, home = Path(sys.argv[2]), Home.resolve()
    try:
        tar = tarfile.open(path, "r:*")  # noqa: SIM115 (it is entered below)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    except tarfile.TarError, EOFError:
        raise BadInput(f"{path} is not a backup. Pass a `purrallel backup` file.") from None
    with tar:
        backup = _Backup(tar, _verify_manifest(tar, path))
        goals = backup.restore_cluster(home) if contents.is_cluster() else backup.restore_home(home)
    print(json.dumps({"goals": goals, "at": f"{backup.manifest.at:%Y-%m-%d %H:%M} UTC"}))


def _verify_manifest(tar: tarfile.TarFile, path: Path) -> contents.Manifest:
    try:
        fields = json.load(_open_member(tar, contents.MANIFEST))
        if fields["format"] > contents.FORMAT:
            raise BadInput(f"{path} was written by a later Purrallel. Upgrade Purrallel.")
        manifest = contents.Manifest.model_validate(fields)
        for name in {*manifest.files, contents.BOARD}:
            digest = hashlib.file_digest(_open_member(tar, name), "sha256")
            if {"", ".."} & set(name.split("/")) or digest.hexdigest() != manifest.files[name]:
                raise ValueError(f"{name} is not as it was written")
    except (tarfile.TarError, EOFError, KeyError, TypeError, ValueError) as error:
        raise BadInput(
            f"{path} is damaged, or is no backup ({to_one_line(str(error), 200)}). "
            "Nothing was restored. Try another copy."
        ) from None
    return manifest


def _open_member(tar: tarfile.TarFile, name: str) -> BufferedReader:
    if (file := tar.extractfile(name)) is None:
        raise KeyError(name)
    assert isinstance(file, BufferedReader)
    return file


class _Backup:
    def __init__(self, tar: tarfile.TarFile, manifest: contents.Manifest) -> None:
        self._tar, self.manifest = tar, manifest

    def restore_cluster(self, home: Home) -> int:
        settings = BoardSettings.read()
        if Signer.derive(settings.secret).pem != self.manifest.board_key:
            raise BadInput(
                f"The backup was taken under another {PREFIX}SECRET. Set it to that one, which "
                "an embedded stack keeps in secrets/board."
            )
        return asyncio.run(
            self._restore(settings.database, settings.open_blobs(home), _BOARD_DIRECTORIES)
        )

    def restore_home(self, home: Home) -> int:
        """Restore into a temporary directory, then move that into `home`, the database last."""
        if "secrets/board" not in self.manifest.files:
            raise BadInput(f"This is a cluster's backup. Restore it with the {PREFIX}… settings.")
        home.create()
        with lock_file(home.root / "control.lock"), ExitStack() as drafts:
            if (home.root / "postgres").exists() or home.is_supervised():
                raise BadInput(f"{home.root} has a stack's data. Choose a new PURRALLEL_HOME.")
            shutil.rmtree((draft := Home(home.root / "restoring")).root, ignore_errors=True)
            draft.create()
            drafts.callback(shutil.rmtree, draft.root)
            directories = (*_BOARD_DIRECTORIES, *contents.HOME_DIRECTORIES)
            draft.get_secret_path("postgres").write_bytes(
                _open_member(self._tar, "secrets/postgres").read()
            )
            with _run_postgres(draft) as server:
                url = f"{server}/furrboard"
                goals = asyncio.run(self._restore(url, DirectoryBlobs(draft.root), directories))
            (data := draft.root / "postgres").rename(ready := home.root / "postgres.new")
            shutil.copytree(draft.root, home.root, dirs_exist_ok=True, copy_function=shutil.move)
            ready.rename(home.root / data.name)
        return goals

    async def _restore(self, board: str, blobs: Blobs, directories: tuple[str, ...]) -> int:
        urls = {contents.LINK: contents.get_link_database(board), contents.BOARD: board}
        dumps = {name: url for name, url in urls.items() if url and name in self.manifest.files}
        for name, url in dumps.items():
            await database.create(url)
            if await contents.count_rows(url, contents.TABLES):
                raise BadInput(f"The database for {name} is not empty. Name a new one.")

        for name in self.manifest.files:
            if name.startswith(tuple(f"{prefix}/" for prefix in directories)):
                async with blobs.open_writer(name) as file:
                    shutil.copyfileobj(_open_member(self._tar, name), file)
        for name, url in dumps.items():
            with tempfile.NamedTemporaryFile(prefix="purrallel-") as dump:
                shutil.copyfileobj(_open_member(self._tar, name), dump)
                dump.flush()
                contents.run("pg_restore", url, "--single-transaction", dump.name)
        await _end_issued_tokens(board)
        return await contents.count_rows(board, "goals")


async def _end_issued_tokens(url: str) -> None:
    """End every issued token, since one that was revoked after the backup would work again."""
    await database.prepare(url)
    engine = database.connect(url)
    owner = Identity(ENGAGEMENT, Role.OWNER.value, {ALL_PROJECTS: Role.OWNER})
    await Board(engine, timedelta()).execute(owner, f"restore/{uuid.uuid4().hex}", BeginEpoch())
    await engine.dispose()


@contextmanager
def _run_postgres(home: Home) -> Iterator[str]:
    postgres.initialize(home, settings := Settings.read())
    with subprocess.Popen(
        postgres.build_command(home, settings), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            yield postgres.get_url(home)
        finally:
            server.send_signal(signal.SIGINT)
