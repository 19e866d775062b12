"""The board service's process. It alone holds the credentials of Furrboard's database."""

import socket
from datetime import timedelta
from functools import partial

import structlog
import uvicorn
import uvloop
from fastapi import FastAPI

from purrallel.audit import SIGNER
from purrallel.client.stack.listeners import ServiceUrl
from purrallel.domain.store import database
from purrallel.domain.store.accounts import accounts, sessions
from purrallel.domain.store.accounts.keyrings import Keyrings
from purrallel.domain.store.artifacts.artifacts import ArtifactStore
from purrallel.domain.store.artifacts.blobs import Blobs, StoreUnavailableError
from purrallel.domain.store.audit import heads as audit_heads
from purrallel.domain.store.board.board import Board
from purrallel.host import tls
from purrallel.host.home import TEMPORAL_UI_SOCKET, Home
from purrallel.host.settings import Settings
from purrallel.host.signing import Signer, add_trusted_key
from purrallel.models.errors import Unavailable
from purrallel.transport.api import link, operators
from purrallel.transport.api.app import create_app
from purrallel.workers import temporal
from purrallel.workers.background import run_in_background, run_periodically
from purrallel.workers.board import labels, telemetry
from purrallel.workers.board.cancels import record_cancels
from purrallel.workers.board.probes import build_probes
from purrallel.workers.board.reconciler import Reconciler
from purrallel.workers.board.relay import Relay
from purrallel.workers.board.schedules import ScheduleReconciler
from purrallel.workers.board.settings import ENGAGEMENT, PREFIX, BoardSettings

log = structlog.get_logger()

_LINK_TIMEOUT = 20  # Long enough for Purrlink to start.


def embedded() -> None:
    home = Home.resolve()
    settings = BoardSettings.from_home(home)
    add_trusted_key(home.trust_directory, SIGNER, Signer.derive(settings.secret).pem)
    uvloop.run(_serve(settings, home, cluster=False))


def replica() -> None:
    uvloop.run(_serve(BoardSettings.read(), Home.resolve(), cluster=True))


async def _serve(settings: BoardSettings, home: Home, *, cluster: bool) -> None:
    blobs = await _open_store(settings, home)
    board = await _open_board(settings, cluster)
    client = await temporal.connect(None if cluster else home)
    await labels.register(client)

    public = Settings.read().console_url
    own = f"{'https' if settings.tls_cert else 'http'}://{settings.listen}"
    keyrings = Keyrings(blobs, settings.secret)
    heads = audit_heads.Heads(board.engine, blobs, Signer.derive(settings.secret))
    app = create_app(board, ArtifactStore(blobs), keyrings, heads)
    nodes = [url.strip() for url in settings.link_urls.split(",")]
    nodes = (
        nodes if cluster else [ServiceUrl.from_home(home, "link")]
    )  # The console sends tokens there.
    link.install(app, link.LinkConfig(nodes, settings.link_secret))
    ui_socket = None if cluster else home.get_socket_path(TEMPORAL_UI_SOCKET)
    operators.install(app, build_probes(board, client), public, settings.temporal_ui, ui_socket)
    server, listener = _create_server(app, settings), _listen(settings)

    # Every replica runs all of these loops. Work that is done twice does no harm.
    relay = Relay(board, client, public or own)
    reconciler = Reconciler(board, relay, keyrings)
    loops = [
        telemetry.export(board),
        run_periodically(partial(record_cancels, board, client), pause=1),
        run_periodically(relay.drain_outbox, pause=0),
        run_periodically(reconciler.expire_leases, pause=1),
        run_periodically(reconciler.write_off_slots, pause=2),
        run_periodically(reconciler.restart_workflows, pause=3),
        run_periodically(reconciler.delete_unused_keys, pause=30),
        run_periodically(ScheduleReconciler(board, client).reconcile, pause=3),
        run_periodically(heads.advance_all, pause=5),
        run_periodically(blobs.clean_up, pause=600),
    ]
    if cluster:
        loops.append(
            run_periodically(partial(board.changes.sync_replicas, settings.database), pause=0)
        )
    else:
        loops.append(run_periodically(partial(temporal.trim_histories, client), pause=60))
    async with run_in_background(*loops):
        log.info("ready", url=own)
        await server.serve([listener])


async def _open_store(settings: BoardSettings, home: Home) -> Blobs:
    try:
        blobs = settings.open_blobs(home)
        await blobs.list_names(audit_heads.DIRECTORY)
    except StoreUnavailableError as error:
        raise Unavailable(f"{error}. Check {PREFIX}STORE, and the AWS_… variables.") from None
    return blobs


async def _open_board(settings: BoardSettings, cluster: bool) -> Board:
    tokens, term = settings.tokens, timedelta(seconds=Settings.read().lease_seconds)
    await database.prepare(settings.database)
    engine = database.connect(settings.database)
    async with engine.begin() as db:
        await accounts.create_built_in(db, ENGAGEMENT, tokens)
        if not cluster:
            # While the board was down, a browser gave its secrets to whatever held the port.
            await sessions.end_all(db)
    return Board(engine, term, link_timeout=_LINK_TIMEOUT, cluster=cluster)


def _create_server(app: FastAPI, settings: BoardSettings) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        ws="none",
        timeout_keep_alive=30,
        timeout_graceful_shutdown=3,
    )
    config.load()
    if settings.tls_cert or settings.tls_key:
        config.ssl = tls.create_server_context(settings.tls_cert, settings.tls_key, PREFIX)
    return uvicorn.Server(config)


def _listen(settings: BoardSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.address[0] else socket.AF_INET
    try:
        return socket.create_server(settings.address, family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise Unavailable(
            f"Furrboard cannot listen on {settings.listen} ({error}). Choose another address."
        ) from None
