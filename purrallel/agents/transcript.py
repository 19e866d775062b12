"""Converts an agent's streamed output into readable lines."""

from collections.abc import Callable

from purrallel.agents.adapters import ADAPTERS
from purrallel.agents.events import Event
from purrallel.support.units import MIB

_MAX_LINE_BYTES = 16 * MIB
_TAIL_BYTES, _MAX_MESSAGE_BYTES = 6000, 64_000


class Transcript:
    def __init__(
        self, kind: str | None, write: Callable[[bytes], None], on_final: Callable[[], None]
    ) -> None:
        """With no `kind`, the agent is a command, whose output is passed on as it is."""
        self._adapter = ADAPTERS[kind] if kind else None
        self._write, self._on_final = write, on_final
        self._line, self._tail = bytearray(), b""
        self._message, self._has_acted_since = bytearray(), False
        self.final: Event | None = None

    @property
    def final_message(self) -> str:
        """What the agent said after its last tool call. For a command, the end of its output."""
        return self._message.decode(errors="replace").strip()

    @property
    def tail(self) -> str:
        return self._tail.decode(errors="replace")

    def write(self, data: bytes) -> None:
        """Take more output. Empty `data` marks the end, and flushes the last line."""
        if self._adapter is None:
            self._emit(data)
            self._message = (self._message + data)[-_MAX_MESSAGE_BYTES:]
            return
        self._line += data
        if b"\n" in data or not data or len(self._line) > _MAX_LINE_BYTES:
            *lines, self._line = (self._line + (b"" if b"\n" in data else b"\n")).split(b"\n")
            for line in filter(None, lines):
                self._handle_event(self._adapter.parse_line(line.decode(errors="replace")))

    def _handle_event(self, event: Event) -> None:
        self._emit("".join(f"{line}\n" for line in event.lines).encode(errors="replace"))
        if event.message:
            earlier = bytearray() if self._has_acted_since else self._message
            self._message = (earlier + event.message.encode(errors="replace"))[:_MAX_MESSAGE_BYTES]
        if event.message or event.lines:
            self._has_acted_since = not event.message
        if event.final:
            self.final = event
            self._on_final()

    def _emit(self, data: bytes) -> None:
        self._tail = (self._tail + data)[-_TAIL_BYTES:]
        self._write(data)
