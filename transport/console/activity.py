"""An attempt's activity: its messages, and a timeline of those and of the board's commands."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from purrallel.client.link.link import Link
from purrallel.commands import ApplyMessage
from purrallel.models.errors import Code, Refused, Unavailable
from purrallel.models.messages import Selection
from purrallel.models.views import AttemptView, AuditEvent, GoalView
from purrallel.transport.console.session import ConsoleSession
from purrallel.transport.formatting.events import describe_event, get_comment

_MAX_MESSAGES = 200


@dataclass(frozen=True)
class AttemptMessage:
    position: int
    sender: str
    to: str
    type: str
    body: str
    stored_at: datetime
    applied_at: datetime | None = None


@asynccontextmanager
async def connect_link(session: ConsoleSession, seconds: float) -> AsyncIterator[Link]:
    """Connect to Purrlink as the signed-in account, for at most `seconds`."""
    link_config = getattr(session.request.app.state, "linking", None)
    if not (link_config and link_config.urls):
        raise Refused(Code.NO_LINK, "This board has no Purrlink.")
    try:
        async with (
            asyncio.timeout(seconds),
            Link(link_config.urls, session.token, patience=0.2) as link,
        ):
            yield link
    except Unavailable, TimeoutError:
        raise Refused(Code.NO_LINK, "Purrlink does not answer. It is safe to try again.") from None


async def fetch_messages(
    session: ConsoleSession, attempt: AttemptView
) -> tuple[list[AttemptMessage], bool]:
    """Return the latest messages, and whether Purrlink answered. Saved ones do not need it."""
    by_position, is_available = {}, True
    try:
        async with connect_link(session, 3) as link:
            async for message in link.read(Selection(attempt=attempt.id), follow=False):
                by_position[message.position] = AttemptMessage(
                    message.position,
                    message.sender or "",
                    message.to,
                    message.type or "",
                    message.body,
                    message.at,
                )
    except Refused:
        is_available = False
    for saved in await session.read.list_applied(attempt.id) if attempt.applied_cursor else ():
        sent = (saved.position, saved.sender, attempt.id, saved.type, saved.body, saved.at)
        by_position[saved.position] = AttemptMessage(*sent, applied_at=saved.applied_at)
    return [
        by_position[position] for position in sorted(by_position)[-_MAX_MESSAGES:]
    ], is_available


class EntryKind(StrEnum):
    ACK = "durable ack"
    COMMIT = "domain commit"
    APPLIED = "projection applied"
    DELIVERY = "delivery accepted"


@dataclass(frozen=True)
class TimelineEntry:
    at: datetime
    moment: EntryKind
    what: str
    who: str
    source: str
    remark: str = ""


def build_timeline(
    goal: GoalView,
    attempt: AttemptView,
    events: Iterable[AuditEvent],
    messages: Iterable[AttemptMessage],
) -> list[TimelineEntry]:
    return sorted(
        [*_iter_commit_entries(goal, attempt, events), *_iter_message_entries(messages)],
        key=lambda e: e.at,
    )


def _iter_message_entries(messages: Iterable[AttemptMessage]) -> Iterator[TimelineEntry]:
    for message in messages:
        source = f"Position {message.position} of Purrlink's log"
        stored = f"Message {message.position} was stored for {message.to}"
        yield TimelineEntry(message.stored_at, EntryKind.ACK, stored, message.sender, source)
        if message.applied_at:
            saved = f"The attempt saved message {message.position}"
            yield TimelineEntry(message.applied_at, EntryKind.APPLIED, saved, message.to, source)


def _iter_commit_entries(
    goal: GoalView, attempt: AttemptView, events: Iterable[AuditEvent]
) -> Iterator[TimelineEntry]:
    for event in events:
        if event.command != ApplyMessage.name and _is_relevant(event, goal, attempt):
            yield TimelineEntry(
                at=event.at,
                moment=EntryKind.DELIVERY if event.command == "accept" else EntryKind.COMMIT,
                what=describe_event(event),
                who=event.account,
                source=f"Event {event.position} of the audit log",
                remark=get_comment(event),
            )


def _is_relevant(event: AuditEvent, goal: GoalView, attempt: AttemptView) -> bool:
    arguments = event.arguments | event.arguments.get("grant", {})
    if arguments.get("effect") and event.command not in ("approve-effect", "settle-effect"):
        return False  # Each effect has a page for its own facts.
    if attempt_id := arguments.get("attempt") or (event.role == "agent" and event.account):
        return bool(attempt_id == attempt.id)
    if event.command in ("approve", "reject"):
        return bool(attempt.candidate and attempt.candidate.commit == arguments["commit"])
    # Other events are about the whole goal. Omit those after an unchosen attempt had ended.
    return attempt.id == goal.chosen or event.at <= (attempt.ended_at or event.at)
