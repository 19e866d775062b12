"""Converts every exception to one response format: a status, a stable `code` and a `message`."""

import errno

import structlog
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from purrallel.domain.store.artifacts.blobs import StoreUnavailableError
from purrallel.domain.store.board.link_outbox import UnconfirmedRevocationError
from purrallel.models.errors import BadInput, Code, NotVerified, Refused
from purrallel.support.nesting import LimitExceededError, require_small_json
from purrallel.support.text import to_one_line
from purrallel.support.units import format_size

MAX_BODY_BYTES = 4 * 1024**2
_STREAMED_PREFIX = "/v1/projects/"  # Artifacts, which have a limit of their own.
_STATUS: dict[str, int] = {Code.UNAUTHENTICATED: 401, Code.FORBIDDEN: 403, Code.NOT_FOUND: 404}
# Postgres's classes of transient error: connection, rollback, resources, locks, shutdown.
_TRANSIENT = ("08", "25", "40", "53", "55", "57")

log = structlog.get_logger()


def install(app: FastAPI) -> None:
    app.add_middleware(_ErrorMiddleware)
    for kind in (Refused, BadInput, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _handle_error)


async def _handle_error(_request: Request, error: Exception) -> JSONResponse:
    return to_error_response(error)


def _build_response(status: int, code: str, message: str) -> JSONResponse:
    return JSONResponse({"code": code, "message": message}, status)


def to_error_response(error: Exception) -> JSONResponse:
    state = getattr(getattr(error, "orig", error), "sqlstate", None)
    match error:
        case Refused():
            return _build_response(_STATUS.get(error.code, 409), error.code, str(error))
        case UnconfirmedRevocationError():
            return _build_response(500, Code.UNCONFIRMED, str(error))
        case NotVerified():
            return _build_response(409, Code.NOT_VERIFIED, str(error))
        case BadInput():
            return _build_response(400, Code.BAD_INPUT, str(error))
        case RequestValidationError():
            detail = error.errors()[0]
            location = ".".join(map(str, detail["loc"]))
            return _build_response(
                400, Code.BAD_INPUT, to_one_line(f"{location}: {detail['msg']}", 300)
            )
        case HTTPException():
            return _build_response(error.status_code, Code.BAD_INPUT, error.detail)
        case ClientDisconnect():
            return _build_response(400, Code.BAD_INPUT, "The request was cut short.")
        case UnicodeError():
            return _build_response(400, Code.BAD_INPUT, "The request holds text that is not UTF-8.")
        case DBAPIError() if state and state.startswith("22"):
            return _build_response(
                400, Code.BAD_INPUT, "The request holds a NUL, or a number too large."
            )
        case OSError(errno=errno.ENOSPC):
            return _build_response(
                507, Code.DISK_FULL, "The board's disk is full. Free some space."
            )
        case StoreUnavailableError():
            log.warning("store_away", error=str(error))
            return _build_response(503, Code.UNAVAILABLE, "its artifact store is unavailable")

    is_disconnected = isinstance(error, DBAPIError) and state is None
    if (
        is_disconnected
        or isinstance(error, OSError | PoolTimeout)
        or (state or "").startswith(_TRANSIENT)
    ):
        log.warning("database_away", error=repr(error))
        return _build_response(503, Code.UNAVAILABLE, "its database is unavailable")
    log.error("request_failed", exc_info=error)
    return _build_response(
        500, Code.INTERNAL, "Furrboard failed on this request. Its log has the cause."
    )


def _wrap_with_json_limit(receive: Receive) -> Receive:
    chunks: list[bytes] = []

    async def receive_checked() -> Message:
        message = await receive()
        chunks.append(message.get("body", b""))
        if message["type"] == "http.request" and not message.get("more_body"):
            try:
                require_small_json(b"".join(chunks))
            except (
                LimitExceededError
            ) as error:  # FastAPI lets only an HTTPException through from here.
                raise HTTPException(400, f"The request {error}. Simplify it.") from None
        return message

    return receive_checked


class _ErrorMiddleware:
    """Refuses a large body without reading it, and turns any exception into a response."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            has_body = scope["type"] == "http" and scope["method"] in ("POST", "PUT")
            if has_body and not scope["path"].startswith(_STREAMED_PREFIX):
                length = Request(scope).headers.get("content-length", "")
                if not length.isdigit() or int(length) > MAX_BODY_BYTES:
                    raise BadInput(
                        f"A request must state its length; "
                        f"the limit is {format_size(MAX_BODY_BYTES)}."
                    )
                if scope["path"].startswith("/v1/"):  # The console's forms are not JSON.
                    receive = _wrap_with_json_limit(receive)
            await self._app(scope, receive, send)
        except Exception as error:
            await to_error_response(error)(scope, receive, send)
