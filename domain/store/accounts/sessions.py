"""The console's sessions, and the one-time links that open them.

A session stands for the token that asked for its link, so it ends when that token does. The token
is stored encrypted under a secret that only the link, and then the browser, holds.
"""

import base64
import hashlib
from datetime import timedelta

import sqlalchemy as sa
from cryptography.fernet import Fernet
from sqlalchemy.ext.asyncio import AsyncConnection

from purrallel.domain.store.tables import sessions
from purrallel.models.errors import Code, Refused
from purrallel.models.tokens import generate_token, hash_token

LINK_TTL = timedelta(minutes=10)
SESSION_TTL = timedelta(days=7)


async def create_link(db: AsyncConnection, token: str) -> str:
    """Create a one-time sign-in link for `token`, and return the link's secret."""
    await db.execute(sa.delete(sessions).where(sessions.c.expires_at <= sa.func.now()))
    return await _add(db, token, opened=False)


async def open_link(db: AsyncConnection, secret: str, suffix: str = "") -> str:
    """Exchange a link's secret for a session's cookie value. A link works only once.

    The session's secret is that value followed by `suffix`, which the client does not control.
    """
    taken = sa.delete(sessions).where(_match_unexpired(secret, opened=False))
    ciphertext = await db.scalar(taken.returning(sessions.c.sealed_token))
    if ciphertext is None:
        raise Refused(Code.UNAUTHENTICATED, "This link has been used already, or is too old.")
    return await _add(
        db, _create_cipher(secret).decrypt(ciphertext).decode(), opened=True, suffix=suffix
    )


async def get_token(db: AsyncConnection, secret: str) -> str:
    ciphertext = await db.scalar(
        sa.select(sessions.c.sealed_token).where(_match_unexpired(secret, opened=True))
    )
    if ciphertext is None:
        raise Refused(Code.UNAUTHENTICATED, "This browser is not signed in.")
    return _create_cipher(secret).decrypt(ciphertext).decode()


async def end(db: AsyncConnection, secret: str) -> None:
    await db.execute(sa.delete(sessions).where(_match_unexpired(secret, opened=True)))


async def end_all(db: AsyncConnection) -> None:
    """End every session, and every link that has not been used."""
    await db.execute(sa.delete(sessions))


async def _add(db: AsyncConnection, token: str, *, opened: bool, suffix: str = "") -> str:
    prefix = generate_token()
    secret = prefix + suffix
    await db.execute(
        sa.insert(sessions).values(
            fingerprint=hash_token(secret),
            sealed_token=_create_cipher(secret).encrypt(token.encode()),
            opened=opened,
            expires_at=sa.func.now() + (SESSION_TTL if opened else LINK_TTL),
        )
    )
    return prefix


def _match_unexpired(secret: str, *, opened: bool) -> sa.ColumnElement[bool]:
    condition = (sessions.c.fingerprint == hash_token(secret)) & (sessions.c.opened == opened)
    return condition & (sessions.c.expires_at > sa.func.now())


def _create_cipher(secret: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(f"seal {secret}".encode()).digest()))
