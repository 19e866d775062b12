"""A reverse proxy for the embedded Temporal's UI, which has no authentication of its own."""

import base64
import contextlib
import hashlib
import re
import secrets
from urllib.parse import quote

import httpx2
from fastapi import APIRouter, Request, Response

from purrallel.host.home import TEMPORAL_UI_PATH
from purrallel.models.errors import Code, Refused, Unavailable
from purrallel.models.states import Role
from purrallel.transport.console.rendering import ROOT
from purrallel.transport.console.session import SignedIn

router = APIRouter(include_in_schema=False)

_PREFIX = TEMPORAL_UI_PATH.removeprefix(ROOT)
_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
# An allow-list, so that the console's session cookie never reaches the UI's server.
_REQUEST_HEADERS = ("accept", "content-type", "caller-type")
_TIMEOUT_SECONDS = 90  # The UI long-polls workflow histories.
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; script-src 'self' {script_hashes}; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; font-src 'self' data:; form-action 'self'; base-uri 'none'; "
    "object-src 'none'; frame-ancestors 'none'"
)
# The UI shows workflow metadata in a frame, whose Markdown comes from the query string.
_MARKDOWN_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; base-uri 'none'; "
    "frame-ancestors 'self'"
)


@router.api_route(_PREFIX, methods=_METHODS)
@router.api_route(f"{_PREFIX}/{{path:path}}", methods=_METHODS)
async def forward_request(request: Request, session: SignedIn) -> Response:
    """Forward an owner's request. `Guard` has checked `Host`, and `Origin` for unsafe methods."""
    if request.app.state.temporal_ui_socket is None:
        raise Refused(Code.NOT_FOUND, "Only an embedded stack serves the Temporal UI here.")
    # Temporal holds the workflows of every project, so the owner of one project is refused.
    session.read.identity.authorise(None, [Role.OWNER], "Opening the Temporal UI")

    path: str = request.path_params.get("path", "")
    if {".", ".."} & set(path.split("/")):
        raise Refused(Code.NOT_FOUND, "The Temporal UI has no page at this address.")
    is_markdown = path == "render"
    if is_markdown or path.startswith("api/"):
        _require_same_origin(request)

    upstream = await _send_upstream(request, is_markdown)
    policy = _MARKDOWN_POLICY
    if not is_markdown:
        hashes = "" if path.startswith(("api/", "_app/")) else _hash_inline_scripts(upstream)
        policy = _CONTENT_SECURITY_POLICY.format(script_hashes=hashes)
    headers = {"Content-Security-Policy": policy}
    if path.startswith("_app/immutable/") and upstream.is_success:
        headers["Cache-Control"] = "private, max-age=86400, immutable"
    return Response(
        upstream.content, upstream.status_code, headers, upstream.headers.get("content-type")
    )


def _require_same_origin(request: Request) -> None:
    """Refuse a request that another origin started, including one on another loopback port."""
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise Refused(Code.FORBIDDEN, "Ignored: this request was not sent from the Temporal UI.")


async def _send_upstream(request: Request, is_markdown: bool) -> httpx2.Response:
    headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
    # The UI's server compares these two. Its own cookie would be shared by all ports of the host.
    csrf_token = secrets.token_hex(16)
    headers |= {"Cookie": f"_csrf={csrf_token}", "X-CSRF-Token": csrf_token}
    # The server strips its public path from a request, but registers `render` with that path.
    path = (TEMPORAL_UI_PATH.encode() if is_markdown else b"") + request.scope["raw_path"]
    query = request.scope["query_string"]
    target = quote(path + b"?" + query if query else path, safe="%/?&=:@!$'()*+,;")
    upstream_request = httpx2.Request(
        request.method,
        f"http://localhost{target}",
        headers=headers,
        content=await request.body(),
        extensions={"timeout": httpx2.Timeout(_TIMEOUT_SECONDS).as_dict()},
    )
    socket_path = str(request.app.state.temporal_ui_socket)
    with contextlib.suppress(httpx2.TransportError):
        async with httpx2.AsyncHTTPTransport(uds=socket_path, verify=False) as transport:
            response = await transport.handle_async_request(upstream_request)
            await response.aread()
            return response
    raise Unavailable("The Temporal UI does not respond. Reload, or run `purrallel doctor`.")


def _hash_inline_scripts(page: httpx2.Response) -> str:
    """Return the CSP sources for the inline scripts of the UI's static `index.html`."""
    scripts = re.findall(rb"(?s)<script>(.*?)</script>", page.content)
    digests = (base64.b64encode(hashlib.sha256(script).digest()).decode() for script in scripts)
    return " ".join(f"'sha256-{digest}'" for digest in digests)
