"""A node's client of Furrboard. A request made for a session carries that session's token."""

import asyncio
from collections.abc import Sequence
from types import NoneType
from typing import Any

import httpx2

from purrallel.client import replicas
from purrallel.client.connection import ErrorResponse, parse_response
from purrallel.client.link.frames import Execute
from purrallel.commands import COMMANDS
from purrallel.domain.ferpa.audiences import Delivery
from purrallel.domain.ferpa.sessions import SessionGrant
from purrallel.models.errors import Code, Refused
from purrallel.models.views import Receipt
from purrallel.support.text import format_suggestion, to_one_line

_OUTBOX = "/v1/link/outbox"


class Furrboard:
    def __init__(self, url: str, secret: str) -> None:
        self._secret = secret
        self._http = replicas.create_client(url, timeout=httpx2.Timeout(25, connect=5))
        # Separate limits: a command may wait for the outbox, and must not delay a new session.
        self._query_slots, self._command_slots = asyncio.Semaphore(32), asyncio.Semaphore(16)

    async def close(self) -> None:
        await self._http.aclose()

    async def authorise(self, token: str) -> SessionGrant:
        return await self._query(SessionGrant, token, "pass")

    async def deliver(self, token: str, name: str) -> Delivery:
        return await self._query(Delivery, token, "recipient", name=name)

    async def require_oversight(self, token: str, attempt: str) -> None:
        await self._query(NoneType, token, "oversight", name=attempt)

    async def execute(self, token: str, request: Execute) -> Receipt:
        if (name := request.command) not in COMMANDS:
            hint = format_suggestion(name, COMMANDS)
            raise Refused(Code.NOT_FOUND, f"There is no command {to_one_line(name, 80)}.{hint}")
        route, params = f"/v1/commands/{name}", {"operation": request.operation}
        async with self._command_slots:
            return await self._send(
                Receipt, token, "POST", route, params=params, json=request.arguments
            )

    async def notices(self, stored: Sequence[int], skip: Sequence[int]) -> list[dict[str, Any]]:
        """Fetch a page of the outbox unvalidated, so that one bad notice does not spoil it."""
        body = {"stored": stored, "skip": skip}
        return await self._send(list[dict[str, Any]], self._secret, "POST", _OUTBOX, json=body)

    async def _query[T](self, model: type[T], token: str, endpoint: str, **params: str) -> T:
        async with self._query_slots:
            return await self._send(model, token, "GET", f"/v1/link/{endpoint}", params=params)

    async def _send[T](
        self, model: type[T], token: str, method: str, route: str, **request: Any
    ) -> T:
        headers = {"Authorization": f"Bearer {token}"}
        try:
            response = await self._http.request(method, route, headers=headers, **request)
        except httpx2.TransportError:
            raise Refused(Code.UNAVAILABLE, "Furrboard does not answer.") from None
        except ValueError:
            raise Refused(Code.BAD_INPUT, "An argument is NaN or infinite.") from None
        try:
            if response.is_success:
                return parse_response(model, response)
            failure = parse_response(ErrorResponse, response)
        except ValueError, RecursionError:
            raise Refused(
                Code.UNAVAILABLE,
                f"Furrboard's reply cannot be read (status {response.status_code}).",
            ) from None
        raise Refused(failure.code, failure.message)
