"""The proxy for an investigation's targets. It reads, checks and admits each request in turn.

There is no tunnel, since that would hide the method and the path. The sandbox speaks plain HTTP,
and the gateway adds TLS. It follows no redirect: a client that does makes a new request.
"""

import asyncio
import contextlib
import functools
import random
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote_plus

import httpx2

from purrallel.gateway.exchange import Exchange, GatewayError
from purrallel.gateway.incidents import Halt, Incidents
from purrallel.models.errors import Unavailable
from purrallel.models.hosts import Address
from purrallel.models.results.authorisations import Authorisation
from purrallel.models.states import BlockingErrorKind
from purrallel.support.background import supervise
from purrallel.support.units import MIB, format_duration, format_size

_MAX_BODY_BYTES, _MAX_PATH_LENGTH = 2 * MIB, 2048
_TIMEOUT, _POLL_INTERVAL = 300, 0.5
_get_ssl_context = functools.cache(ssl.create_default_context)
_HOP_BY_HOP = re.compile(
    r"host|connection|keep-alive|te|trailer|upgrade|expect|proxy-.*|transfer-encoding"
    r"|content-length|accept-encoding"
)
# With these, a framework or a proxy in front of it acts on another method, path or host.
_REROUTING = re.compile(
    r"x-(http-)?method(-override)?|x-(original|rewrite|override|forwarded)-(ur[il]|path|method)"
    r"|x-((forwarded|original)-)?host|x-forwarded-(server|prefix|port)|x-http-host-override"
    r"|forwarded"
)
_METHOD_FIELD = re.compile(r"""(?:^|[?&;"'])\s*[_.]method["']?\s*[=:\r\n]""", re.IGNORECASE)


class AuthorisationEndedError(Exception):
    """The authorisation has ended, or has been revoked."""


@dataclass(frozen=True)
class Request:
    method: str
    address: Address
    target: str
    """The path and the query, exactly as they are sent."""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""

    def __str__(self) -> str:
        return f"{self.method} {self.address}{self.target}"

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


@dataclass(frozen=True)
class Reply:
    status: int
    headers: list[tuple[str, str]]
    body: bytes


@dataclass
class Targets:
    authorisation: Authorisation
    admit: Callable[[Request], Awaitable[bool]]
    """Asks to send a request. Returns False if it is too early for the rate; may raise `Lapsed`."""
    confirm: Callable[[], Awaitable[object]]
    """Raises `Lapsed` unless the authorisation is still in force."""
    incidents: Incidents
    end_reason: str | None = None
    on_reply: Callable[[Request, Reply], None] = lambda _request, _reply: None
    _queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    _in_flight: set[asyncio.Timeout] = field(default_factory=set)

    def find_address(self, host: str, port: int) -> Address | None:
        return next(
            (address for address in self.authorisation.addresses if address.is_at(host, port)), None
        )

    @contextlib.asynccontextmanager
    async def watch_authorisation(self) -> AsyncIterator[None]:
        """Watch the authorisation. If it ends, stop the run and the requests under way."""
        watch = supervise(self._watch(), self._handle_watch_error)
        try:
            yield
        finally:
            watch.cancel()

    async def serve(self, exchange: Exchange, address: Address, target: str) -> None:
        if exchange.method == "CONNECT":
            raise self.reject(
                f"a tunnel to {address}",
                f"it would hide the method and the path; ask for {address.sandbox_url} instead",
            )
        request = Request(exchange.method, address, target, exchange.headers, exchange.body)
        reply = await self.send(request, is_connected=lambda: not exchange.is_disconnected)
        await exchange.begin(reply.status, reply.headers)
        await exchange.write(reply.body)
        await exchange.end()

    async def send(
        self, request: Request, is_connected: Callable[[], bool] = lambda: True
    ) -> Reply:
        url = str(request.address)
        reason = self.authorisation.find_scope_violation(
            request.method, url, request.path
        ) or _detect_rerouting(request)
        if reason:
            raise self.reject(str(request), reason)

        try:
            async with asyncio.timeout(_TIMEOUT) as deadline:
                self._in_flight.add(deadline)
                try:
                    await self._wait_for_admission(request, is_connected)
                    reply = await _fetch(request)
                finally:
                    self._in_flight.discard(deadline)
        except AuthorisationEndedError as ended:
            self._end(str(ended))
        except TimeoutError:
            if self.end_reason is None:
                raise GatewayError(
                    504, f"{url} gave no reply in {format_duration(_TIMEOUT)}."
                ) from None
        except httpx2.HTTPError as error:
            raise GatewayError(502, f"{url} gave no reply: {str(error) or repr(error)}") from None
        if self.end_reason:
            raise self.reject(str(request), self.end_reason.removesuffix("."))

        self.incidents.log(f"{request.method} {url}{request.path}: {reply.status}")
        self.on_reply(request, reply)
        return reply

    def reject(self, description: str, reason: str) -> GatewayError:
        self.incidents.record_refusal(f"{description[:120]}: {reason}")
        return GatewayError(403, f"This is out of scope, and was recorded: {reason}.")

    async def _wait_for_admission(self, request: Request, is_connected: Callable[[], bool]) -> None:
        async with self._queue:
            while not await self.admit(request):
                # At random, so that no one attempt always gets the turn.
                await asyncio.sleep(min(self.authorisation.interval, 2) * random.uniform(0.1, 0.6))
                if not is_connected():
                    raise GatewayError(
                        429, "The client left while its request waited for the rate."
                    )

    async def _watch(self) -> None:
        while self.end_reason is None:
            await asyncio.sleep(_POLL_INTERVAL)
            try:
                await self.confirm()
            except AuthorisationEndedError as ended:
                self._end(str(ended))
            except Unavailable:  # Nothing is admitted meanwhile, and the lease runs out.
                continue

    def _handle_watch_error(self, error: BaseException) -> None:
        self.incidents.report_crash(error)
        self._end("The authorisation can no longer be checked.")

    def _end(self, reason: str) -> None:
        self.end_reason = self.end_reason or reason
        self.incidents.stop_attempt(Halt(reason, blocking_error=BlockingErrorKind.INPUT, grace=0))
        for deadline in self._in_flight:
            if not deadline.expired():
                deadline.reschedule(0)


