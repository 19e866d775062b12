"""One attempt's gateway: its socket, and which part answers each request."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote_to_bytes

from purrallel.gateway.canaries import Canaries
from purrallel.gateway.exchange import Exchange, GatewayError
from purrallel.gateway.hosts import Proxy
from purrallel.gateway.incidents import Halt, Incidents
from purrallel.gateway.models import ModelProxy
from purrallel.gateway.routes import find_route, is_probe
from purrallel.gateway.tools import Tool, serve_tools
from purrallel.models.agents import Provider
from purrallel.models.errors import PurrallelError
from purrallel.support.background import supervise

HOST, PORT = "127.77.0.1", 7700
"""The gateway's address in a sandbox. It is not 127.0.0.1, which an allow-list may name."""
URL = f"http://{HOST}:{PORT}"
SOCKET = "socket"

_MAX_CONNECTIONS = 64
_DRAIN_TIMEOUT = 3  # Seconds to finish reading replies that the agent did not stay for.


@dataclass
class Gateway:
    models: Mapping[Provider, ModelProxy]
    proxy: Proxy
    tools: Mapping[str, Tool]
    canaries: Canaries
    incidents: Incidents
    _connections: set[asyncio.Task[None]] = field(default_factory=set)
    _model_calls: set[asyncio.Task[None]] = field(default_factory=set)

    @asynccontextmanager
    async def serve(self, directory: Path) -> AsyncIterator[None]:
        """Serve on a socket in `directory`. On exit, every request's cost has been settled."""
        directory.mkdir()
        server = await asyncio.start_unix_server(self._accept, sock=_bind_socket(directory))
        targets = self.proxy.targets
        try:
            async with targets.watch_authorisation() if targets else contextlib.nullcontext():
                yield
        finally:
            server.close()
            if self._model_calls:
                await asyncio.wait(self._model_calls, timeout=_DRAIN_TIMEOUT)
            for connection in self._connections:
                connection.cancel()
            await asyncio.gather(*self._connections, return_exceptions=True)
            for models in self.models.values():
                await models.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = supervise(
            self._serve_connection(Exchange(reader, writer)),
            lambda error: self.incidents.log(f"a connection was closed by an error: {error!r}"),
        )
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def _serve_connection(self, exchange: Exchange) -> None:
        with contextlib.closing(exchange.writer), contextlib.suppress(ConnectionError):
            while True:
                try:
                    if len(self._connections) > _MAX_CONNECTIONS:
                        raise GatewayError(
                            503, f"The limit is {_MAX_CONNECTIONS} connections at once."
                        )
                    if not await exchange.receive():
                        return
                    await self._handle_request(exchange)
                except (GatewayError, PurrallelError) as error:
                    refusal = (
                        error if isinstance(error, GatewayError) else GatewayError(403, str(error))
                    )
                    if not exchange.has_responded:
                        await exchange.send_error(refusal)
                if not exchange.try_reuse():
                    return

    async def _handle_request(self, exchange: Exchange) -> None:
        head = unquote_to_bytes(" ".join([exchange.target, *exchange.headers.values()]))
        if self.canaries.is_present_in(head) or self.canaries.is_present_in(exchange.body):
            reason = "it put a canary, one of the fake credentials in its sandbox, into a request"
            self.incidents.stop_attempt(Halt(reason, final=False, grace=0))
        self.incidents.require_running()

        target = exchange.target.removeprefix(URL)
        path = target.partition("?")[0]
        if not target.startswith("/"):
            await self.proxy.serve(exchange)
        elif f"{path}/".startswith("/tools/"):
            await serve_tools(self.tools, exchange, path.removeprefix("/tools").lstrip("/"))
        elif (route := find_route(exchange.method, path)) and route.provider in self.models:
            task = asyncio.current_task()
            assert task is not None
            self._model_calls.add(task)
            try:
                await self.models[route.provider].serve(exchange, route)
            finally:
                self._model_calls.discard(task)
        elif route:
            self.incidents.record_refusal(
                f"a call to {route.provider}, for which this agent has no key"
            )
            raise GatewayError(403, f"This agent was given no key for {route.provider}.")
        else:
            if not is_probe(exchange.method, path):
                self.incidents.record_refusal(
                    f"{exchange.method} {path}, which is not a call to a model"
                )
            raise GatewayError(404, "The gateway passes on only calls to models.")


def _bind_socket(directory: Path) -> socket.socket:
    # A socket's path may have only about 100 bytes, so the directory is named by a descriptor.
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        short = Path(f"/proc/self/fd/{descriptor}")
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str((short if short.exists() else directory) / SOCKET))
        return listener
    finally:
        os.close(descriptor)
