"""A client's WebSocket: it validates frames, controls flow both ways, and enforces a close."""

import asyncio
from collections.abc import Callable

from picows import WSCloseCode, WSFrame, WSListener, WSMsgType, WSTransport
from pydantic import ValidationError

from purrallel.client.link.frames import (
    CLIENT_FRAME_ADAPTER,
    MAX_FRAME_BYTES,
    ClientFrame,
    Refusal,
    encode,
)
from purrallel.models.errors import Code
from purrallel.support.text import format_first_error
from purrallel.support.units import format_size

CLOSE_TIMEOUT = 2
"""The seconds that a client has to answer a close."""
_MAX_PENDING_FRAMES = 64
_CLOSE_CODES: dict[str, WSCloseCode] = {
    Code.MALFORMED: WSCloseCode.PROTOCOL_ERROR,
    Code.UNAVAILABLE: WSCloseCode.TRY_AGAIN_LATER,
}
_TEXT = WSMsgType.TEXT


class Wire(WSListener):
    def __init__(
        self, on_connect: Callable[[Wire], None], on_disconnect: Callable[[Wire], None]
    ) -> None:
        self.closed = False
        self.paused = False
        """Whether sending is paused because the client is not reading."""
        self.on_close: Callable[[], None] = lambda: None
        self.on_flow: Callable[[], None] = lambda: None
        self._on_connect, self._on_disconnect = on_connect, on_disconnect
        self._frames: asyncio.Queue[ClientFrame] = asyncio.Queue()
        self._fragments: bytearray | None = None
        self._reading = True
        self._deadline: asyncio.TimerHandle | None = None

    async def receive(self) -> ClientFrame:
        frame = await self._frames.get()
        self._update_flow_control()
        return frame

    def send(self, frame: bytes) -> None:
        self._transport.send(_TEXT, frame)

    def close(self, code: str, message: str) -> None:
        """Tell the client why, and close. Nothing is sent or received after this call."""
        if not self.closed:
            self.send(encode(Refusal(code=code, message=message)))
            self._transport.send_close(_CLOSE_CODES.get(code, WSCloseCode.POLICY_VIOLATION), code)
            self._end()

    def sweep(self) -> None:
        """End a connection that picows closed for a protocol error, and might never flush."""
        if self._transport.is_close_frame_sent:
            self._end()

    def abort(self) -> None:
        self._transport.disconnect(graceful=False)

    def on_ws_connected(self, transport: WSTransport) -> None:
        self._transport = transport
        transport.underlying_transport.set_write_buffer_limits(MAX_FRAME_BYTES)
        self._on_connect(self)

    def on_ws_frame(self, transport: WSTransport, frame: WSFrame) -> None:
        kind = frame.msg_type
        if kind == WSMsgType.CLOSE:
            transport.send_close(WSCloseCode.OK)
            transport.disconnect()
            self._end()
        elif transport.is_close_frame_sent or kind == WSMsgType.PONG:
            return
        elif frame.rsv1 or frame.rsv2 or frame.rsv3:
            self.close(Code.MALFORMED, "Reserved bits are set, but no extension was agreed.")
        elif kind != (_TEXT if self._fragments is None else WSMsgType.CONTINUATION):
            self.close(Code.MALFORMED, "Send each frame as one text message.")
        elif frame.fin and self._fragments is None:
            self._enqueue_frame(frame.get_payload_as_bytes())
        else:
            self._append_fragment(frame)

    def on_ws_disconnected(self, transport: WSTransport) -> None:
        self._end()
        if self._deadline:
            self._deadline.cancel()
        self._on_disconnect(self)

    def pause_writing(self) -> None:
        self.paused = True
        self._update_flow_control()
        self.on_flow()

    def resume_writing(self) -> None:
        self.paused = False
        self._update_flow_control()
        self.on_flow()

    def _append_fragment(self, frame: WSFrame) -> None:
        buffer = self._fragments = self._fragments or bytearray()
        buffer += frame.get_payload_as_memoryview()
        if len(buffer) > MAX_FRAME_BYTES:
            self.close(Code.MALFORMED, f"A frame may be {format_size(MAX_FRAME_BYTES)} at most.")
        elif frame.fin:
            self._fragments = None
            self._enqueue_frame(bytes(buffer))

    def _enqueue_frame(self, text: bytes) -> None:
        try:
            self._frames.put_nowait(CLIENT_FRAME_ADAPTER.validate_json(text))
        except ValidationError as error:
            self.close(Code.MALFORMED, f"That frame is not valid: {format_first_error(error)}.")
        self._update_flow_control()

    def _update_flow_control(self) -> None:
        """Stop reading from a client that leaves answers unread, or has many requests waiting."""
        should_read = not self.paused and self._frames.qsize() < _MAX_PENDING_FRAMES
        if should_read != self._reading and not self.closed:
            self._reading = should_read
            socket = self._transport.underlying_transport
            socket.resume_reading() if should_read else socket.pause_reading()

    def _end(self) -> None:
        if not self.closed:
            self.closed = True
            self._deadline = asyncio.get_running_loop().call_later(CLOSE_TIMEOUT, self.abort)
            self.on_close()
            self.on_close = self.on_flow = lambda: None  # Drop the references to the session.
