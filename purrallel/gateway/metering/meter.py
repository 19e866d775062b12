"""Reading a reply's usage, and any error in it, from its bytes as they pass."""

import json
from collections import deque
from dataclasses import dataclass

from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot

from purrallel.gateway.provider_errors import ProviderError
from purrallel.gateway.wires.wire import Json, Wire, get_price_options
from purrallel.support.units import MIB

_MAX_BUFFER_BYTES = 64 * MIB
_OTHER_FIELDS = (b"event:", b"id:", b"retry:", b":")
# The fields in which the four formats stream what the model writes.
_OUTPUT_FIELDS = {"delta", "text", "thinking", "partial_json", "content", "reasoning", "arguments"}
_CONTAINER_FIELDS = {"delta", "choices", "tool_calls", "function", "candidates", "content", "parts"}


@dataclass(frozen=True)
class ReportedUsage:
    parts: list[tuple[str | None, Usage]]
    """Each usage with its model, which is None for the requested one."""
    unmetered: dict[str, float]
    """The usage fields that `parts` does not account for, each with its total."""


class Meter:
    """It never raises, whatever the provider sends."""

    def __init__(self, wire: Wire, *, streamed: bool) -> None:
        self._wire, self._streamed = wire, streamed
        self._pending = bytearray()
        self._unframed = bytearray()  # Gemini ends a stream that fails with a bare JSON error.
        self._first: list[Json] = []
        self._last: deque[Json] = deque(maxlen=8)
        self._overflowed = False
        self.error: ProviderError | None = None
        self.output_bytes = 0
        """The bytes of output that were streamed. No token is shorter than a byte."""

    def consume(self, data: bytes) -> None:
        self._overflowed |= len(self._pending) > _MAX_BUFFER_BYTES
        if self._overflowed:
            return
        self._pending += data
        if self._streamed and b"\n" in data:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                self._read_line(line)

    def end(self) -> None:
        if self._streamed:
            self._read_line(self._pending)
        self._read(self._unframed if self._streamed else self._pending)

    def get_usage(self) -> ReportedUsage | None:
        """Return the reply's total usage, or None if it was cut short, malformed or gave none."""
        return self._extract(final=True)

    def get_partial_usage(self) -> ReportedUsage | None:
        """Return what a reply had reported by the time that it failed."""
        return self._extract(final=False)

    @property
    def options(self) -> dict[str, str]:
        """How the provider says that it served the request, where that bears on the price."""
        options: dict[str, str] = {}
        for event in (*self._first, *self._last):
            reply = event.get("message") or event.get("response") or event
            if isinstance(reply, dict):
                for fields in (reply, reply.get("usage"), reply.get("usageMetadata")):
                    options |= get_price_options(fields)
        return options

    def _extract(self, *, final: bool) -> ReportedUsage | None:
        wire, events = self._wire, [*self._first, *self._last]
        vendor = next(
            provider for provider in get_snapshot().providers if provider.id == wire.vendor
        )
        try:
            counted = wire.find_usage(events) if not final or wire.is_finished(events) else None
            if not counted:
                return None
            parts = []
            for part in wire.split_usage(counted):
                usage = vendor.extract_usage(part.document, api_flavor=wire.flavor)[1]
                if part.web_search_count:
                    usage += Usage(web_searches=part.web_search_count)
                parts.append((part.model and str(part.model), usage))
            return ReportedUsage(parts, wire.find_unmetered(counted))
        except ValueError, TypeError, AttributeError, LookupError, RecursionError:
            return None

    def _read_line(self, line: bytearray) -> None:
        if line.startswith(b"data:"):
            self._read(line.removeprefix(b"data:"))
        elif not line.startswith(_OTHER_FIELDS) and len(self._unframed) < MIB:
            self._unframed += line

    def _read(self, text: bytearray) -> None:
        try:
            parsed = json.loads(text)
            events = [
                e for e in (parsed if isinstance(parsed, list) else [parsed]) if type(e) is dict
            ]
            for event in events:
                self.error = self.error or ProviderError.from_event(event)
                self.output_bytes += (
                    0 if str(event.get("type")).endswith(".done") else _count_output_bytes(event)
                )
        except ValueError, RecursionError:
            return
        for event in events if b"usage" in text or b"finish" in text else ():
            (self._last if self._first else self._first).append(event)


def _count_output_bytes(value: object) -> int:
    if isinstance(value, list):
        return sum(map(_count_output_bytes, value))
    if not isinstance(value, dict):
        return 0
    texts = (
        text for name, text in value.items() if name in _OUTPUT_FIELDS and isinstance(text, str)
    )
    inner = sum(_count_output_bytes(value[name]) for name in _CONTAINER_FIELDS & value.keys())
    call = len(json.dumps(value["functionCall"])) if "functionCall" in value else 0
    return sum(len(text.encode(errors="replace")) for text in texts) + inner + call
