"""Ferpa's tables: accounts and their roles, tokens and their epoch, and workers' public keys."""

from collections import defaultdict
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.audit import GENESIS_HASH
from purrallel.commands import Assign, BeginEpoch, IssueToken, RegisterKey, RevokeTokens, SetRole
from purrallel.domain.ferpa.principals import ALL_PROJECTS, Identity
from purrallel.domain.store.board import limits
from purrallel.domain.store.board.transaction import Transaction
from purrallel.domain.store.tables import (
    accounts,
    engagements,
    epochs,
    leases,
    signing_keys,
    tokens,
)
from purrallel.host.signing import parse_public_key, to_pem
from purrallel.models.errors import BadInput, Code, Refused
from purrallel.models.ids import Digest, EngagementId
from purrallel.models.states import Role, Step
from purrallel.models.tokens import ID_LENGTH, hash_token
from purrallel.models.views import AccountView, SigningKey, TokenView
from purrallel.support.text import format_suggestion, to_one_line

_AGENTS = "agent"
"""The account of every attempt's token."""

_LEASED = sa.exists().where(
    leases.c.goal == sa.func.split_part(tokens.c.attempt, ".", 1),
    leases.c.attempt == tokens.c.attempt,
    leases.c.step == Step.PROPOSE.value,
    ~leases.c.ended,
    leases.c.expires_at > sa.func.clock_timestamp(),
)
_ENDED = sa.case(
    (tokens.c.revoked_at.is_not(None), "was revoked"),
    (tokens.c.epoch < epochs.c.number, "is of an earlier epoch"),
    (tokens.c.attempt.is_not(None) & ~_LEASED, "ended with its attempt's lease"),
).label("ended")
_TOKENS = (
    sa.select(tokens, accounts.c.roles, _ENDED)
    .select_from(tokens.join(accounts))
    .join(epochs, epochs.c.engagement == tokens.c.engagement)
)
_TOKEN = _TOKENS.where(tokens.c.fingerprint == sa.bindparam("fingerprint"))
_TOKEN_LOCKED = _TOKEN.with_for_update(read=True)


async def create_built_in(
    db: AsyncConnection, engagement: EngagementId, own: dict[Role, str]
) -> None:
    """Set up the accounts of a stack's owner and workers, with the tokens in `own`. No command
    can end those tokens, so nobody can lock the owner out."""
    await db.execute(sa.select(sa.func.pg_advisory_xact_lock(0)))  # Replicas start together.
    rows = {
        engagements: {"id": engagement, "revision": 0, "audit_head": GENESIS_HASH},
        epochs: {"engagement": engagement, "number": 1},
    }
    for table, row in rows.items():
        await db.execute(insert(table).values(row).on_conflict_do_nothing())
    await limits.add_default(db, engagement, "engagement", engagement)

    for role in (*own, Role.AGENT, Role.RECONCILER):
        account = {"engagement": engagement, "name": role, "roles": {ALL_PROJECTS: role}}
        await db.execute(insert(accounts).values(built_in=True, **account).on_conflict_do_nothing())
    current = {hash_token(token): role for role, token in own.items()}
    earlier = sa.delete(tokens).filter_by(engagement=engagement, epoch=None)
    await db.execute(
        earlier.where(sa.tuple_(tokens.c.fingerprint, tokens.c.account).not_in(current.items()))
    )
    for digest, role in current.items():
        held = {"fingerprint": digest, "engagement": engagement, "account": role}
        await db.execute(insert(tokens).values(held).on_conflict_do_nothing())


async def identify(db: AsyncConnection, token: str, *, lock: bool = False) -> Identity:
    """Look a token up. With `lock`, a revocation, role change or new epoch waits for the commit."""
    result = await db.execute(_TOKEN_LOCKED if lock else _TOKEN, {"fingerprint": hash_token(token)})
    if (row := result.first()) is None:
        raise Refused(Code.UNAUTHENTICATED, "This token is not known. Ask the owner for one.")
    roles = {scope: Role(role) for scope, role in row.roles.items()}
    account = row.attempt or row.account
    return Identity(row.engagement, account, roles, row.attempt, row.expires_at, row.ended)


