"""Purrmind's records, and the form by which a person decides on one."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Query, Response
from fastapi.responses import RedirectResponse

from purrallel.commands import DecideRecord
from purrallel.domain.purrmind.records import get_allowed_states
from purrallel.domain.store.board import knowledge as store
from purrallel.knowledge import MAX_QUERY_LENGTH, History, Pack, Record, RecordState
from purrallel.models.errors import Refused
from purrallel.models.ids import Commit
from purrallel.transport.console.pages.decisions import Operation
from purrallel.transport.console.rendering import ROOT
from purrallel.transport.console.session import ConsoleSession, SignedIn

router = APIRouter()

_MAX_RECORDS = 100


async def _load_history(session: SignedIn, name: str) -> History:
    return await session.read.get_history(name)


ResolvedHistory = Annotated[History, Depends(_load_history)]


@router.get("/knowledge")
async def list_records(
    session: SignedIn,
    words: Annotated[str, Query(max_length=MAX_QUERY_LENGTH)] = "",
    retired: bool = False,
) -> Response:
    records = await session.read.search_knowledge(words, retired=retired, limit=_MAX_RECORDS)
    return await session.render_page(
        "knowledge.html",
        records=records,
        stale=await _find_stale_records(session, records),
        words=words,
        retired=retired,
        full=len(records) == _MAX_RECORDS,
    )


@router.get("/knowledge/{name}")
async def show_record(session: SignedIn, history: ResolvedHistory) -> Response:
    return await session.render_page(
        "record.html",
        history=history,
        stale=await _find_stale_records(session, [history.latest]),
        choices=get_allowed_states(history.latest, session.read.identity.account),
    )


@router.post("/knowledge/{name}")
async def decide(
    session: SignedIn,
    history: ResolvedHistory,
    operation: Operation,
    version: Annotated[int, Form(ge=1, le=1000)],
    state: Annotated[RecordState, Form()],
    reason: Annotated[str, Form()] = "",
) -> Response:
    latest = history.latest
    command = DecideRecord(
        project=latest.project, record=latest.id, version=version, state=state, reason=reason
    )
    await session.execute(command, f"{operation}/{command.name}/{latest.id}/{state}")
    return RedirectResponse(f"{ROOT}/knowledge/{latest.id}", 303)


async def _find_stale_records(
    session: ConsoleSession, records: Sequence[Record]
) -> dict[str, Commit]:
    """Find stale records. The board has no repository, so it uses each project's latest pack."""
    engagement, stale = session.read.identity.engagement, dict[str, Commit]()
    projects = {record.project for record in records}
    latest = await session.read.board.read(store.list_latest_packs, engagement, projects)
    for project, digest, at in latest:
        try:
            path = await session.find_artifact(project, digest)
        except Refused:  # Retention has removed the pack.
            continue
        pack = Pack.model_validate_json(path.read_bytes())
        stale |= {e.id: pack.revision for e in records if e.id in pack.stale and e.at < at}
    return stale
