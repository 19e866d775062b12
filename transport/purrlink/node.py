"""A Purrlink node accepts sessions, follows the log, and copies the board's outbox into the log.

Nodes share nothing but the database, and any number may run.
"""

import asyncio
import contextlib
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import timedelta

import structlog
from picows import (
    WSListener,
    WSUpgradeRequest,
    WSUpgradeResponse,
    WSUpgradeResponseWithListener,
    ws_create_server,
)

from purrallel.client.link.frames import MAX_FRAME_BYTES, PATH
from purrallel.domain import postgres
from purrallel.domain.furrboard.link_notices import Notice
from purrallel.models.errors import Code, Refused, Unavailable
from purrallel.support.background import wait_for_event
from purrallel.transport.purrlink import database, entries
from purrallel.transport.purrlink.furrboard import Furrboard
from purrallel.transport.purrlink.hub import Hub
from purrallel.transport.purrlink.log import Log
from purrallel.transport.purrlink.peers import Peers
from purrallel.transport.purrlink.session import Session
from purrallel.transport.purrlink.settings import LinkSettings
from purrallel.transport.purrlink.wire import Wire

PeriodicTask = tuple[Callable[[], Awaitable[object]], float]
"""A function to call repeatedly, and the seconds to pause between calls."""

log = structlog.get_logger()


class Node:
    url: str

    def __init__(self, hub: Hub) -> None:
        self.hub = hub
        self.sessions: dict[Wire, Session] = {}
        self._stored: list[int] = []
        """The notices that are in the log, and that the board may now delete."""
        self._skipped: set[int] = set()
        """The notices that could not be stored. They stay in the outbox, to be retried later."""

    @property
    def periodic_tasks(self) -> list[PeriodicTask]:
        peers = self.hub.peers
        return [
            (self.forward_outbox, 0),
            (self.sync_feeds, 0),
            (peers.publish_commits, 0),
            (peers.listen, 1),
            (self.sync_presence, 0.05),
            (self.sweep, 0.5),
            (self.trim, 30),
            (self.retry_skipped, 60),
        ]

    async def forward_outbox(self) -> None:
        """Copy a page of the outbox into the log. Every node does; the log drops duplicates."""
        writes = {}
        for row in await self.hub.board.notices(self._stored, list(self._skipped)):
            try:
                notice = Notice.model_validate(row)
                writer = (await self.hub.get_engagement(notice.engagement)).writer
                writes[notice.id] = writer.store(entries.from_notice(notice))
            except (ValueError, *database.DATA_ERRORS) as error:
                self._skip(row["id"], error)

        self._stored = []
        for number, write in writes.items():
            if not isinstance(outcome := await write, Refused):
                self._stored.append(number)
            elif outcome.code == Code.UNAVAILABLE:  # Not this notice's fault: retry it in order.
                raise Unavailable(str(outcome))
            else:
                self._skip(number, outcome)

    async def retry_skipped(self) -> None:
        self._skipped.clear()

    def _skip(self, notice: int, error: Exception) -> None:
        log.error("notice_skipped", notice=notice, error=repr(error))
        self._skipped.add(notice)

    async def sync_feeds(self) -> None:
        """Apply other nodes' entries, and any of this node's whose commit went unconfirmed."""
        await wait_for_event(1, self.hub.peers.log_appended)
        self.hub.peers.log_appended.clear()
        for name, head in await self.hub.pool.fetch("SELECT engagement, head FROM counters"):
            if (engagement := self.hub.engagements.get(name)) and engagement.feed.head != head:
                await engagement.feed.sync()

    async def sync_presence(self) -> None:
        if await self.hub.peers.sync_rosters(self.hub.get_roster):
            for session in list(self.sessions.values()):
                session.on_presence_change()

    async def sweep(self) -> None:
        now = time.monotonic()
        self.hub.sweep(now)
        for session in list(self.sessions.values()):
            session.sweep(now)

    async def trim(self) -> None:
        for (name,) in await self.hub.pool.fetch("SELECT engagement FROM counters"):
            await Log(self.hub.pool, name).trim(timedelta(seconds=self.hub.settings.retention))

    async def listen(self, tls: ssl.SSLContext | None) -> asyncio.Server:
        settings = self.hub.settings
        try:
            server = await ws_create_server(
                self._handle_upgrade,
                *settings.address,
                ssl=tls,
                ssl_handshake_timeout=10 if tls else None,
                backlog=1024,
                max_frame_size=MAX_FRAME_BYTES,
                read_buffer_init_size=4096,
                enable_auto_ping=True,
            )
        except OSError as error:
            raise Unavailable(
                f"Purrlink cannot listen on {settings.listen} ({error}). Choose another address."
            ) from None
        host, port = settings.listen.rpartition(":")[0], server.sockets[0].getsockname()[1]
        self.url = f"{'wss' if tls else 'ws'}://{host}:{port}"
        return server

    async def stop(self) -> None:
        for wire in list(self.sessions):
            wire.close(Code.UNAVAILABLE, "This node is stopping.")
            wire.abort()
        with contextlib.suppress(*postgres.UNAVAILABLE):
            async with asyncio.timeout(2):
                await self.hub.peers.remove_node()
                for engagement in self.hub.engagements.values():
                    await engagement.writer.wait_until_drained()

    def _handle_upgrade(
        self, request: WSUpgradeRequest
    ) -> WSListener | WSUpgradeResponseWithListener:
        limit = self.hub.settings.connections
        if request.path == b"/health":
            response = WSUpgradeResponse.create_ok_response(b"ok\n")
        elif request.path != PATH.encode():
            response = WSUpgradeResponse.create_error_response(404, f"Use {PATH}.\n".encode())
        elif len(self.sessions) >= limit:
            full = f"This node has its limit of {limit} connections.\n"
            response = WSUpgradeResponse.create_error_response(503, full.encode())
        else:
            return Wire(self._on_connect, self._on_disconnect)
        return WSUpgradeResponseWithListener(response, None)

    def _on_connect(self, wire: Wire) -> None:
        self.sessions[wire] = Session(self.hub, wire)

    def _on_disconnect(self, wire: Wire) -> None:
        self.sessions.pop(wire, None)


@contextlib.asynccontextmanager
async def run_node(settings: LinkSettings) -> AsyncIterator[Node]:
    """Start a node and yield it once it listens. The caller must run its `periodic_tasks`."""
    tls = settings.create_tls_context()
    async with contextlib.AsyncExitStack() as exit_stack:
        pool = await database.open_pool(settings.database)
        exit_stack.callback(pool.terminate)
        board = Furrboard(settings.board, settings.secret)
        exit_stack.push_async_callback(board.close)

        node = Node(Hub(settings, pool, board, Peers(settings.database, pool)))
        exit_stack.push_async_callback(node.stop)
        exit_stack.callback((await node.listen(tls)).close)
        yield node
