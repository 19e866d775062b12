"""One session with a Purrlink node, from the client's side. `Link` replaces those that are lost."""

import asyncio
import contextlib
import ssl
from collections import deque
from typing import Self

from picows import WSCloseCode, WSError, WSFrame, WSListener, WSMsgType, WSTransport, ws_connect
from pydantic import ValidationError

from purrallel.client.link import frames
from purrallel.client.stack.listeners import NotListeningError, ServiceUrl
from purrallel.host.tls import CA_CERT_VARIABLE, get_client_context
from purrallel.models.errors import BadInput, Code, Refused, Unavailable

_MAX_UNREAD_FRAMES = 256
_HANDSHAKE_TIMEOUT = 20


class SessionLostError(Exception):
    """Purrlink did not respond, or sent a transient refusal."""


def build_error(refusal: frames.Refusal) -> Exception:
    if refusal.code in frames.TRANSIENT_CODES:
        return SessionLostError(refusal.message)
    if refusal.code in (Code.BAD_INPUT, Code.MALFORMED):
        return BadInput(refusal.message)
    if refusal.code in (Code.INTERNAL, Code.UNCONFIRMED, Code.DISK_FULL):
        return Unavailable(refusal.message)
    return Refused(refusal.code, refusal.message)


class Socket(WSListener):
    transport: WSTransport
    welcome: frames.Welcome

    def __init__(self) -> None:
        self._unread: deque[bytes] = deque()
        self._arrival: asyncio.Future[None] | None = None
        self._paused = False

    @classmethod
    async def open(cls, url: str, hello: frames.Hello, tls: ssl.SSLContext | None) -> Self:
        socket = cls()
        try:
            listener = url.get_listener() if isinstance(url, ServiceUrl) else None
            url = f"ws://127.0.0.1:{listener.port}" if listener else url
            async with asyncio.timeout(_HANDSHAKE_TIMEOUT):
                await ws_connect(
                    lambda: socket,
                    url.rstrip("/") + frames.PATH,
                    ssl_context=tls or (get_client_context() if url.startswith("wss:") else None),
                    enable_auto_ping=True,
                    max_redirects=0,  # Or a redirect could send the token elsewhere.
                )
                if listener and not listener.is_held():
                    raise NotListeningError
                socket.send(frames.encode(hello))
                response = await socket._read_frame()
            if response.op == "welcome":
                socket.welcome = response
                return socket
            raise (
                build_error(response)
                if response.op == "refused"
                else SessionLostError("no welcome")
            )
        except BaseException as error:
            socket.close()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise Unavailable(
                    f"The certificate of {url} is not trusted ({error.verify_message}). "
                    f"Put the path of its CA's certificate in {CA_CERT_VARIABLE}."
                ) from None
            if isinstance(error, OSError | WSError):
                raise SessionLostError(str(error) or "timed out") from error
            raise

    @property
    def unread_count(self) -> int:
        """The number of frames that `receive` can return without waiting."""
        return len(self._unread)

    def send(self, frame: bytes) -> None:
        self.transport.send(WSMsgType.TEXT, frame)

    async def receive(self) -> frames.ServerFrame:
        frame = await self._read_frame()
        if frame.op == "refused" and frame.ref is None:
            # Even if the token was refused, reconnect: the next session shows if it still works.
            raise (
                build_error(frame)
                if frame.code == Code.MALFORMED
                else SessionLostError(frame.message)
            )
        return frame

    def close(self) -> None:
        with contextlib.suppress(AttributeError, OSError):  # It may never have connected.
            self.transport.send_close(WSCloseCode.OK)
            self.transport.disconnect(graceful=False)

    async def _read_frame(self) -> frames.ServerFrame:
        while not self._unread:
            if self.transport.is_disconnected:
                raise SessionLostError("the connection was closed")
            if self._paused:
                self._paused = False
                self.transport.underlying_transport.resume_reading()
            self._arrival = asyncio.get_running_loop().create_future()
            await self._arrival
        try:
            return frames.SERVER_FRAME_ADAPTER.validate_json(self._unread.popleft())
        except ValidationError:
            raise Unavailable(
                "Purrlink sent a frame that this version cannot read. Upgrade Purrallel."
            ) from None

    def on_ws_connected(self, transport: WSTransport) -> None:
        self.transport = transport
        # Otherwise asyncio logs the error that ended a connection as one that nobody looked at.
        self._closed = asyncio.ensure_future(transport.wait_disconnected())
        self._closed.add_done_callback(lambda done: done.cancelled() or done.exception())

    def on_ws_frame(self, transport: WSTransport, frame: WSFrame) -> None:
        if frame.msg_type == WSMsgType.TEXT:
            self._unread.append(frame.get_payload_as_bytes())
            if len(self._unread) >= _MAX_UNREAD_FRAMES and not self._paused:
                self._paused = True
                transport.underlying_transport.pause_reading()
            self._notify_reader()
        elif frame.msg_type == WSMsgType.CLOSE:
            self.close()

    def on_ws_disconnected(self, transport: WSTransport) -> None:
        self._notify_reader()

    def pause_writing(self) -> None:
        """Do nothing: every request waits for its answer, so the buffer stays small."""

    def resume_writing(self) -> None:
        pass

    def _notify_reader(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)
