"""Shell commands that call a model through the gateway, and a bare HTTP server to answer them."""

import json
import shlex
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.cli import Cli

KEY = "real-key-7f3a9c51"
MODEL = "claude-sonnet-4-5"
# At $3, $0.30 and $15 for a million tokens of input, cached input and output.
REPLY_USD = (1200 * 3 + 300 * 0.3 + 80 * 15) / 1e6


def build_model_call(model=MODEL, **overrides):
    """A shell command that makes one call, prints the reply, and fails if that is an error."""
    body = {"model": model, "max_tokens": 1000, "messages": [{"role": "user", "content": "Hi"}]}
    script = f"""
import os, sys, urllib.error, urllib.request
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
key = {{"x-api-key": os.environ["ANTHROPIC_API_KEY"]}}
request = urllib.request.Request(url, {json.dumps(body | overrides).encode()}, key)
try:
    print(urllib.request.urlopen(request).read())
except urllib.error.HTTPError as error:
    sys.exit(f"{{error.code}} {{error.read()}}")
"""
    return f"python -S -c {shlex.quote(script)}"


def create_cli_with_key(repo, provider, key=KEY, **overrides):
    return Cli(repo.path, ANTHROPIC_API_KEY=key, ANTHROPIC_BASE_URL=provider.url, **overrides)


def build_anthropic_reply(input_tokens, output_tokens):
    usage = {"input_tokens": input_tokens, "output_tokens": output_tokens}
    return json.dumps({"type": "message", "content": [], "usage": usage}).encode()


@contextmanager
def serve_raw_http(handle):
    """Serve arbitrary HTTP responses. `handle` gets the request handler, with `.body` set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.seen.append(self)
            handle(self)

        do_GET = do_POST

        def reply(self, status, body=b"", **headers):
            self.send_response(status)
            for name, value in ({"Content_Type": "application/json"} | headers).items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.seen = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
