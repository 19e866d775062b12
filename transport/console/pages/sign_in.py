"""Signing in by a one-time link, and signing out."""

import contextlib
import re

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from purrallel.domain.store.accounts import sessions
from purrallel.models.errors import Refused
from purrallel.transport.console.rendering import ROOT
from purrallel.transport.console.session import (
    get_cookie_name,
    get_session_suffix,
    read_session_secret,
)

router = APIRouter()


@router.get("/enter")
async def sign_in(request: Request, key: str = "", page: str = "") -> Response:
    subpath = page if re.fullmatch(r"[a-z][a-z0-9./-]*", page) and ".." not in page else ""
    response = RedirectResponse(f"{ROOT}/{subpath}", 303)
    async with request.app.state.board.engine.begin() as db:
        try:
            secret = await sessions.open_link(db, key, get_session_suffix(request))
        except Refused:
            # A browser that is signed in needs no link, and goes on as the account that it has.
            with contextlib.suppress(Refused):
                await sessions.get_token(db, read_session_secret(request))
                return response
            raise
    response.set_cookie(
        get_cookie_name(request),
        secret,
        max_age=int(sessions.SESSION_TTL.total_seconds()),
        path=ROOT,
        httponly=True,
        samesite="lax",  # So that a link in a notification, or in the Temporal UI, opens its page.
        secure=request.url.scheme == "https" or _is_proxied_with_tls(request),
    )
    return response


@router.post("/leave")
async def sign_out(request: Request) -> Response:
    async with request.app.state.board.engine.begin() as db:
        await sessions.end(db, read_session_secret(request))
    response = RedirectResponse(f"{ROOT}/", 303)
    response.delete_cookie(get_cookie_name(request), path=ROOT)
    return response


def _is_proxied_with_tls(request: Request) -> bool:
    return bool(request.app.state.console_url == f"https://{request.url.netloc}")
