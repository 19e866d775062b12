"""An attempt: its timeline, output and messages, what it was refused, and its finding."""

from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, Form, Query, Response
from fastapi.responses import RedirectResponse

from purrallel.commands import SUBMITTERS
from purrallel.models.errors import BadInput, Code, Refused
from purrallel.models.ids import get_goal_id
from purrallel.models.results.investigations import Finding
from purrallel.models.views import AttemptView, GoalView
from purrallel.support.text import escape_unprintable, format_suggestion, to_one_line
from purrallel.transport.console.activity import build_timeline, connect_link, fetch_messages
from purrallel.transport.console.pages.decisions import Operation
from purrallel.transport.console.rendering import ROOT
from purrallel.transport.console.session import ConsoleSession, SignedIn
from purrallel.transport.console.work_items import load_work_item
from purrallel.transport.formatting.colours import parse_spans
from purrallel.transport.formatting.work_item import WorkItem

router = APIRouter()


class AttemptContext(NamedTuple):
    goal: GoalView
    attempt: AttemptView
    story: WorkItem


async def _load_context(session: SignedIn, name: str) -> AttemptContext:
    goal = await session.read.get_goal(get_goal_id(name))
    return AttemptContext(goal, _get_attempt(goal, name), await load_work_item(session, goal))


def _get_attempt(goal: GoalView, name: str) -> AttemptView:
    if attempt := goal.get_attempt(name):
        return attempt
    hint = format_suggestion(name, [other.id for other in goal.attempts])
    raise Refused(Code.NOT_FOUND, f"There is no attempt {to_one_line(name, 80)}.{hint}")


ResolvedAttempt = Annotated[AttemptContext, Depends(_load_context)]


@router.get("/attempts/{name}")
async def show_attempt(session: SignedIn, found: ResolvedAttempt) -> Response:
    messages, link_answered = await fetch_messages(session, found.attempt)
    events = await session.read.list_events(found.goal.goal)
    return await session.render_page(
        "attempt.html",
        messages=messages,
        link_answered=link_answered,
        **found._asdict(),
        timeline=build_timeline(found.goal, found.attempt, events, messages),
        output=None if session.refreshing else await _read_output(session, found.attempt),
    )


@router.get("/attempts/{name}/finding")
async def show_finding(session: SignedIn, found: ResolvedAttempt) -> Response:
    spec = await session.read.terms(found.goal.goal)
    if spec.investigation is None:
        raise Refused(Code.NOT_FOUND, f"{found.goal.goal} is not an investigation.")
    claimed = await load_finding(session, found.goal, found.attempt)
    return await session.render_page("finding.html", **found._asdict(), terms=spec, finding=claimed)


async def load_finding(
    session: ConsoleSession, goal: GoalView, attempt: AttemptView | None
) -> Finding | None:
    """Return the attempt's finding, or None before validation and after retention."""
    digest = attempt.validation.finding if attempt and attempt.validation else None
    if digest is None or goal.expired_at:
        return None
    return Finding.model_validate_json(
        (await session.find_artifact(goal.project, digest)).read_bytes()
    )


@router.post("/attempts/{name}/say")
async def send_message(
    session: SignedIn,
    found: ResolvedAttempt,
    operation: Operation,
    text: Annotated[str, Form()] = "",
) -> Response:
    """Send a message. Its id is the form's operation id, so a resent form stores it once."""
    session.read.identity.authorise(found.goal.project, SUBMITTERS, "Sending a message")
    if not (body := escape_unprintable(text).strip()):
        raise BadInput("The message is empty. Write something first.")
    async with connect_link(session, 10) as link:
        await link.send(found.attempt.id, body, id=operation)
    return RedirectResponse(f"{ROOT}/attempts/{found.attempt.id}", 303)


@router.get("/attempts/{name}/output")
async def get_output(
    session: SignedIn,
    name: str,
    after: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    style: Annotated[str, Query(max_length=100)] = "",
) -> dict[str, object]:
    """Return new output. An open page polls this, so it does not read the work item."""
    goal = await session.read.get_goal(get_goal_id(name))
    return await _read_output(session, _get_attempt(goal, name), after, style)


async def _read_output(
    session: ConsoleSession, attempt: AttemptView, after: int = 0, style: str = ""
) -> dict[str, object]:
    """Return the output after position `after`, at which `style` was active."""
    chunks, is_complete = await session.read.read_output(attempt.id, after)
    text = "".join(chunk.text for chunk in chunks)
    spans, style = parse_spans(text, style if is_complete else "")
    return {
        "text": text,
        "spans": spans,
        "style": style,
        "position": chunks[-1].position if chunks else after,
        "whole": is_complete,
        "ended": attempt.ended_at is not None and not attempt.holds_slot,
    }
