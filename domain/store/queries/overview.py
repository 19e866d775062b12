"""The console's queries: work items by state, goals that need review, their events and output.

Each result is a count or one page, so that its cost hardly grows with the board.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from purrallel.domain.store.audit import journal
from purrallel.domain.store.board import records
from purrallel.domain.store.queries import work_items
from purrallel.domain.store.queries.reader import Reader
from purrallel.domain.store.queries.statistics import UNKNOWN_COST
from purrallel.domain.store.tables import (
    attempts,
    charges,
    effects,
    goals,
    log_chunks,
    reservations,
    reviews,
)
from purrallel.models.ids import GoalId, get_goal_id
from purrallel.models.money import MILLION
from purrallel.models.policy_decisions import Answer
from purrallel.models.results.effects import EffectState
from purrallel.models.states import GoalState, Role
from purrallel.models.views import AuditEvent, Cost, GoalView, LogChunk
from purrallel.support.background import wait_for_event

SHUTDOWN_GRACE = timedelta(seconds=15)
"""How long an ended attempt may hold its slot before it is shown as needing review."""

_SILENT = (
    sa.select(reservations.c.goal)
    .join(attempts, attempts.c.id == reservations.c.attempt)
    .where(
        reservations.c.released_at.is_(None), attempts.c.ended_at < sa.func.now() - SHUTDOWN_GRACE
    )
)
_GOALS = sa.select(goals.c.id)
_WAITING = _GOALS.where(goals.c.ended_at.is_(None), goals.c.state != GoalState.RUNNING)
_SAMPLED = _GOALS.where(
    goals.c.state == GoalState.DELIVERED,
    goals.c.ruling.contains({"sampled": True}),
    ~goals.c.sequels.contains([{"undo": True}]),
    ~sa.exists().where(reviews.c.attempt == goals.c.chosen, reviews.c.by_person),
)
# As a literal, which is what lets Postgres use the index of such effects.
_UNSETTLED = sa.select(effects.c.goal).where(sa.text("effects.state IN ('proposed', 'unknown')"))
_OPEN_EFFECT = _UNSETTLED.where(
    (effects.c.state == EffectState.PROPOSED) & effects.c.ruling.contains({"answer": Answer.ASK})
    | (effects.c.state == EffectState.UNKNOWN) & effects.c.due.is_(None),
    effects.c.delivers.is_(None),  # A delivery that is in doubt blocks its goal.
)
_NEEDS_REVIEW = goals.c.id.in_(
    sa.union(_WAITING.correlate(None), _SAMPLED.correlate(None), _SILENT, _OPEN_EFFECT)
)
_MAX_OUTPUT_BYTES = 256 * 1024


@dataclass(frozen=True)
class BoardCounts:
    ever: Counter[str]
    """The number of work items in each state."""
    lately: Counter[str]
    """How many of those came to it in the period."""
    spent: Cost
    """What the attempts that ran in the period have spent."""


class Overview(Reader):
    async def get_revision(self, after: int | None = None) -> int:
        """Return a number that grows at each change. With `after`, wait up to 2 s for a change."""
        change = self.board.changes.get_event()
        now = await self.board.read(journal.get_head, self.identity.engagement)
        if now != after:
            return now
        await wait_for_event(2, change)
        return await self.get_revision()

    async def count_work_items(self, period: timedelta) -> BoardCounts:
        visible, start = records.match_visible(self.identity), sa.func.now() - period
        ever = sa.func.count().label("ever")
        lately = sa.func.count().filter(goals.c.ended_at > start).label("lately")
        state = work_items.STATE.label("story_state")
        by_state = work_items.select(state, ever, lately).where(visible).group_by(state)
        spending = (
            sa.select(sa.func.sum(charges.c.known), sa.func.bool_or(UNKNOWN_COST))
            .join(attempts, attempts.c.id == charges.c.attempt)
            .join(goals, goals.c.id == charges.c.goal)
            .where(visible, goals.c.ended_at.is_(None) | (goals.c.ended_at > start))
            .where(attempts.c.ended_at.is_(None) | (attempts.c.ended_at > start))
        )
        async with self.board.connect_autocommit() as db:
            counts = (await db.execute(by_state)).mappings().all()
            known, unknown = (await db.execute(spending)).one()
        return BoardCounts(
            ever=Counter({row["story_state"]: row["ever"] for row in counts}),
            lately=Counter({row["story_state"]: row["lately"] for row in counts}),
            spent=Cost(usd=int(known or 0) / MILLION, unknown=bool(unknown)),
        )

    async def list_needing_review(self, limit: int | None = None) -> list[GoalId]:
        """Return the goals that need review, oldest first."""
        return await self._fetch_ids(
            _GOALS.where(_NEEDS_REVIEW).order_by(goals.c.created_at), limit
        )

    async def find(
        self, limit: int, skip: int = 0, states: Collection[str] = (), words: str = ""
    ) -> list[GoalId]:
        """Return the root goal of each work item that is in one of `states`, and has a goal with
        all `words` in its id or objective. Open work items come first, then the latest."""
        query = work_items.select(work_items.ROOT_ID)
        if states:
            query = query.where(work_items.STATE.in_(states))
        if words.split():
            text = goals.c.id + " " + goals.c.terms["objective"].astext
            conditions = (text.icontains(word, autoescape=True) for word in words.split())
            matching = sa.select(work_items.ROOT_ID).where(*conditions).correlate(None)
            query = query.where(work_items.ROOT_ID.in_(matching))
        order = goals.c.ended_at.is_(None).desc(), work_items.LAST_ACTIVE.desc(), goals.c.id
        return await self._fetch_ids(query.order_by(*order).offset(skip), limit)

    async def load_work_items(self, root_ids: Collection[GoalId]) -> dict[GoalId, list[GoalView]]:
        """Return the goals of the work items with these `root_ids`, in that order."""
        items: dict[GoalId, list[GoalView]] = {first: [] for first in root_ids}
        for record in await self.board.read(work_items.load, list(items)) if items else ():
            items[record.goal.story or record.goal.id].append(await self._build_view(record))
        return items

    async def list_with_effects(self, limit: int, *, unsettled: bool = False) -> list[GoalId]:
        with_effects = _UNSETTLED if unsettled else sa.select(effects.c.goal)
        query = _GOALS.where(goals.c.id.in_(with_effects)).order_by(goals.c.created_at.desc())
        return await self._fetch_ids(query, limit)

    async def load_views(self, goal_ids: list[GoalId]) -> list[GoalView]:
        stored = await self.board.read(records.load_many, goal_ids)
        return [await self._build_view(record) for record in stored]

    async def list_events(self, goal: GoalId) -> list[AuditEvent]:
        await self.load_goal(goal)
        return await self.board.read(journal.list_goal_events, goal)

    async def list_latest_events(
        self, limit: int, before: int | None, goal: str, account: str
    ) -> list[AuditEvent]:
        """Return the last events before a position, of one goal and account if those are given."""
        owner = self.identity.authorise(None, [Role.OWNER], "Reading the audit log")
        return await self.board.read(
            journal.list_latest, owner.engagement, limit, before, goal, account
        )

    async def read_output(self, source: str, after: int) -> tuple[list[LogChunk], bool]:
        """Return the end of what `source` printed after `after`, and whether that is all of it."""
        await self.load_goal(goal := get_goal_id(source))
        size = sa.func.octet_length(log_chunks.c.text)
        later = sa.func.sum(size).over(order_by=log_chunks.c.position.desc())
        chunks = (
            sa.select(log_chunks, (later - size).label("later"), sa.func.count().over().label("of"))
            .filter_by(goal=goal, source=source)
            .where(log_chunks.c.position > after)
            .subquery()
        )
        end = (
            sa.select(chunks).where(chunks.c.later < _MAX_OUTPUT_BYTES).order_by(chunks.c.position)
        )
        async with self.board.connect_autocommit() as db:
            rows = (await db.execute(end)).mappings().all()
        whole = not rows or len(rows) == rows[0]["of"]
        return [LogChunk.model_validate(dict(row)) for row in rows], whole

    async def _fetch_ids(self, query: sa.Select[GoalId], limit: int | None) -> list[GoalId]:
        async with self.board.connect_autocommit() as db:
            return list(
                await db.scalars(query.where(records.match_visible(self.identity)).limit(limit))
            )
