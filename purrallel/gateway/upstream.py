"""One attempt's provider client: handles errors, and waits for rate limits to reset."""

import asyncio
import json
import re
import time
from collections.abc import Callable, Mapping

import httpx2

from purrallel.credentials.cloud_auth import CloudAuthError
from purrallel.gateway.exchange import Exchange, GatewayError
from purrallel.gateway.incidents import Halt, Incidents
from purrallel.gateway.provider_errors import ErrorKind, ProviderError
from purrallel.gateway.rate_limits import RateLimits, parse_retry_delay
from purrallel.gateway.sender import Sender
from purrallel.models.states import BlockingErrorKind
from purrallel.support.backoff import Backoff
from purrallel.support.redaction import redact
from purrallel.support.units import format_duration

_MAX_PAUSE_SECONDS = 12 * 3600
_MAX_CONSECUTIVE_PAUSES = 20
_HANDOFF_THRESHOLD = 300
_MAX_PREFIX_BYTES = 1 << 16
_COUNT_TIMEOUT = 20
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_RESPONSE_HEADERS = re.compile(
    r"content-type|.*request-id|retry-after.*|x-should-retry|.*ratelimit.*|x-codex-.*"
)


class RateLimited(Exception):
    """The provider is now paused, and the request is to be sent again."""


class Upstream:
    def __init__(
        self, sender: Sender, rate_limits: RateLimits, incidents: Incidents, *, waits: bool = True
    ) -> None:
        """Without `waits`, a rate limit is passed on like any other error."""
        self._max_pauses = _MAX_CONSECUTIVE_PAUSES if waits else 0
        self.sender, self._rate_limits, self._incidents = sender, rate_limits, incidents
        self.rate_limited = False
        """Whether a rate limit has kept the agent from its latest answer."""
        self._waits, self._waits_end = 0.0, 0.0
        self._backoff = Backoff(2, 60)

    @property
    def paused_seconds(self) -> float:
        """The seconds that this attempt has lost to rate limits so far."""
        return self._waits - max(self._waits_end - time.time(), 0)

    @property
    def is_paused(self) -> bool:
        return self._rate_limits.get_remaining_seconds(self.sender.url) > 0

    async def wait_for_reset(self, is_disconnected: Callable[[], bool]) -> None:
        """Wait until the endpoint's rate limit has reset, or raise `Refusal`."""
        if not self.is_paused:
            return
        self._incidents.log(self._join_pause())
        while remaining := self._rate_limits.get_remaining_seconds(self.sender.url):
            self._join_pause()  # Another attempt may have made it longer.
            await asyncio.sleep(min(remaining, 1))
            if is_disconnected():
                raise GatewayError(429, "The provider is rate limited.")

    async def send(self, exchange: Exchange, path: str, body: bytes) -> httpx2.Response | None:
        """Return a successful reply, still unread; or pass an error on, and return None.

        Nothing was spent if this returns None, or raises `RateLimited` or `Refusal`.
        """
        try:
            reply = await self.sender.send(exchange, path, body)
        except _NEVER_SENT as error:
            raise self.record_failure("cannot be reached", error) from None
        except CloudAuthError as error:
            raise self._stop_attempt(f"{self.sender.provider} cannot be used: {error}.") from None
        if reply.is_success:
            self._incidents.provider_error, self.rate_limited = None, False
            return reply

        message = redact((await _read_prefix(reply)).decode(errors="replace"), self.sender.secrets)
        self.handle_error(ProviderError(reply.status_code, message), reply.headers)
        if self.rate_limited:
            raise RateLimited
        await exchange.send_response(
            reply.status_code, filter_response_headers(reply), message.encode()
        )
        return None

    async def query(self, exchange: Exchange, path: str, body: bytes) -> object:
        """Ask a question of the gateway's own. Return its answer, or None after any error."""
        try:
            async with asyncio.timeout(_COUNT_TIMEOUT):
                reply = await self.sender.send(exchange, path, body, query=False)
                answer = await _read_prefix(reply)
            return json.loads(answer) if reply.is_success else None
        except httpx2.HTTPError, TimeoutError, ValueError, RecursionError:
            return None

    def handle_error(self, error: ProviderError, headers: Mapping[str, str]) -> None:
        """Pause for a rate limit, record a transient error, or raise `GatewayError` for a permanent
        one."""
        provider, message = self.sender.provider, redact(error.message, self.sender.secrets)
        if cause := error.cause:
            hint = cause.hint.format(key=self.sender.variable)
            raise self._stop_attempt(
                f"{provider} {cause.description} ({error.status}: {message}). {hint}"
            )

        is_transient = error.kind is ErrorKind.TRANSIENT
        self._incidents.provider_error = (
            f"{provider} answered {error.status}: {message}" if is_transient else None
        )
        self.rate_limited = error.status == 429 and self._backoff.failures < self._max_pauses
        if self.rate_limited:
            backoff, requested = (
                self._backoff.compute_delay(),
                parse_retry_delay(headers, error.body),
            )
            wait = backoff if requested is None else max(requested, 0.25)
            if wait > _MAX_PAUSE_SECONDS:
                raise self._reject_long_wait(wait)
            self._rate_limits.begin(self.sender.url, wait)
            self._join_pause()

    def record_success(self) -> None:
        """Note that a model's reply has ended with no error in it."""
        self._backoff.failures = 0

    def record_failure(self, description: str, error: Exception) -> GatewayError:
        reason = str(error) or repr(error)
        self._incidents.provider_error = (
            f"{self.sender.provider} ({self.sender.host}) {description}: {reason}"
        )
        self._incidents.log(self._incidents.provider_error)
        return GatewayError(502, self._incidents.provider_error)

    def _join_pause(self) -> str:
        """Count the rest of the endpoint's pause as this attempt's wait, and describe it."""
        remaining, now = self._rate_limits.get_remaining_seconds(self.sender.url), time.time()
        message = (
            f"{self.sender.provider} is rate limited, for another {format_duration(remaining)}"
        )
        if self._incidents.has_fallback and remaining > _HANDOFF_THRESHOLD:
            raise self._stop_attempt(message)
        if self.paused_seconds + remaining > _MAX_PAUSE_SECONDS:
            raise self._reject_long_wait(remaining)
        self._waits += max(now + remaining - max(self._waits_end, now), 0)
        self._waits_end = max(self._waits_end, now + remaining)
        self._incidents.provider_error, self.rate_limited = message, True
        return message

    def _reject_long_wait(self, wait: float) -> GatewayError:
        return self._stop_attempt(
            f"{self.sender.provider} is rate limited for another {format_duration(wait)}, "
            f"and an attempt "
            f"waits for {format_duration(_MAX_PAUSE_SECONDS)} at most. "
            f"Carry on later with `purrallel revise`."
        )

    def _stop_attempt(self, reason: str) -> GatewayError:
        return self._incidents.stop_attempt(
            Halt(reason, blocking_error=BlockingErrorKind.ENVIRONMENT)
        )


def filter_response_headers(reply: httpx2.Response) -> list[tuple[str, str]]:
    return [
        (name, value) for name, value in reply.headers.items() if _RESPONSE_HEADERS.fullmatch(name)
    ]


async def _read_prefix(reply: httpx2.Response) -> bytes:
    body = b""
    try:
        async for chunk in reply.aiter_bytes():
            if len(body := body + chunk) > _MAX_PREFIX_BYTES:
                break
    except httpx2.HTTPError:
        pass  # The status is what matters.
    finally:
        await reply.aclose()
    return body[:_MAX_PREFIX_BYTES]
