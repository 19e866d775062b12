"""Purrmind's records in Postgres: its two commands, and full-text search."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import TSQUERY, distinct_on
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.commands import READERS, DecideRecord, KnowledgeCommand, WriteRecord
from purrallel.domain.ferpa.principals import Identity
from purrallel.domain.furrboard.projection import to_task_view
from purrallel.domain.furrboard.record import Goal, GoalRecord
from purrallel.domain.purrmind import records as rules
from purrallel.domain.purrmind.packs import get_lineage
from purrallel.domain.store import tables
from purrallel.domain.store.board import projects, records
from purrallel.domain.store.board.transaction import Transaction
from purrallel.domain.store.tables import record_decisions, record_versions
from purrallel.knowledge import History, Record, RecordDecision, RecordState
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import Digest, EngagementId, ProjectId, get_goal_id
from purrallel.support.text import format_suggestion, to_one_line

MAX_RANKED = 500

_row = record_versions.c
_RECORDS = sa.select(*(_row[name] for name in Record.model_fields))


async def write(tx: Transaction, command: WriteRecord) -> None:
    record = rules.write(
        await _get_latest(tx, command), command, tx.context.principal, tx.context.now
    )
    await _admit(tx.db, tx.identity, record)
    await projects.add(tx, command.checkout)
    key = {"engagement": tx.engagement, "id": command.record}
    await tx.db.execute(sa.update(record_versions).filter_by(**key).values(latest=False))

    claim = record.claim
    words = _split_paths(" ".join([claim.text, *(source.path for source in claim.sources)]))
    row = key | record.model_dump() | {"claim": claim.model_dump(mode="json"), "latest": True}
    indexed = sa.func.to_tsvector("english", words)
    await tx.db.execute(sa.insert(record_versions).values(**row, words=indexed))


async def decide(tx: Transaction, command: DecideRecord) -> None:
    latest = await _get_latest(tx, command)
    if latest is None or latest.project != command.project:
        raise _build_not_found(command.record, [])
    decision = rules.decide(latest, command, tx.context.principal, tx.context.now)
    key = {"engagement": tx.engagement, "id": command.record}
    await tx.db.execute(sa.insert(record_decisions).values(key | decision.model_dump()))
    changed = sa.update(record_versions).filter_by(**key, version=decision.version)
    await tx.db.execute(changed.values(state=decision.state))


async def _get_latest(tx: Transaction, command: KnowledgeCommand) -> Record | None:
    latest = _RECORDS.filter_by(engagement=tx.engagement, id=command.record, latest=True)
    return next(iter(await _fetch_records(tx.db, latest)), None)


async def lock(
    db: AsyncConnection, identity: Identity, command: KnowledgeCommand
) -> GoalRecord | None:
    """Lock a record. For an agent, also lock and return its goal, so that its lease holds."""
    own = (
        await records.lock(db, identity, get_goal_id(identity.attempt))
        if identity.attempt
        else None
    )
    # By name, since a new record has no row to lock.
    key = sa.func.hashtextextended(f"record {identity.engagement} {command.record}", 0)
    await db.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
    return own


async def _admit(db: AsyncConnection, identity: Identity, record: Record) -> None:
    for name in filter(None, {record.only_for, record.made_in}):
        if (await records.load(db, identity, name)).goal.project != record.project:
            raise Refused(Code.FORBIDDEN, f"{name} is not a goal of the project {record.project}.")
    if identity.attempt:
        count_query = sa.select(sa.func.count()).where(
            _row.engagement == identity.engagement,
            _row.project == record.project,
            _row.author == identity.attempt,
        )
        rules.check_note_limit(identity.attempt, await db.scalar(count_query) or 0)


async def get_history(db: AsyncConnection, identity: Identity, name: str) -> History:
    visible = await _match_visible(db, identity)
    versions = await _fetch_records(
        db, _RECORDS.where(visible, _row.id == name).order_by(_row.version)
    )
    if not versions:
        recent = sa.select(_row.id).where(visible, _row.latest).order_by(_row.at.desc())
        raise _build_not_found(name, list(await db.scalars(recent.limit(500))))

    scope = {"engagement": identity.engagement}
    decisions = sa.select(*(record_decisions.c[key] for key in RecordDecision.model_fields))
    decided = await db.execute(decisions.filter_by(**scope, id=name).order_by("at"))
    repo = sa.select(tables.projects.c.checkout).filter_by(**scope, id=versions[0].project)
    return History(
        repo=(await db.execute(repo)).scalar_one(),
        versions=tuple(versions),
        decisions=tuple(RecordDecision.model_validate(dict(row)) for row in decided.mappings()),
    )


async def search(
    db: AsyncConnection,
    identity: Identity,
    words: str,
    *,
    project: ProjectId | None = None,
    retired: bool = False,
    limit: int = 50,
) -> list[Record]:
    query = _RECORDS.where(await _match_visible(db, identity), _row.latest)
    if project:
        query = query.where(_row.project == project)
    if not retired:
        query = query.where(_row.state != RecordState.RETIRED)
    if words.strip():
        query = query.where(_row.words.bool_op("@@")(_build_tsquery(words))).order_by(_rank(words))
    return await _fetch_records(db, query.order_by(_row.at.desc(), _row.id).limit(limit))


async def list_task_records(db: AsyncConnection, identity: Identity) -> list[Record]:
    """Return the records for an agent's task, first those that share words with its objective."""
    attempt = identity.require_attempt("Reading the knowledge for one's own task")
    record = await records.load(db, identity, get_goal_id(attempt))
    goal, objective = record.goal, to_task_view(record, attempt).objective
    reaches = _row.made_in.is_(None) | _row.made_in.in_(get_lineage(goal.id, goal.revises))
    verified, proposed = (_row.state == e for e in (RecordState.VERIFIED, RecordState.PROPOSED))
    query = _RECORDS.where(_match_goal_scope(goal), _row.latest)
    ranked = query.order_by(_rank(objective[:2000]), verified.desc(), _row.at.desc(), _row.id)
    return await _fetch_records(db, ranked.where(verified | (proposed & reaches)).limit(MAX_RANKED))


