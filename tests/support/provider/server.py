"""The provider's HTTP server."""

import contextlib
import itertools
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.provider import anthropic, chat, gemini, responses
from tests.support.provider.script import ErrorReply, TextReply, Usage, get_next_reply

_FORMATS = {
    "/v1/messages": anthropic,
    "/v1/responses": responses,
    "/v1/chat/completions": chat,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
}
_COUNTERS = {
    "/v1/messages/count_tokens": "input_tokens",
    "/v1/responses/input_tokens": "input_tokens",
    ":countTokens": "totalTokens",
}


@dataclass(frozen=True)
class Request:
    number: int
    method: str
    path: str
    """With its query."""
    headers: dict
    """By their names in lower case."""
    body: dict | None


class Provider(ThreadingHTTPServer):
    """Serves as a context manager. `delay` is the seconds before each reply, and `meanwhile` is
    called with each request before the reply. `fault` may return an `ErrorReply` for a model call.
    If `counts` is false, the token-counting routes are disabled."""

    request_queue_size = 128

    def __init__(
        self,
        script=(),
        *,
        usage=None,
        delay=0,
        meanwhile=lambda request: None,
        fault=lambda request: None,
        counts=True,
    ):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.usage, self.delay = list(script), usage or Usage(), delay
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.meanwhile = [], meanwhile
        self.fault, self.counts = fault, counts
        self.billed = []
        """The request and the usage of each whole reply."""
        self.numbers = itertools.count(1)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_POST(self):
        provider, request = self.server, self._read()
        provider.requests.append(request)
        provider.meanwhile(request)
        time.sleep(provider.delay)

        route = request.path.partition("?")[0]
        if provider.counts and (counter := _find_by_suffix(_COUNTERS, route)):
            prompt = request.body.get("generateContentRequest", request.body)
            return self._send(200, {counter: provider.usage.count(prompt)})
        if not (wire := _find_by_suffix(_FORMATS, route)):
            return self._send(404, chat.build_error(404, f"There is nothing at {route}."))
        if not isinstance(body := request.body, dict):
            return self._send(400, wire.build_error(400, "The body is not a JSON object."))

        reply = provider.fault(request) or get_next_reply(
            provider.script, wire.list_tools(body), wire.count_tool_results(body)
        )
        if isinstance(reply, ErrorReply):
            return self._send_error_reply(request, wire, reply)
        provider.billed.append((request, usage := provider.usage.of(body)))
        if not (body.get("stream") or route.endswith(":streamGenerateContent")):
            return self._send(200, wire.build_response(request, reply, usage))
        events = wire.build_events(request, reply, usage)
        if wire is gemini and "alt=sse" not in request.path:
            return self._send(200, events)
        return self._stream(events)

    do_GET = do_HEAD = do_POST

    def _send_error_reply(self, request, wire, refusal):
        error = wire.build_error(refusal.status, refusal.message)
        error["error"] |= refusal.fields
        if refusal.after is None:
            return self._send(refusal.status, error, refusal.headers)
        events = wire.build_events(request, TextReply("OK"), self.server.usage.of(request.body))
        last = responses.build_error_event(error) if wire is responses else error
        if wire is gemini:  # It is not framed as an event.
            last = json.dumps(error, indent=2).encode()
        return self._stream([*events[: refusal.after], last])

    def _read(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding") == "chunked":
            while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
                data += chunk
        try:
            body = json.loads(data)
        except ValueError:
            body = None
        headers = {name.lower(): value for name, value in self.headers.items()}
        return Request(next(self.server.numbers), self.command, self.path, headers, body)

    def _send_headers(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, status, body, headers=None):
        data = json.dumps(body).encode()
        defaults = {"Content-Type": "application/json", "Content-Length": len(data)}
        self._send_headers(status, defaults | (headers or {}))
        if self.command != "HEAD":
            self.wfile.write(data)

    def _stream(self, events):
        self._send_headers(
            200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        )
        for data in [*map(_encode_event, events), b""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))


def _find_by_suffix(table, route):
    return next((value for suffix, value in table.items() if route.endswith(suffix)), None)


def _encode_event(event):
    if isinstance(event, bytes):
        return event
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
