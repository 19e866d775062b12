"""The stored authorisations, which say what investigations may do to their targets."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.commands import AdmitRequest, RecordAuthorisation, RevokeAuthorisation
from purrallel.domain.ferpa.principals import Identity
from purrallel.domain.store.board.transaction import Transaction
from purrallel.domain.store.tables import authorisations
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import EngagementId
from purrallel.models.results.authorisations import AuthorisationRecord, format_utc
from purrallel.support.text import format_suggestion

_FIELDS = [column for column in authorisations.c if not column.primary_key]
_RECORDED = sa.select(*_FIELDS, sa.func.clock_timestamp().label("now"))


def _match_name(engagement: EngagementId, name: str) -> sa.ColumnElement[bool]:
    return (authorisations.c.engagement == engagement) & (authorisations.c.name == name)


async def record(tx: Transaction, command: RecordAuthorisation) -> None:
    given, owner = command.authorisation, tx.context.principal
    if given.ends <= tx.context.now:
        raise Refused(
            Code.EXPIRED, f"{given.name} ended at {format_utc(given.ends)}. Check its `ends`."
        )
    row = insert(authorisations).values(
        engagement=owner.engagement,
        name=given.name,
        project=command.project,
        authorisation=given.model_dump(mode="json"),
        recorded_by=owner.account,
        recorded_at=tx.context.now,
    )
    if not (await tx.db.execute(row.on_conflict_do_nothing())).rowcount:
        raise Refused(Code.CONFLICT, f"{given.name} exists, and never changes. Use a new name.")


async def revoke(tx: Transaction, command: RevokeAuthorisation) -> None:
    owner, columns = tx.context.principal, authorisations.c
    revoked = sa.update(authorisations).values(
        revoked_by=sa.func.coalesce(columns.revoked_by, owner.account),
        revoked_at=sa.func.coalesce(columns.revoked_at, sa.func.clock_timestamp()),
    )
    if not (await tx.db.execute(revoked.where(_match_name(owner.engagement, command.of)))).rowcount:
        known = await tx.db.scalars(sa.select(columns.name).filter_by(engagement=owner.engagement))
        hint = format_suggestion(command.of, known) or " `purrallel authorisation` lists them."
        raise Refused(Code.NOT_FOUND, f"There is no authorisation {command.of}.{hint}")


async def list_authorisations(
    db: AsyncConnection, identity: Identity, name: str | None
) -> list[AuthorisationRecord]:
    query = _RECORDED.filter_by(engagement=identity.engagement, **({"name": name} if name else {}))
    rows = await db.execute(query.order_by(authorisations.c.recorded_at))
    items = (AuthorisationRecord.model_validate(dict(row)) for row in rows.mappings())
    projects = identity.projects
    return [item for item in items if projects is None or item.project in (None, *projects)]


async def lock(db: AsyncConnection, identity: Identity, name: str) -> AuthorisationRecord | None:
    """Lock an authorisation, so that it cannot be revoked or used by another command meanwhile."""
    result = await db.execute(
        _RECORDED.where(_match_name(identity.engagement, name)).with_for_update()
    )
    return (
        AuthorisationRecord.model_validate(dict(row))
        if (row := result.mappings().first())
        else None
    )


async def record_request(tx: Transaction, _command: AdmitRequest) -> None:
    """Store the time of an admitted request, which the authorisation's rate limit counts from."""
    assert tx.context.authorisation is not None
    condition = _match_name(tx.engagement, tx.context.authorisation.authorisation.name)
    await tx.db.execute(
        sa.update(authorisations).where(condition).values(last_request_at=tx.context.now)
    )