def _detect_rerouting(request: Request) -> str | None:
    """Say how a server could take a request for another method, path or host, if it could."""
    address, headers = request.address, request.headers
    if len(request.path) > _MAX_PATH_LENGTH or len(request.body) > _MAX_BODY_BYTES:
        return (
            f"a path has at most {_MAX_PATH_LENGTH:,} characters, "
            f"and a body {format_size(_MAX_BODY_BYTES)}"
        )
    named = (address.authority, address.sandbox_url.removeprefix("http://"))
    if headers.get("host", address.authority).lower() not in named:
        return "its Host header names another host"
    if name := next((h for h in headers if _REROUTING.fullmatch(h.replace("_", "-"))), None):
        return f"its header {name} could take it elsewhere"
    fields = (request.target, request.body.decode("latin-1"))
    if any(_METHOD_FIELD.search(unquote_plus(text)) for text in fields):
        return "its field _method could make it another method"
    return None


async def _fetch(request: Request) -> Reply:
    """Send a request with no cookies and no proxy, and follow no redirect."""
    passed = [header for header in request.headers.items() if not _HOP_BY_HOP.fullmatch(header[0])]
    outgoing = httpx2.Request(
        request.method,
        str(request.address),
        headers=[(name.encode(), value.encode("latin-1")) for name, value in passed],
        content=request.body,
        extensions={"target": request.target.encode("latin-1")},
    )
    secure = request.address.scheme == "https"
    async with httpx2.AsyncHTTPTransport(verify=secure and _get_ssl_context()) as transport:
        incoming, body = await transport.handle_async_request(outgoing), bytearray()
        async for chunk in incoming.aiter_raw():
            body += chunk
            if len(body) > _MAX_BODY_BYTES:
                raise GatewayError(
                    502, f"The reply is over the limit of {format_size(_MAX_BODY_BYTES)}."
                )
    if not 200 <= incoming.status_code < 600:
        raise GatewayError(502, f"The reply has the status {incoming.status_code}.")

    headers = [(k.decode().lower(), v.decode("latin-1")) for k, v in incoming.headers.raw]
    forwarded = [header for header in headers if not _HOP_BY_HOP.fullmatch(header[0])]
    length = incoming.headers.get("content-length") if request.method == "HEAD" else len(body)
    forwarded += [] if length is None else [("content-length", str(length))]
    return Reply(incoming.status_code, forwarded, bytes(body))
