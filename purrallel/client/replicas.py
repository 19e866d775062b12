"""The HTTP client for the board: a pool of connections to whichever of its replicas answers."""

import asyncio
import ssl
from typing import Any

import httpx2

from purrallel.client.stack.listeners import NotListeningError, ServiceUrl
from purrallel.host.tls import get_client_context

_PROBE_AFTER_SECONDS = 3  # Seconds. A long poll takes two.
# A request never queues for a connection: a lease renewal must not wait behind long polls.
_POOL_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20)


def create_client(urls: str, **options: object) -> httpx2.AsyncClient:
    """Make a client for the board. `urls` has one address, or several with commas between."""
    replica_urls = [httpx2.URL(url.strip()) for url in urls.split(",") if url.strip()]
    # Loading certificates is slow, and http needs none.
    secure = any(url.scheme == "https" for url in replica_urls)
    ssl_context = get_client_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    transport: httpx2.AsyncBaseTransport
    transport = httpx2.AsyncHTTPTransport(verify=ssl_context, limits=_POOL_LIMITS)
    if isinstance(urls, ServiceUrl):
        transport = _EmbeddedTransport(urls, transport)
    return httpx2.AsyncClient(
        base_url=replica_urls[0],
        transport=_FailoverTransport(replica_urls, transport) if replica_urls[1:] else transport,
        trust_env=False,  # A proxy in the user's shell must not be handed the token.
        **options,  # type: ignore[arg-type]
    )


class _EmbeddedTransport(httpx2.AsyncBaseTransport):
    """Sends to the port that the board has now, and only on connections that lead to the board."""

    def __init__(self, url: ServiceUrl, transport: httpx2.AsyncBaseTransport) -> None:
        self._url, self._transport = url, transport

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        async def check_new_connection(event: str, details: dict[str, Any]) -> None:
            if event == "connection.connect_tcp.complete" and not listener.is_held():
                await details["return_value"].aclose()
                raise NotListeningError

        try:
            listener = self._url.get_listener()
            if request.url.port != listener.port:
                request.url = request.url.copy_with(port=listener.port)
                request.headers["Host"] = request.url.netloc.decode()
            request.extensions["trace"] = check_new_connection
            return await self._transport.handle_async_request(request)
        except NotListeningError as error:
            raise httpx2.ConnectError(str(error)) from None


class _FailoverTransport(httpx2.AsyncBaseTransport):
    """Sends to one replica, and moves on to the next once a request fails. It does not retry."""

    def __init__(self, urls: list[httpx2.URL], transport: httpx2.AsyncBaseTransport) -> None:
        self._urls, self._transport = urls, transport

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = self._urls[0]
        request.url = url.copy_with(raw_path=request.url.raw_path)
        request.headers["Host"] = url.netloc.decode()
        # The task never outlives this call, which raises its error.
        task = asyncio.create_task(self._transport.handle_async_request(request))
        has_responded = False
        try:
            while not (await asyncio.wait([task], timeout=_PROBE_AFTER_SECONDS))[0]:
                await self._check_liveness(url)
            has_responded = task.result().status_code not in (502, 503, 504)
            return task.result()
        finally:
            task.cancel()
            if not has_responded and self._urls[0] == url:
                self._urls.append(self._urls.pop(0))

    async def _check_liveness(self, url: httpx2.URL) -> None:
        """Raise unless the replica answers a health check: a frozen one still accepts sockets."""
        extensions = {"timeout": httpx2.Timeout(2).as_dict()}
        probe = httpx2.Request("GET", url.join("/health/live"), extensions=extensions)
        await (await self._transport.handle_async_request(probe)).aclose()