async def set_role(tx: Transaction, command: SetRole) -> None:
    key = {"engagement": tx.engagement, "name": command.account}
    if command.role:
        new = insert(accounts).values(**key, roles={}, built_in=False)
        await tx.db.execute(new.on_conflict_do_nothing())
    roles = await _lock_account(tx, command.account)
    roles.pop(scope := command.project or ALL_PROJECTS, None)
    if command.role:
        roles[scope] = command.role
    await tx.db.execute(sa.update(accounts).filter_by(**key).values(roles=roles))


async def issue(tx: Transaction, command: IssueToken) -> None:
    await _lock_account(tx, command.account)
    expires_at = tx.context.now + timedelta(seconds=command.lifetime)
    await _add_token(tx, command.fingerprint, command.account, expires_at=expires_at)


async def issue_for_attempt(tx: Transaction, command: Assign) -> None:
    if command.token:
        await _add_token(tx, command.token, _AGENTS, attempt=command.attempt)


async def revoke(tx: Transaction, command: RevokeTokens) -> None:
    """Revoke the token with this id, or every token of the account with this name."""
    named = sa.func.left(tokens.c.fingerprint, ID_LENGTH) == command.of
    revoked = await tx.db.execute(
        sa.update(tokens)
        .where(tokens.c.engagement == tx.engagement, named | (tokens.c.account == command.of))
        .where(tokens.c.epoch.is_not(None))
        .values(revoked_at=sa.func.coalesce(tokens.c.revoked_at, tx.context.now))
    )
    if not revoked.rowcount:
        await _lock_account(tx, command.of)


async def begin_epoch(tx: Transaction, _command: BeginEpoch) -> None:
    update = sa.update(epochs).filter_by(engagement=tx.engagement)
    await tx.db.execute(update.values(number=epochs.c.number + 1))


async def list_accounts(db: AsyncConnection, engagement: EngagementId) -> list[AccountView]:
    held = _TOKENS.where(tokens.c.engagement == engagement, tokens.c.attempt.is_(None))
    issued = defaultdict[str, list[TokenView]](list)
    for row in await db.execute(held.order_by(tokens.c.expires_at)):
        view = TokenView(id=row.fingerprint[:ID_LENGTH], expires_at=row.expires_at, ended=row.ended)
        issued[row.account].append(view)
    result = await db.execute(sa.select(accounts).filter_by(engagement=engagement).order_by("name"))
    return [AccountView(**row, tokens=tuple(issued[row["name"]])) for row in result.mappings()]


async def register_key(tx: Transaction, command: RegisterKey) -> None:
    if (key := parse_public_key(command.pem.encode())) is None:
        raise BadInput("That is not a P-256 public key in PEM.")
    by, now = tx.context.principal, tx.context.now
    row = {"engagement": by.engagement, "role": by.role, "account": by.account, "at": now}
    added = insert(signing_keys).values(pem=to_pem(key), **row)
    await tx.db.execute(added.on_conflict_do_nothing())


async def list_public_keys(db: AsyncConnection, engagement: EngagementId) -> list[SigningKey]:
    query = sa.select(signing_keys).filter_by(engagement=engagement).order_by("at")
    return [SigningKey.model_validate(dict(row)) for row in (await db.execute(query)).mappings()]


async def _add_token(tx: Transaction, token: Digest, account: str, **columns: object) -> None:
    epoch = sa.select(epochs.c.number).filter_by(engagement=tx.engagement).scalar_subquery()
    row = {"fingerprint": token, "engagement": tx.engagement, "account": account, "epoch": epoch}
    added = await tx.db.execute(insert(tokens).values(row | columns).on_conflict_do_nothing())
    if not added.rowcount:
        raise Refused(Code.CONFLICT, "That token exists already. Make a new one.")


async def _lock_account(tx: Transaction, name: str) -> dict[str, Role]:
    """Lock an account that commands may change, and return its roles."""
    query = sa.select(accounts).filter_by(engagement=tx.engagement)
    result = await tx.db.execute(query.filter_by(name=name).with_for_update(key_share=True))
    if (account := result.first()) is None:
        hint = format_suggestion(name, [row.name for row in await tx.db.execute(query)])
        hint = hint or " `purrallel access` lists them."
        raise Refused(
            Code.NOT_FOUND, f"There is no account or token {to_one_line(name, 80)}.{hint}"
        )
    if account.built_in:
        raise Refused(Code.BUILT_IN, f"{name} is the stack's own account. Choose another name.")
    return dict(account.roles)
