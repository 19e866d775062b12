"""The board's routes for Purrlink: its nodes' addresses, authorising sessions, and the outbox."""

import asyncio
import hmac
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body, Depends, FastAPI, Query, Request

from purrallel.domain.ferpa.audiences import Delivery
from purrallel.domain.ferpa.sessions import Revocation, SessionGrant
from purrallel.domain.furrboard.link_notices import Notice
from purrallel.domain.store.accounts import directory
from purrallel.domain.store.board import link_outbox
from purrallel.domain.store.board.board import Board
from purrallel.models.errors import Code, Refused
from purrallel.support.background import wait_for_event
from purrallel.transport.api.app import Caller, Token

router = APIRouter(prefix="/v1/link")

_BATCH_DELAY_SECONDS = 0.25
"""Seconds that an event may wait, so that several share a page. A revocation never waits."""

Name = Annotated[str, Query(min_length=1, max_length=200)]


@dataclass(frozen=True)
class LinkConfig:
    urls: list[str]
    """The nodes, as clients reach them."""
    secret: str
    """The bearer token with which a node reads the outbox of all engagements."""


def install(app: FastAPI, link_config: LinkConfig) -> None:
    app.state.linking = link_config
    app.include_router(router)


async def _require_link_secret(request: Request, token: Token) -> None:
    if not hmac.compare_digest(token.encode(), request.app.state.linking.secret.encode()):
        raise Refused(
            Code.UNAUTHENTICATED, "That is not the secret that the board has for Purrlink."
        )


@router.get("")
async def list_nodes(_caller: Caller, request: Request) -> list[str]:
    link_config: LinkConfig = request.app.state.linking
    return link_config.urls


@router.get("/pass")
async def get_pass(request: Request, token: Token) -> SessionGrant:
    async with request.app.state.board.engine.connect() as db:
        return await directory.authorise(db, token)


@router.get("/recipient")
async def get_recipient(caller: Caller, name: Name) -> Delivery:
    return await caller.board.read(directory.resolve_recipient, caller.identity, name)


@router.get("/oversight", status_code=204)
async def get_oversight(caller: Caller, name: Name) -> None:
    await caller.board.read(directory.require_oversight, caller.identity, name)


@router.post("/outbox", dependencies=[Depends(_require_link_secret)])
async def poll_notices(
    request: Request,
    stored: Annotated[list[int], Body()],
    skip: Annotated[tuple[int, ...], Body()] = (),
) -> list[Notice]:
    """Delete the `stored` notices, and long-poll for the oldest ones that are not in `skip`."""
    board: Board = request.app.state.board
    change, revoked = board.changes.get_event(), board.changes.revoked
    revoked.clear()
    async with board.connect_autocommit() as db:
        if stored:
            await link_outbox.remove(db, stored)
            board.changes.notify(None)
            change = board.changes.get_event()
        notices = await link_outbox.list_oldest(db, skip)
    if len(notices) == link_outbox.PAGE_SIZE or any(
        isinstance(e.news, Revocation) for e in notices
    ):
        return notices

    # Stop waiting if the node disconnects, since an open request delays the board's shutdown.
    waiters = [asyncio.ensure_future(change.wait()), asyncio.ensure_future(request.receive())]
    try:
        await asyncio.wait(
            waiters, timeout=0 if notices else 2, return_when=asyncio.FIRST_COMPLETED
        )
    finally:
        for waiter in waiters:
            waiter.cancel()
    await wait_for_event(_BATCH_DELAY_SECONDS, revoked)
    return await board.read(link_outbox.list_oldest, skip)
