"""The console's application. To add a page, write a route in `pages` and a template."""

import asyncio
from collections import defaultdict
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import State
from starlette.exceptions import HTTPException

from purrallel.transport.console import temporal_ui
from purrallel.transport.console.error_pages import render_error_page
from purrallel.transport.console.guard import Guard
from purrallel.transport.console.pages import (
    attempt,
    board,
    decisions,
    effects,
    knowledge,
    reports,
    review,
    sign_in,
    work,
)
from purrallel.transport.console.shells import ForwardedShellStore

PAGES = (sign_in, board, attempt, review, effects, work, decisions, knowledge, reports)


def create_console(state: State) -> FastAPI:
    console = FastAPI(openapi_url=None)
    console.state = state
    state.shells, state.notices = ForwardedShellStore(), {}
    state.turns, state.confirmations = defaultdict(asyncio.Lock), set()
    for page in PAGES:
        console.include_router(page.router)
    console.include_router(temporal_ui.router)
    console.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))

    console.add_middleware(Guard, console_url=state.console_url)
    for kind in (RequestValidationError, HTTPException):
        console.add_exception_handler(kind, _handle)
    return console


async def _handle(_request: Request, error: Exception) -> Response:
    return render_error_page(error)
