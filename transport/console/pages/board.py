"""The front page, the list of goals, and the page of one goal."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Response

from purrallel.domain.store.queries.work_items import UNDONE
from purrallel.models.errors import BadInput
from purrallel.models.ids import GoalId
from purrallel.models.states import GoalState
from purrallel.support.text import format_suggestion, to_one_line
from purrallel.transport.console.follow_up_actions import list_follow_up_actions
from purrallel.transport.console.pages.attempt import load_finding
from purrallel.transport.console.session import SignedIn
from purrallel.transport.console.work_items import (
    load_work_item,
    load_work_items,
    load_work_items_by_root,
)

router = APIRouter()

_STATES = (*GoalState, UNDONE)
_COLUMNS = ("running", "delivered", "answered", "failed", "cancelled", UNDONE)
_COLUMN_SIZE, _PAGE_SIZE = 6, 50


@router.get("/")
async def show_board(session: SignedIn) -> Response:
    read = session.read
    census = await read.count_work_items(timedelta(days=1))
    needs_review = await read.load_views(await read.list_needing_review(_PAGE_SIZE))
    columns = {
        state: await read.find(_COLUMN_SIZE, states=[state]) if census.ever[state] else []
        for state in _COLUMNS
    }
    work_items = await load_work_items_by_root(
        session, [root_id for root_ids in columns.values() for root_id in root_ids]
    )
    return await session.render_page(
        "board.html",
        needing=list(zip(needs_review, await load_work_items(session, needs_review), strict=True)),
        census=census,
        columns={
            state: [work_items[root_id] for root_id in root_ids]
            for state, root_ids in columns.items()
        },
    )


@router.get("/goals")
async def list_goals(
    session: SignedIn,
    state: str = "",
    words: Annotated[str, Query(max_length=200)] = "",
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
) -> Response:
    if state and state not in _STATES:
        hint = format_suggestion(state, _STATES) or f" The states are: {', '.join(_STATES)}."
        raise BadInput(f'There is no state "{to_one_line(state, 80)}".{hint}')
    offset, states = (page - 1) * _PAGE_SIZE, [state] if state else []
    root_ids = await session.read.find(_PAGE_SIZE + 1, offset, states, words)
    return await session.render_page(
        "goals.html",
        stories=list((await load_work_items_by_root(session, root_ids[:_PAGE_SIZE])).values()),
        states=_STATES,
        asked={"state": state, "words": words},
        page=page,
        more=len(root_ids) > _PAGE_SIZE,
    )


@router.get("/goals/{name}")
async def show_goal(session: SignedIn, name: GoalId) -> Response:
    view = await session.read.get_goal(name)
    work_item = await load_work_item(session, view)
    return await session.render_page(
        "goal.html",
        goal=view,
        stored=await session.read.load_goal(view.goal),
        story=work_item,
        finding=await load_finding(session, view, view.result),
        offers=list_follow_up_actions(session, work_item, view),
    )


@router.get("/changes")
async def get_revision(session: SignedIn, after: int) -> int:
    """Return the board's revision. An open page polls this, and refreshes when it changes."""
    return await session.read.get_revision(after)
