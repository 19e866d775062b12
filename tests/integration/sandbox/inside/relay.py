"""A minimal fake gateway that serves two tools and forwards to one provider."""

import contextlib
import http.client
import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

TASK = {"objective": "Share the remainder out, señor"}
TOOLS = [
    {
        "name": "read_task",
        "description": "Read the task.",
        "input_schema": {"type": "object", "properties": {}, "additionalProperties": False},
    },
    {
        "name": "give_up",
        "description": "Give up, with a reason.",
        "input_schema": {
            "type": "object",
            "properties": {"reason": {"type": "string"}},
            "required": ["reason"],
            "additionalProperties": False,
        },
    },
]


@contextlib.contextmanager
def serve_relay(provider=None, *, socket=None, canned=()):
    """Serve on a Unix socket, or else on loopback. `canned` replies come before the provider's."""
    if socket:
        server = socketserver.ThreadingUnixStreamServer(str(socket), _Handler)
    else:
        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler)
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
    server.daemon_threads = True
    server.provider, server.canned = provider, list(canned)
    server.calls, server.request_bodies, server.external_requests = [], [], []
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        _, first, rest = [*self.path.split("/", 2), "", ""][:3]
        if self.path == "/tools":
            self._send(200, {"tools": TOOLS})
        elif first == "tools":
            self._call(rest, json.loads(body))
        elif first not in ("anthropic", "openai", "gemini"):
            self.server.external_requests.append(f"{self.command} {self.path}")
            self._send(403, {"error": {"message": "That host is not allowed."}})
        elif self.server.canned:
            self.server.request_bodies.append(json.loads(body))
            self._send(*self.server.canned.pop(0))
        else:
            self._forward(f"/{rest}", body)

    do_GET = do_HEAD = do_CONNECT = do_POST

    def _call(self, name, arguments):
        if name not in [tool["name"] for tool in TOOLS]:
            return self._send(404, {"error": {"message": f"There is no tool named {name}."}})
        self.server.calls.append((name, arguments))
        return self._send(200, TASK if name == "read_task" else {"recorded": True})

    def _forward(self, path, body):
        upstream = http.client.HTTPConnection(*self.server.provider.server_address)
        with contextlib.closing(upstream):
            upstream.request(self.command, path, body, dict(self.headers))
            reply = upstream.getresponse()
            self._send(reply.status, reply.read(), reply.getheader("Content-Type"))

    def _send(self, status, body, content_type="application/json"):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", len(data))
            self.end_headers()
            self.wfile.write(data)
