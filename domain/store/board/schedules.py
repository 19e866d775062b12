"""The stored schedules. Temporal only says when to look: whether a goal opens is decided here."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.commands import (
    SUBMITTERS,
    PauseSchedule,
    RemoveSchedule,
    RunSchedule,
    SaveSchedule,
)
from purrallel.domain.ferpa.principals import Identity
from purrallel.domain.furrboard.goals import lifecycle
from purrallel.domain.store.accounts.keyrings import Keyrings
from purrallel.domain.store.board import projects, triggers
from purrallel.domain.store.board.transaction import Transaction
from purrallel.domain.store.tables import accounts, goals, schedules
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.recurrence import Recurrence
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.goals.schedules import DueSchedule, Schedule
from purrallel.models.goals.triggers import Trigger
from purrallel.models.ids import EngagementId, ProjectId, derive_project_id, generate_goal_id
from purrallel.models.states import Role
from purrallel.support.text import to_one_line

KEYRINGS = sa.select(
    schedules.c.engagement, schedules.c.submitted_by, schedules.c.terms["keyring"].astext
)
_LISTED = sa.select(*(schedules.c[name] for name in Schedule.model_fields)).order_by("id")


async def save(tx: Transaction, command: SaveSchedule) -> None:
    spec = await projects.admit(tx, command.terms)
    key = {
        "engagement": tx.engagement,
        "project": derive_project_id(spec.checkout),
        "file": command.file,
    }
    name = generate_goal_id(
        command.file.rpartition("/")[2].removesuffix(".toml"), " ".join(key.values())
    )
    values = {
        "when": command.when,
        "branch": command.branch,
        "objective": spec.objective,
        "terms": spec.model_dump(mode="json"),
        "submitted_by": tx.context.principal.account,
        "next_at": Recurrence.parse(command.when).compute_next_time(tx.context.now),
    }
    new = insert(schedules).values(id=name, paused=False, **key, **values)
    await tx.db.execute(new.on_conflict_do_update(index_elements=list(key), set_=values))


async def pause(tx: Transaction, command: PauseSchedule) -> None:
    schedule = await _read(tx.db, tx.identity, command.schedule)
    if schedule.paused != command.paused:
        next_at = Recurrence.parse(schedule.when).compute_next_time(tx.context.now)
        await _update(tx, schedule, paused=command.paused, next_at=next_at)


async def remove(tx: Transaction, command: RemoveSchedule) -> None:
    await tx.db.execute(sa.delete(schedules).filter_by(id=command.schedule))


async def run(tx: Transaction, command: RunSchedule) -> None:
    schedule, now = await _read(tx.db, tx.identity, command.schedule), tx.context.now
    _require_due(schedule, now)
    next_at = Recurrence.parse(schedule.when).compute_next_time(max(now, schedule.next_at))
    try:
        outcome = {"last_goal": await _open_goal(tx, schedule, command), "skipped": None}
    except Refused as refusal:
        outcome = {"skipped": str(refusal)}
    await _update(tx, schedule, next_at=next_at, last_at=now, **outcome)


async def _open_goal(tx: Transaction, schedule: Schedule, command: RunSchedule) -> str:
    """Open the goal in the name of whoever saved the schedule, if they may still submit one."""
    last = schedule.last_goal
    same_work_item = (goals.c.id == last) | (goals.c.story == last)
    still_open = sa.select(goals.c.id).where(same_work_item, goals.c.ended_at.is_(None))
    if last and (name := await tx.db.scalar(still_open)):
        raise Refused(Code.NOT_YET, f"{name} was still open.")
    if command.base is None:
        raise Refused(Code.NO_TARGET, command.obstacle)

    account = sa.select(accounts.c.roles).filter_by(
        engagement=tx.engagement, name=schedule.submitted_by
    )
    roles = await tx.db.scalar(account.with_for_update(read=True)) or {}
    owner = Identity(tx.engagement, schedule.submitted_by, {k: Role(v) for k, v in roles.items()})
    principal = owner.authorise(schedule.project, SUBMITTERS, "Opening a goal")

    spec = (await _load_spec(tx.db, schedule)).model_copy(update={"base": command.base})
    name = await tx.allocate_goal_id(spec.objective)
    opened = lifecycle.open_goal(name, spec, replace(tx.context, principal=principal))
    run_at = f"the run at {tx.context.now.astimezone(UTC).isoformat(' ', 'milliseconds')}"
    trigger = Trigger(source=f"the schedule {schedule.id}", subject=run_at)
    await triggers.admit(tx, opened.goal, trigger, None)
    tx.changes.append((None, opened))
    return name


async def lock(db: AsyncConnection, identity: Identity, name: str) -> ProjectId:
    """Lock a schedule, and return its project."""
    await db.execute(sa.select(schedules.c.id).filter_by(id=name).with_for_update())
    return (await _read(db, identity, name)).project


async def list_schedules(db: AsyncConnection, identity: Identity | None = None) -> list[Schedule]:
    """Return the schedules that `identity` may see, or with none, those of the whole board."""
    result = await db.execute(_LISTED.where(_match_visible(identity)) if identity else _LISTED)
    return [Schedule.model_validate(dict(row)) for row in result.mappings()]


async def get_due(
    db: AsyncConnection, identity: Identity, name: str, keyrings: Keyrings
) -> DueSchedule:
    schedule = await _read(db, identity, name)
    identity.authorise(schedule.project, [Role.PROMOTER], "Running a schedule")
    _require_due(schedule, datetime.now(UTC))
    spec = await _load_spec(db, schedule)
    keys = await keyrings.read(identity.engagement, schedule.submitted_by, spec.keyring)
    return DueSchedule(branch=schedule.branch, terms=spec, secrets=keys.promoter if keys else {})


async def list_specs_as_json(
    db: AsyncConnection, engagement: EngagementId
) -> list[sa.Row[ProjectId, str]]:
    """Return each schedule's project and spec, which names artifacts that its goals will need."""
    query = sa.select(schedules.c.project, schedules.c.terms.cast(sa.Text))
    return list(await db.execute(query.filter_by(engagement=engagement)))


def _require_due(schedule: Schedule, now: datetime) -> None:
    if not schedule.is_due(now):
        reason = "it is paused" if schedule.paused else f"its next run is at {schedule.next_at}"
        raise Refused(Code.NOT_DUE, f"The schedule {schedule.id} is not due: {reason}.")


def _match_visible(identity: Identity) -> sa.ColumnElement[bool]:
    condition = schedules.c.engagement == identity.engagement
    return (
        condition
        if identity.projects is None
        else condition & schedules.c.project.in_(identity.projects)
    )


async def _read(db: AsyncConnection, identity: Identity, name: str) -> Schedule:
    result = await db.execute(_LISTED.where(_match_visible(identity), schedules.c.id == name))
    if (row := result.mappings().first()) is None:
        hint = "`purrallel schedule` lists them."
        raise Refused(Code.NOT_FOUND, f"There is no schedule {to_one_line(name, 80)}. {hint}")
    return Schedule.model_validate(dict(row))


async def _load_spec(db: AsyncConnection, schedule: Schedule) -> ResolvedSpec:
    stored = sa.select(schedules.c.terms).filter_by(id=schedule.id)
    return ResolvedSpec.model_validate(await db.scalar(stored))


async def _update(tx: Transaction, schedule: Schedule, **values: Any) -> None:
    await tx.db.execute(sa.update(schedules).filter_by(id=schedule.id).values(values))
