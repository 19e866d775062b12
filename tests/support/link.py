"""Purrlink's nodes beside the board's API, in this process or their own, and raw clients."""

import asyncio
import json
import os
import ssl
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import asyncpg
import trustme
import websockets

from purrallel.client.link.link import Link
from purrallel.commands import SetRole
from purrallel.transport.api import link as routes
from purrallel.transport.purrlink.settings import PREFIX, LinkSettings
from purrallel.workers.link import run_node
from purrallel.workers.stack.ports import allocate_port
from tests.support.board import BoardServer, serve

SECRET = "for-the-outbox"


async def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := await value if asyncio.iscoroutine(value := condition()) else value):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)
    return result


@dataclass
class Certificates:
    """Certificates for 127.0.0.1, from a CA that only `client_context` trusts."""

    folder: Path

    def __post_init__(self):
        authority = trustme.CA()
        issued = authority.issue_cert("127.0.0.1")
        self.cert, self.key = self.folder / "cert.pem", self.folder / "key.pem"
        issued.cert_chain_pems[0].write_to_path(self.cert)
        issued.private_key_pem.write_to_path(self.key)
        self.authority = self.folder / "authority.pem"
        authority.cert_pem.write_to_path(self.authority)
        self.client_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.configure_trust(self.client_context)


@dataclass
class DelayedResponse:
    computed: asyncio.Event = field(default_factory=asyncio.Event)
    released: asyncio.Event = field(default_factory=asyncio.Event)


class DelayMiddleware:
    """ASGI middleware that delays the response to a token's next authorisation request."""

    def __init__(self):
        self._holds = {}

    def hold(self, token):
        return self._holds.setdefault(f"Bearer {token}".encode(), DelayedResponse())

    def wrap_app(self, app):
        async def middleware(scope, receive, send):
            bearer = dict(scope["headers"]).get(b"authorization")
            hold = self._holds.pop(bearer, None) if scope["path"] == "/v1/link/pass" else None

            async def send_delayed(message):
                hold.computed.set()
                await hold.released.wait()
                await send(message)

            await app(scope, receive, send_delayed if hold else send)

        return middleware


@dataclass
class NodeProcess:
    """A node, started as an operator would start one."""

    variables: dict
    url: str
    log: Path
    child: asyncio.subprocess.Process = None

    async def start(self):
        with self.log.open("w") as file:
            self.child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "purrallel.workers", "link"),
                env=os.environ | self.variables,
                stderr=file,
            )
        await wait_until(
            lambda: "ready" in self.log.read_text() or self.child.returncode is not None, 90
        )
        assert self.child.returncode is None, self.log.read_text()
        return self

    async def kill(self):
        if self.child and self.child.returncode is None:
            self.child.kill()
            await self.child.wait()


class RawClient:
    """A client written from the protocol docs, on another WebSocket library. It never
    reconnects."""

    def __init__(self, connection):
        self.connection = connection

    async def send(self, op, **fields):
        await self.connection.send(json.dumps({"op": op, **fields}))

    async def receive(self):
        return json.loads(await asyncio.wait_for(self.connection.recv(), 30))

    async def message(self):
        """Return the next frame that is not a `caught_up` cursor."""
        while (frame := await self.receive())["op"] == "caught_up":
            pass
        return frame

    async def ask(self, op, **fields):
        await self.send(op, **fields)
        return await self.receive()

    async def rest(self):
        """Every frame until the connection closes."""
        frames = []
        try:
            while True:
                frames.append(await self.receive())
        except websockets.ConnectionClosed:
            return frames

    def stop_reading(self):
        """Stop reading from the socket, even a close frame."""
        self.connection.transport.pause_reading()


@dataclass
class LinkCluster:
    board_server: BoardServer
    database: str
    folder: Path
    gate: DelayMiddleware
    urls: list
    certificates: Certificates | None = None

    def settings(self, **overrides):
        defaults = {"database": self.database, "board": self.board_server.url, "secret": SECRET}
        if self.certificates:
            defaults |= {"tls_cert": self.certificates.cert, "tls_key": self.certificates.key}
        return defaults | {"listen": "127.0.0.1:0"} | overrides

    async def node(self, **settings):
        running = run_node(LinkSettings(**self.settings(**settings)))
        node = await self.board_server.exit_stack.enter_async_context(running)
        self.urls.append(node.url)
        return node

    async def process(self, **settings):
        listen = f"127.0.0.1:{allocate_port()}"
        values = self.settings(listen=listen, **settings)
        process = NodeProcess(
            {PREFIX + name.upper(): str(value) for name, value in values.items()},
            f"{'wss' if self.certificates else 'ws'}://{listen}",
            self.folder / f"node-{len(self.urls)}.log",
        )
        self.urls.append(process.url)
        self.board_server.exit_stack.push_async_callback(process.kill)
        return await process.start()

    async def token(self, account, role="member", project=None, lifetime=3600, owner=None):
        owner = owner or self.board_server.owner
        await owner.execute(SetRole(account=account, role=role, project=project))
        return await owner.issue_token(account, lifetime)

    async def link(self, token="test-owner", urls=None, timeout=30):
        link = Link(urls or self.urls[0], token, patience=timeout, tls=self._client_context)
        return await self.board_server.exit_stack.enter_async_context(link)

    async def connect_raw(self, token=None, url=None):
        """Connect a `RawClient`, and complete the handshake if `token` is given."""
        connection = await websockets.connect(
            f"{url or self.urls[0]}/v1",
            ssl=self._client_context,
            proxy=None,
            ping_interval=None,
            max_queue=None,
        )
        self.board_server.exit_stack.callback(connection.transport.abort)
        client = RawClient(connection)
        if token:
            assert (welcome := await client.ask("hello", token=token))["op"] == "welcome", welcome
        return client

    async def connect_reader(self, token, url=None, **selection):
        """Connect a `RawClient`, and read until it has caught up with the log."""
        client = await self.connect_raw(token, url)
        await client.send("read", **selection)
        while (frame := await client.receive())["op"] != "caught_up":
            assert frame["op"] == "message", frame
        return client

    async def sql(self, statement):
        db = await asyncpg.connect(self.database)
        try:
            return await db.fetch(statement)
        finally:
            await db.close()

    @property
    def _client_context(self):
        return self.certificates and self.certificates.client_context


@asynccontextmanager
async def start_link_cluster(board_database, directory, timeout=20):
    """Yield a `LinkCluster` with no nodes. Purrlink's database is named after `board_database`."""
    gate, urls = DelayMiddleware(), []

    def extend(app):
        routes.install(app, routes.LinkConfig(urls, SECRET))
        return gate.wrap_app(app)

    async with serve(board_database, directory, extend, link_timeout=timeout) as board_server:
        yield LinkCluster(board_server, f"{board_database}_link", directory, gate, urls)
