"""Metering a reply that Bedrock streams, which has Anthropic's events in AWS's binary frames."""

import base64
import json

from purrallel.credentials.cloud_auth import require_sdk
from purrallel.gateway.metering.meter import Meter
from purrallel.gateway.wires.wire import Wire, encode

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_STATUSES = {"throttlingException": 429, "validationException": 400, "modelTimeoutException": 408}


class BedrockMeter(Meter):
    def __init__(self, wire: Wire) -> None:
        with require_sdk("bedrock"):
            from botocore.eventstream import EventStreamBuffer, ParserError

        super().__init__(wire, streamed=True)
        self._frames = EventStreamBuffer()
        self._parse_errors = (ParserError, ValueError, LookupError, TypeError)

    def consume(self, data: bytes) -> None:
        if self._frames is None:
            return
        try:
            self._frames.add_data(data)
            for frame in self._frames:
                super().consume(b"data:" + _decode_event(frame.headers, frame.payload) + b"\n")
        except self._parse_errors:
            self._frames = None  # The reply then has no total, so its cost is unknown.


def _decode_event(headers: dict[str, str], payload: bytes) -> bytes:
    if headers.get(":message-type") == "event":
        return base64.b64decode(json.loads(payload)["bytes"]).replace(b"\n", b"")
    kind = headers.get(":exception-type") or headers.get(":error-code", "")
    message = f"{kind}: {payload.decode(errors='replace')}"
    return encode({"error": {"code": _STATUSES.get(kind, 500), "message": message}})
