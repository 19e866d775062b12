"""HTTP to the board service, with retries. Its replies become models or Purrallel's errors."""

import functools
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, TypeAdapter

from purrallel.client import replicas
from purrallel.host.tls import CA_CERT_VARIABLE
from purrallel.models.errors import BadInput, Code, Refused, Unavailable
from purrallel.support.backoff import Backoff

_get_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


class _RetryableError(Exception):
    """The board is temporarily unavailable, for example while its database is down."""


class ErrorResponse(BaseModel):
    code: str
    message: str


class Connection:
    def __init__(self, url: str, token: str, retry_timeout: float) -> None:
        self.url = url
        self._retry_timeout = retry_timeout
        self._http = replicas.create_client(
            url, headers={"Authorization": f"Bearer {token}"}, timeout=httpx2.Timeout(60, connect=5)
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def get[T](self, model: type[T], route: str, **params: str | float | None) -> T:
        """GET a route, and parse its reply. Parameters that are None are left out."""
        query = {name: value for name, value in params.items() if value is not None}
        return self.parse(model, await self.send("GET", route, params=query))

    async def find[T](self, model: type[T], route: str) -> T | None:
        """Like `get`, but return None for `Code.NOT_FOUND`."""
        try:
            return await self.get(model, route)
        except Refused as refusal:
            if refusal.code == Code.NOT_FOUND:
                return None
            raise

    async def call[T](self, model: type[T], method: str, route: str, **request: Any) -> T:
        return self.parse(model, await self.send(method, route, **request))

    def parse[T](self, model: type[T], response: httpx2.Response) -> T:
        """Every reply is parsed here, so that one of the wrong shape is always `Unavailable`."""
        try:
            return parse_response(model, response)
        except ValueError, RecursionError:
            raise self.build_protocol_error(f"status {response.status_code}") from None

    def build_protocol_error(self, detail: str) -> Unavailable:
        return Unavailable(
            f"The reply from {self.url} is not what Furrboard sends ({detail}). "
            "Check the address, any proxy in front of it, and that the versions match."
        )

    async def send(self, method: str, route: str, **request: Any) -> httpx2.Response:
        async def send_once() -> httpx2.Response:
            async with self.open(method, route, **request) as response:
                await response.aread()
                return response

        return await self.retry_request(send_once)

    @asynccontextmanager
    async def open(self, method: str, route: str, **request: Any) -> AsyncIterator[httpx2.Response]:
        """Send a request once, with no retry, and yield the reply with its body unread."""
        async with self._http.stream(method, route, **request) as response:
            if not response.is_success:
                await response.aread()
                raise self._build_error(response)
            yield response

    async def retry_request[T](self, send_once: Callable[[], Awaitable[T]]) -> T:
        """Retry `send_once` until the retry timeout. All of the board's routes are idempotent."""
        backoff = Backoff(0.05, 1, self._retry_timeout)
        while True:
            try:
                return await send_once()
            except (httpx2.RequestError, _RetryableError) as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise Unavailable(
                        f"The certificate of {self.url} is not trusted ({error}). "
                        f"Put the path of its CA's certificate in {CA_CERT_VARIABLE}."
                    ) from None
                if not await backoff.wait():
                    reason = str(error) or "timed out"
                    raise Unavailable(
                        f"Furrboard does not answer at {self.url} ({reason}). "
                        "Run `purrallel up`, and then `purrallel doctor` if that does not help."
                    ) from error

    def _build_error(self, response: httpx2.Response) -> Exception:
        is_transient = response.status_code in (502, 503, 504)
        try:
            failure = self.parse(ErrorResponse, response)
        except Unavailable as parse_error:
            return (
                _RetryableError(f"status {response.status_code}") if is_transient else parse_error
            )
        if not response.is_client_error:
            return (
                _RetryableError(failure.message) if is_transient else Unavailable(failure.message)
            )
        if failure.code == Code.BAD_INPUT:
            return BadInput(failure.message)
        return Refused(failure.code, failure.message)


def parse_response[T](model: type[T], response: httpx2.Response) -> T:
    value: T = _get_adapter(model).validate_python(response.json() if response.content else None)
    return value


def quote_segment(name: str) -> str:
    """Quote an id that a user typed, so that it stays one segment of a URL's path."""
    return quote(re.sub(r"/|^\.*$", "_", name[:200]), safe="", errors="replace")
