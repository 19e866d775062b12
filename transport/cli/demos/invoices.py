"""An example service with two made-up customers, from which one ownership check is missing."""

import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INVOICES = {
    "/invoices/1": {"customer": "Alder Bakery", "total": 120},
    "/invoices/2": {"customer": "Birch Cycles", "total": 340},
}


class InvoiceServer(ThreadingHTTPServer):
    def __init__(self, revision: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.revision, self.url = revision, f"http://127.0.0.1:{self.server_port}"
        self.keys = {
            str(invoice["customer"]): secrets.token_hex(6) for invoice in INVOICES.values()
        }
        self.requested_paths: list[str] = []

    def get_response(self, path: str, key: str | None) -> tuple[int, object]:
        self.requested_paths.append(path)
        if path == "/version":
            return 200, {"revision": self.revision}
        if key not in self.keys.values():
            return 401, {"error": "Who is calling?"}
        if path not in INVOICES:
            return 404, {"error": "There is no such invoice."}
        return 200, INVOICES[path]  # It should first ask whether the invoice is this caller's.


class _Handler(BaseHTTPRequestHandler):
    server: InvoiceServer

    def do_GET(self) -> None:
        status, body = self.server.get_response(self.path, self.headers["X-Key"])
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_args: object) -> None:
        pass


@contextmanager
def serve_invoices(revision: str) -> Iterator[InvoiceServer]:
    with InvoiceServer(revision) as service:
        threading.Thread(target=service.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield service
        finally:
            service.shutdown()