async def list_latest_packs(
    db: AsyncConnection, engagement: EngagementId, within: Collection[ProjectId]
) -> list[tuple[ProjectId, Digest, datetime]]:
    """Return each project's newest context pack, and when the attempt that got it started."""
    goals, attempts = tables.goals.c, tables.attempts.c
    latest = (
        sa.select(goals.project, attempts.pack, attempts.started_at)
        .join(tables.attempts, attempts.goal == goals.id)
        .where(goals.engagement == engagement, goals.project.in_(within))
        .where(attempts.pack.is_not(None), attempts.continues.is_(None))
        .order_by(goals.project, attempts.started_at.desc())
        .ext(distinct_on(goals.project))
    )
    return [(row.project, row.pack, row.started_at) for row in await db.execute(latest)]


async def _match_visible(db: AsyncConnection, identity: Identity) -> sa.ColumnElement[bool]:
    if identity.attempt:
        return _match_goal_scope(
            (await records.load(db, identity, get_goal_id(identity.attempt))).goal
        )
    identity.require_any_role(READERS, "Reading knowledge")
    condition = _row.engagement == identity.engagement
    return (
        condition if identity.projects is None else condition & _row.project.in_(identity.projects)
    )


def _match_goal_scope(goal: Goal) -> sa.ColumnElement[bool]:
    in_scope = _row.only_for.is_(None) | _row.only_for.in_(get_lineage(goal.id, goal.revises))
    return (_row.engagement == goal.engagement) & (_row.project == goal.project) & in_scope


def _split_paths(text: str) -> str:
    """Split paths into words. Postgres would take `src/bills.py` for one word."""
    return text.translate(str.maketrans("/.<>", "    "))


def _build_tsquery(words: str) -> sa.ColumnElement[Any]:
    every = sa.cast(sa.func.plainto_tsquery("english", _split_paths(words)), sa.Text)
    return sa.cast(sa.func.replace(every, " & ", " | "), TSQUERY)


def _rank(words: str) -> sa.UnaryExpression[Any]:
    return sa.func.ts_rank(_row.words, _build_tsquery(words)).desc()


async def _fetch_records(db: AsyncConnection, query: sa.Select[*tuple[Any, ...]]) -> list[Record]:
    return [Record.model_validate(dict(row)) for row in (await db.execute(query)).mappings()]


def _build_not_found(name: str, known: Sequence[str]) -> Refused:
    hint = format_suggestion(name, known) or " `purrallel knowledge` lists them."
    return Refused(Code.NOT_FOUND, f"There is no record {to_one_line(name, 80)}.{hint}")
