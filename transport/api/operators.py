"""What the board serves for operators: statistics, health, and the console with its links."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, FastAPI, Query, Request
from fastapi.responses import JSONResponse, RedirectResponse

from purrallel.client.stack.console_requests import ForwardedShell
from purrallel.domain.store.accounts import sessions
from purrallel.domain.store.queries import statistics
from purrallel.host.home import TEMPORAL_UI_PATH
from purrallel.models.errors import Unavailable
from purrallel.models.results.stats import Stats
from purrallel.support.text import to_one_line
from purrallel.transport.api.app import Caller, Token
from purrallel.transport.console.app import create_console
from purrallel.transport.console.rendering import ROOT
from purrallel.transport.console.session import USER_ROLES, can_start_goals

Probe = Callable[[], Awaitable[object]]
"""Raises if a part that goals depend on is not working."""

router = APIRouter()


def install(
    app: FastAPI,
    probes: Mapping[str, Probe],
    console_url: str | None = None,
    temporal_ui: str | None = None,
    temporal_ui_socket: Path | None = None,
) -> None:
    """`console_url` is where people reach this service, if that is not on loopback.

    The console serves the Temporal UI from `temporal_ui_socket`, or else links to `temporal_ui`.
    """
    app.state.probes, app.state.console_url = probes, (console_url or "").rstrip("/")
    app.state.temporal_ui = TEMPORAL_UI_PATH if temporal_ui_socket else temporal_ui
    app.state.temporal_ui_socket = temporal_ui_socket
    app.include_router(router)
    app.mount(ROOT, create_console(app.state))


@router.get("/v1/stats")
async def get_stats(
    caller: Caller, days: Annotated[int | None, Query(ge=1, le=36_500)] = None
) -> Stats:
    return await statistics.get_stats(caller, days)


@router.post("/v1/console/links")
async def make_link(
    request: Request,
    caller: Caller,
    token: Token,
    page: Annotated[str, Query(max_length=200)] = "",
    shell: ForwardedShell | None = None,
) -> str:
    caller.identity.require_any_role(USER_ROLES, "Opening the console")
    if shell and can_start_goals(caller):
        request.app.state.shells.save(token, shell)
    async with caller.board.engine.begin() as db:
        query = {"key": await sessions.create_link(db, token)} | ({"page": page} if page else {})
    return f"{request.app.state.console_url}{ROOT}/enter?{urlencode(query)}"


@router.get("/", include_in_schema=False)
async def redirect_to_console() -> RedirectResponse:
    return RedirectResponse(f"{ROOT}/")


@router.get("/health/live", status_code=204)
async def check_liveness() -> None:
    """Succeed as long as the process is running."""


@router.get("/health/ready")
async def check_readiness(request: Request) -> JSONResponse:
    """Succeed if a new goal would be worked on. If not, answer 503 and name the failing part."""
    probes: Mapping[str, Probe] = request.app.state.probes
    results = dict(
        zip(probes, await asyncio.gather(*map(_run_probe, probes.values())), strict=True)
    )
    return JSONResponse(results, 200 if set(results.values()) <= {"ok"} else 503)


async def _run_probe(probe: Probe) -> str:
    """Run a probe. The route needs no token, so an unexpected error's text is withheld."""
    try:
        await asyncio.wait_for(probe(), 3)
    except Unavailable as error:
        return to_one_line(str(error), 200)
    except Exception:
        return "does not answer"
    return "ok"
