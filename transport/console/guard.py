"""Middleware that keeps other sites out of the console, and turns each failure into a page."""

import re
from urllib.parse import urlsplit

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from purrallel.models.errors import Code, Refused
from purrallel.transport.console.error_pages import render_error_page
from purrallel.transport.console.rendering import ROOT

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With `no-referrer`, our own forms would have no origin.
    "X-Content-Type-Options": "nosniff",
}
# Any port is allowed, since an SSH tunnel's may differ from the board's.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")


class Guard:
    def __init__(self, app: ASGIApp, console_url: str) -> None:
        self._app, self._url = app, console_url.lower()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)  # The Temporal UI needs a policy of its own.
                # A page names a static file with a hash of its content, but a script does not.
                is_static = scope["path"].startswith(f"{ROOT}/static/") and message["status"] < 400
                cache_policy = "max-age=86400" if scope["query_string"] else "no-cache"
                headers.setdefault("Cache-Control", cache_policy if is_static else "no-store")
            await send(message)

        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            self._check_origin(Request(scope))
            await self._app(scope, receive, send_guarded)
        except Exception as error:
            await render_error_page(error)(scope, receive, send_guarded)

    def _check_origin(self, request: Request) -> None:
        host = request.headers.get("host", "").lower()
        if not (_LOOPBACK.fullmatch(host) or (host and host == urlsplit(self._url).netloc)):
            raise Refused(
                Code.FORBIDDEN,
                "The console does not answer under this name. To reach it through a proxy, "
                "start the stack with PURRALLEL_CONSOLE_URL set.",
            )
        # SameSite is not enough: to a browser, every port of this machine is the same site.
        allowed_origins = {f"{request.url.scheme}://{host}", self._url} - {""}
        if (
            request.method not in ("GET", "HEAD")
            and request.headers.get("origin") not in allowed_origins
        ):
            raise Refused(Code.FORBIDDEN, "Ignored: this form was not sent from the console.")
