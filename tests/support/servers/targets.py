"""Services on loopback to investigate, and the authorisations that allow it."""

import asyncio
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from purrallel.models.results.authorisations import Authorisation


def make_authorisation(url, **overrides):
    defaults = {
        "name": "staging",
        "authorised_by": "The test, which started the service",
        "targets": [{"url": url, "methods": "GET", "paths": ["/invoices", "/version"]}],
        "requests_per_minute": 6000,
        "ends": datetime.now(UTC) + timedelta(minutes=10),
    }
    return Authorisation(**defaults | overrides)


def make_investigation_fields(url, **overrides):
    """Return the fields of an investigation goal, for `samples.make_spec`."""
    fields = {"authorisation": "staging", "target": url, "revision_at": "/version"}
    return {"checks": (), "investigation": fields | {"confirmed_by": {"status": 200}} | overrides}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        self.server.asked.append(self.requestline.removesuffix(" HTTP/1.1"))
        self.server.last = self.headers, body
        if self.path == "/invoices/slow":
            self.server.holding.set()
            self.rfile.read(1)  # Until the client hangs up.
            self.server.hung_up.set()
            return
        location = self.path.partition("?to=")[2]
        self.send_response(302 if location else 204 if self.path.endswith("/none") else 200)
        self.send_header("Location", location)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"hello" if self.command != "HEAD" and "none" not in self.path else b"")

    do_HEAD = do_POST = do_DELETE = do_GET

    def log_message(self, *_words):
        pass


@contextmanager
def serve_recorder(tls=None):
    """Run a service that accepts any request, and records it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        server.asked, server.holding, server.hung_up = [], threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


async def wait_for_event(event):
    assert await asyncio.to_thread(event.wait, 30)
