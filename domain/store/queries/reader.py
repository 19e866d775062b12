"""Reading from Furrboard as one identity, and appending to goals' logs, which is no command.

The API serves most methods of `Reader` as they are, so their arguments' names are public, and the
limits in their annotations are what it enforces.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy.dialects.postgresql import insert

from purrallel.commands import READERS, WORKERS
from purrallel.domain.ferpa.principals import ALL_PROJECTS, Identity
from purrallel.domain.furrboard.jobs import get_job_status
from purrallel.domain.furrboard.projection import (
    get_task_spec,
    strip_hidden_checks,
    to_effect_view,
    to_goal_view,
    to_task_view,
)
from purrallel.domain.furrboard.record import Goal, GoalRecord
from purrallel.domain.furrboard.teams.teamwork import get_team
from purrallel.domain.policy.cedar import build_policy
from purrallel.domain.store.accounts import accounts
from purrallel.domain.store.accounts.keyrings import Keyrings
from purrallel.domain.store.audit import journal
from purrallel.domain.store.board import (
    authorisations,
    inboxes,
    knowledge,
    limits,
    projects,
    records,
)
from purrallel.domain.store.board.board import Board
from purrallel.domain.store.queries import work_items
from purrallel.domain.store.tables import log_chunks
from purrallel.knowledge import MAX_QUERY_LENGTH, History, Record
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.goals.teamwork import AppliedMessage, Team
from purrallel.models.ids import AttemptId, EffectId, GoalId, ProjectId, TaskId, get_goal_id
from purrallel.models.keys import Keyring
from purrallel.models.money import Price
from purrallel.models.policy_decisions import Policy
from purrallel.models.results.authorisations import AuthorisationRecord
from purrallel.models.results.effects import EffectState, EffectView
from purrallel.models.states import AttemptState, GoalState, Role
from purrallel.models.views import (
    AccountView,
    AuditEvent,
    GoalView,
    JobStatus,
    Limit,
    LogChunk,
    Receipt,
    TaskView,
)
from purrallel.support.background import wait_for_event
from purrallel.support.redaction import redact
from purrallel.support.text import escape_unprintable, to_one_line

_MAX_POLL_SECONDS = 2.0  # Seconds.

Linger = Annotated[float, Field(ge=0, le=_MAX_POLL_SECONDS)]
Project = Annotated[ProjectId, Field(pattern=r"^[a-z0-9-]{1,80}$")]
Position = Annotated[int, Field(ge=0, lt=2**63)]
PageSize = Annotated[int, Field(ge=1, le=1000)]


@dataclass(frozen=True)
class Reader:
    board: Board
    identity: Identity

    @classmethod
    async def from_token(cls, board: Board, token: str) -> Reader:
        identity = await board.read(accounts.identify, token)
        identity.require_valid(datetime.now(UTC))
        return cls(board, identity)

    async def get_operation(self, operation: str) -> Receipt:
        receipt = await self.board.read(journal.find, self.identity, operation)
        if receipt is None:
            raise Refused(Code.NOT_FOUND, f"You have no operation {to_one_line(operation, 80)}.")
        return receipt

    async def get_goal(
        self, goal: GoalId, after: int | None = None, linger: Linger = 0
    ) -> GoalView:
        """With `after`, wait up to two seconds for a later revision. While the goal is running,
        gather its changes for `linger` seconds, and answer them all at once."""
        start_time = time.monotonic()
        while True:
            change = self.board.changes.get_event(goal)
            try:
                record = await self._load_record(goal)
            except Refused as refusal:
                full_id = await self.board.read(records.find_by_prefix, self.identity, goal)
                if refusal.code != Code.NOT_FOUND or full_id in (None, goal):
                    raise
                return await self.get_goal(full_id, after, linger)
            if after is not None and record.goal.revision <= after:
                timeout = _MAX_POLL_SECONDS
            else:
                timeout = linger if record.goal.state is GoalState.RUNNING else 0
            if (remaining := start_time + timeout - time.monotonic()) <= 0:
                return await self._build_view(record)
            await wait_for_event(remaining, change)

    async def list_goals(
        self, limit: PageSize = 50, project: ProjectId | None = None
    ) -> list[GoalView]:
        self.identity.require_any_role(READERS, "Listing goals")
        rows = await self.board.read(records.list_latest, self.identity, limit, project)
        return [await self._build_view(row) for row in rows]

    async def get_work_item(self, goal: GoalId) -> list[GoalView]:
        """List every goal of the same piece of work as this one, oldest first."""
        first = (await self.load_goal(goal)).story or goal
        return [
            await self._build_view(row) for row in await self.board.read(work_items.load, [first])
        ]

    async def load_goal(self, goal: GoalId, roles: Collection[Role] = READERS) -> Goal:
        return (await self._load_record(goal, roles)).goal

    async def terms(self, goal: GoalId, task: TaskId | None = None) -> ResolvedSpec:
        record = await self._load_record(goal)
        spec = get_task_spec(record, record.task(task))
        return spec.visible if self._is_proposer(record.goal) else spec

    async def get_job_status(self, goal: GoalId, workflow: str) -> JobStatus:
        return get_job_status(
            await self._load_record(goal, WORKERS), workflow, self.board.lease_duration
        )

    async def keys(self, goal: GoalId, keyrings: Keyrings) -> Keyring:
        stored = await self.load_goal(goal, WORKERS)
        keyring = await keyrings.get_for_goal(stored)
        if self.identity.authorise(stored.project, WORKERS, "Reading keys").role is Role.PROMOTER:
            return Keyring(promoter=keyring.promoter, proxies=keyring.proxies)
        return keyring.model_copy(update={"promoter": {}})

    async def task(self) -> TaskView:
        attempt = self.identity.require_attempt("Reading one's own task")
        return to_task_view(await self._load_record(get_goal_id(attempt), [Role.AGENT]), attempt)

    async def get_team(self) -> Team:
        attempt = self.identity.require_attempt("Reading one's own team")
        return get_team(await self._load_record(get_goal_id(attempt), [Role.AGENT]), attempt)

    async def get_task_knowledge(self) -> list[Record]:
        return await self.board.read(knowledge.list_task_records, self.identity)

    async def search_knowledge(
        self,
        words: Annotated[str, Field(max_length=MAX_QUERY_LENGTH)] = "",
        project: ProjectId | None = None,
        retired: bool = False,
        limit: PageSize = 50,
    ) -> list[Record]:
        return await self.board.read(
            knowledge.search, self.identity, words, project=project, retired=retired, limit=limit
        )

    async def get_history(self, record: str) -> History:
        return await self.board.read(knowledge.get_history, self.identity, record)

    async def list_applied(self, attempt: AttemptId) -> list[AppliedMessage]:
        (await self._load_record(get_goal_id(attempt))).get_attempt(attempt)
        return await self.board.read(inboxes.list_applied, attempt)

    async def get_effect(self, effect: EffectId, after: int | None = None) -> EffectView:
        change = self.board.changes.get_event(get_goal_id(effect))
        stored = (await self._load_record(get_goal_id(effect), READERS | {Role.AGENT})).get_effect(
            effect
        )
        if self.identity.attempt and stored.ruling is None:
            raise Refused(Code.FORBIDDEN, f"{effect} is Furrboard's own effect, and not a tool's.")
        if after is None or len(stored.facts) > after:
            return to_effect_view(stored)
        await wait_for_event(2, change)
        return await self.get_effect(effect)

    async def list_unsettled_effects(self) -> list[EffectView]:
        self.identity.require_any_role(READERS, "Listing effects")
        rows = await self.board.read(records.list_with_unsettled_effects, self.identity)
        open_ = (EffectState.PROPOSED, EffectState.UNKNOWN)
        return [to_effect_view(e) for row in rows for e in row.effects if e.state in open_]

    async def get_policy(self, project: Project) -> Policy:
        engagement = self.identity.authorise(project, READERS, "Reading the policy").engagement
        async with self.board.connect_autocommit() as db:
            await projects.require(db, engagement, project)
            text = await db.scalar(projects.POLICY, {"engagement": engagement, "project": project})
        return build_policy(text or "")

    async def list_limits(self) -> list[Limit]:
        self.identity.require_any_role(READERS, "Reading the limits")
        visible = self.identity.projects
        rows = await self.board.read(limits.list_limits, self.identity.engagement)
        return [limit for limit in rows if visible is None or limit.name in visible]

    async def list_authorisations(self, name: str | None = None) -> list[AuthorisationRecord]:
        self.identity.require_any_role(READERS, "Reading the authorisations")
        return await self.board.read(authorisations.list_authorisations, self.identity, name)

    async def list_prices(self) -> dict[str, Price]:
        self.identity.require_any_role(READERS, "Reading the prices")
        return await self.board.read(projects.list_prices, self.identity.engagement)

    async def list_accounts(self) -> list[AccountView]:
        self.identity.authorise(None, [Role.OWNER], "Listing accounts")
        return await self.board.read(accounts.list_accounts, self.identity.engagement)

    async def list_audit_events(
        self, after: Position = 0, goal: GoalId | None = None
    ) -> list[AuditEvent]:
        self.identity.authorise(None, [Role.OWNER], "Reading the audit log")
        return await self.board.read(journal.list_events, self.identity.engagement, after, goal)

    async def get_logs(self, goal: GoalId, after: Position = 0) -> list[LogChunk]:
        page = (
            sa.select(log_chunks)
            .where(log_chunks.c.goal == goal, log_chunks.c.position > after)
            .order_by(log_chunks.c.position)
            .limit(50)
        )
        await self._load_record(goal)
        async with self.board.connect_autocommit() as db:
            rows = (await db.execute(page)).mappings()
        return [LogChunk.model_validate(dict(row)) for row in rows]

    async def append_log(self, goal: GoalId, key: str, source: str, text: str) -> None:
        self.identity.require_any_role(WORKERS, "Writing a log")
        source, text = escape_unprintable(source), redact(escape_unprintable(text))
        chunk = insert(log_chunks).values(goal=goal, key=key, source=source, text=text)
        async with self.board.engine.begin() as db:
            # Under the goal's lock, positions commit in order, so a follower skips none.
            record = await records.lock(db, self.identity, goal)
            self.identity.authorise(record.goal.project, WORKERS, "Writing a log")
            await db.execute(chunk.on_conflict_do_nothing())

    async def _load_record(self, goal: GoalId, roles: Collection[Role] = READERS) -> GoalRecord:
        self.identity.require_any_role(roles, "Reading this")
        record = await self.board.read(records.load, self.identity, goal)
        self.identity.authorise(record.goal.project, roles, "Reading this")
        return record

    async def _build_view(self, record: GoalRecord) -> GoalView:
        held: tuple[Limit, ...] = ()
        if any(attempt.state is AttemptState.QUEUED for attempt in record.attempts):
            held = await self.board.read(limits.get_for_goal, record.goal)
        view = to_goal_view(record, held)
        return (
            strip_hidden_checks(view, record.goal.terms) if self._is_proposer(record.goal) else view
        )

    def _is_proposer(self, goal: Goal) -> bool:
        return Role.PROPOSER in map(self.identity.roles.get, (ALL_PROJECTS, goal.project))
