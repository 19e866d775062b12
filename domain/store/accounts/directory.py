"""Purrlink's questions about names: whose a token is, and whom a message can be sent to."""

from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.domain.ferpa import audiences
from purrallel.domain.ferpa.audiences import Delivery
from purrallel.domain.ferpa.principals import Identity
from purrallel.domain.ferpa.sessions import (
    EPOCH,
    SessionGrant,
    format_account_address,
    format_attempt_address,
    format_token_address,
)
from purrallel.domain.store.accounts import accounts
from purrallel.domain.store.board import records
from purrallel.domain.store.tables import accounts as accounts_table
from purrallel.domain.store.tables import attempts, engagements, goals, tokens
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import ProjectId, get_goal_id
from purrallel.models.states import Role
from purrallel.models.tokens import ID_LENGTH, hash_token
from purrallel.support.text import format_suggestion, to_one_line

_ISSUED = (
    sa.select(tokens.c.account, tokens.c.epoch, engagements.c.revision)
    .join(engagements, engagements.c.id == tokens.c.engagement)
    .where(tokens.c.fingerprint == sa.bindparam("fingerprint"))
)
_PROJECT = sa.select(goals.c.project).where(goals.c.id == sa.bindparam("goal"))


async def authorise(db: AsyncConnection, token: str) -> SessionGrant:
    # Read the revision first, so that any revocation that `identify` misses has a later one.
    issued = (await db.execute(_ISSUED, {"fingerprint": hash_token(token)})).first()
    identity = await accounts.identify(db, token)
    identity.require_valid(datetime.now(UTC))
    if not identity.roles or issued is None:
        raise Refused(Code.FORBIDDEN, f"{identity.account} has no role. Ask the owner for one.")

    grounds = {
        EPOCH,
        format_token_address(hash_token(token)[:ID_LENGTH]),
        format_account_address(issued.account),
    }
    if identity.attempt:
        grounds.add(format_attempt_address(identity.attempt))
    return SessionGrant(
        engagement=identity.engagement,
        account=identity.account,
        roles=dict(identity.roles),
        revision=issued.revision,
        grounds=frozenset(() if issued.epoch is None else grounds),
        expires_at=identity.expires_at,
        attempt=identity.attempt,
        project=await _get_own_project(db, identity),
    )


async def resolve_recipient(db: AsyncConnection, sender: Identity, name: str) -> Delivery:
    """Resolve a recipient. One that shares no project with the sender is reported as unknown."""
    if project := await _find_project(db, sender, name):
        return audiences.route_to_attempt(sender, name, project)

    own = await _get_own_project(db, sender)
    roles = {str(own): Role.AGENT} if own else sender.roles
    everyone = sa.select(accounts_table).filter_by(engagement=sender.engagement)
    everyone = everyone.where(accounts_table.c.name.not_in([Role.AGENT, Role.RECONCILER]))
    account = (await db.execute(everyone.filter_by(name=name))).first()
    if account and audiences.get_shared_roles(roles, account.roles):
        return audiences.route_to_account(
            sender.account, roles, format_account_address(name), account.roles
        )

    known = [
        row.name
        for row in await db.execute(everyone)
        if audiences.get_shared_roles(roles, row.roles)
    ]
    raise await _build_not_found(db, sender, "account or attempt", name, known)


async def require_oversight(db: AsyncConnection, reader: Identity, attempt: str) -> None:
    project = await _find_project(db, reader, attempt)
    if project is None:
        raise await _build_not_found(db, reader, "attempt", attempt, [])
    reader.authorise(project, audiences.HUMAN_ROLES, "Reading an attempt's messages")


async def _get_own_project(db: AsyncConnection, identity: Identity) -> ProjectId | None:
    if identity.attempt is None:
        return None
    return ProjectId(
        (await db.execute(_PROJECT, {"goal": get_goal_id(identity.attempt)})).scalar_one()
    )


async def _find_project(db: AsyncConnection, identity: Identity, attempt: str) -> ProjectId | None:
    project = await db.scalar(
        _select_visible(identity, goals.c.project).where(attempts.c.id == attempt)
    )
    return ProjectId(project) if project else None


async def _build_not_found(
    db: AsyncConnection, identity: Identity, kind: str, name: str, others: list[str]
) -> Refused:
    starting = sa.select(goals.c.project).filter_by(
        id=get_goal_id(name), engagement=identity.engagement, baseline=None, ended_at=None
    )
    if (project := await db.scalar(starting)) and identity.can_see(project, get_goal_id(name)):
        reason = (
            f"{get_goal_id(name)} has no attempt yet. Try again once its baseline has been taken."
        )
        return Refused(Code.NOT_FOUND, reason)

    latest = (
        _select_visible(identity, attempts.c.id).order_by(attempts.c.queued_at.desc()).limit(500)
    )
    hint = format_suggestion(name, [*others, *await db.scalars(latest)])
    hint = hint or " `purrallel status` lists the attempts that are queued or running."
    return Refused(Code.NOT_FOUND, f"There is no {kind} {to_one_line(name, 80)}.{hint}")


def _select_visible(identity: Identity, column: sa.Column[str]) -> sa.Select[str]:
    """Select `column` for the attempts that `identity` may know of."""
    query = sa.select(column).select_from(attempts.join(goals, goals.c.id == attempts.c.goal))
    if identity.attempt:
        query = query.where(goals.c.id == get_goal_id(identity.attempt))
    return query.where(records.match_visible(identity))
