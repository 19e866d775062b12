"""The effect ledger: changes outside Purrallel, including those whose outcome is unknown."""

import json

from fastapi import APIRouter, Response

from purrallel.models.ids import EffectId, get_goal_id
from purrallel.transport.console.session import SignedIn

router = APIRouter()

_MAX_GOALS = 30


@router.get("/effects")
async def list_effects(session: SignedIn) -> Response:
    read = session.read
    return await session.render_page(
        "effects.html",
        unsettled=await read.load_views(await read.list_with_effects(_MAX_GOALS, unsettled=True)),
        latest=await read.load_views(await read.list_with_effects(_MAX_GOALS)),
    )


@router.get("/effects/{name}")
async def show_effect(session: SignedIn, name: EffectId) -> Response:
    view = await session.read.get_effect(name)
    proposal = json.dumps(view.proposal.model_dump(mode="json"), indent=2, ensure_ascii=False)
    return await session.render_page(
        "effect.html",
        goal=await session.read.get_goal(get_goal_id(name)),
        effect=view,
        proposal=proposal,
    )
