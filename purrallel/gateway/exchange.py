"""One HTTP request from inside the sandbox, and the answer to it."""

import asyncio
import json
from collections.abc import Iterable

import h11

from purrallel.support.units import MIB, format_size

MAX_BODY_BYTES = 32 * MIB
Headers = Iterable[tuple[str, str]]


class GatewayError(Exception):
    """The gateway's own answer to a request that it does not pass on."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Exchange:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self.http = h11.Connection(h11.SERVER)
        self.method = self.target = ""
        self.headers: dict[str, str] = {}
        self.body = b""

    async def receive(self) -> bool:
        """Read the connection's next request, whole. False if there is none."""
        request = await self._read_event()
        if not isinstance(request, h11.Request):
            return False
        self.method, self.target = request.method.decode(), request.target.decode("latin-1")
        self.headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}

        too_large = GatewayError(
            413, f"The request is over the gateway's limit of {format_size(MAX_BODY_BYTES)}."
        )
        if int(self.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large
        if self.http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(event := await self._read_event(), h11.Data):
            body += event.data
            if len(body) > MAX_BODY_BYTES:
                raise too_large
        self.body = bytes(body)
        return True

    def try_reuse(self) -> bool:
        if reusable := self.http.our_state is self.http.their_state is h11.DONE:
            self.http.start_next_cycle()
        return reusable

    @property
    def has_responded(self) -> bool:
        return self.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE)

    @property
    def is_disconnected(self) -> bool:
        return self.reader.at_eof() or self.writer.is_closing()

    async def begin(self, status: int, headers: Headers) -> None:
        encoded = [(name.encode(), value.encode("latin-1", "replace")) for name, value in headers]
        await self._send(h11.Response(status_code=status, headers=encoded))

    async def write(self, data: bytes) -> None:
        if self.method != "HEAD":
            await self._send(h11.Data(data))

    async def end(self) -> None:
        await self._send(h11.EndOfMessage())

    async def send_response(self, status: int, headers: Headers, body: bytes) -> None:
        await self.begin(status, [*headers, ("content-length", str(len(body)))])
        await self.write(body)
        await self.end()

    async def send_json(self, status: int, body: object) -> None:
        await self.send_response(
            status, [("content-type", "application/json")], json.dumps(body).encode()
        )

    async def send_error(self, refusal: GatewayError) -> None:
        """Send an error in a shape that the clients of all three providers can read."""
        kind = "permission_error" if refusal.status == 403 else "api_error"
        error = {"type": kind, "code": refusal.status, "message": f"Purrallel: {refusal}"}
        await self.send_json(refusal.status, {"type": "error", "error": error})

    async def _read_event(self) -> object:
        try:
            while (event := self.http.next_event()) is h11.NEED_DATA:
                self.http.receive_data(await self.reader.read(1 << 16))
        except h11.RemoteProtocolError as error:
            raise GatewayError(
                error.error_status_hint, f"This is not valid HTTP: {error}"
            ) from None
        return event

    async def _send(self, event: h11.Event) -> None:
        """Send an event, and ignore a client that has left: its reply must still be metered."""
        data = self.http.send(event)
        if data and not self.writer.is_closing():
            self.writer.write(data)
            try:
                await self.writer.drain()
            except ConnectionError:
                self.writer.close()
