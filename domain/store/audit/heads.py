"""The signed head of each audit log, which is kept in a blob and not in the database.

The head only moves along an unbroken hash chain. So someone who can write only to the database
cannot get the board to sign a history that they rewrote.
"""

import asyncio
from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine

from purrallel.audit import GENESIS_HASH, HEAD_TYPE, find_chain_break, verify_head
from purrallel.domain.store.artifacts.blobs import Blobs
from purrallel.domain.store.audit import journal
from purrallel.domain.store.batch import Batch
from purrallel.domain.store.tables import engagements
from purrallel.host.signing import Signer, TrustedKey
from purrallel.models.ids import EngagementId
from purrallel.models.views import AuditHead

DIRECTORY = "audit"


@dataclass(frozen=True)
class Heads:
    engine: AsyncEngine
    blobs: Blobs
    signer: Signer
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    _batch: Batch[EngagementId] = field(default_factory=lambda: Batch("signing audit logs"))

    async def advance_all(self) -> None:
        async with self.engine.connect() as db:
            names = list(await db.scalars(sa.select(engagements.c.id)))
        await self._batch.run(names, self.advance)

    async def advance(self, engagement: EngagementId) -> bytes:
        """Move the signed head to the end of the log, and return its envelope."""
        name = f"{DIRECTORY}/{engagement}.json"
        async with self._lock, self.engine.connect() as db:
            head, stored = AuditHead(engagement=engagement, position=0, hash=GENESIS_HASH), None
            if envelope := await self.blobs.read(name):
                head = stored = verify_head(
                    envelope, [TrustedKey(self.signer.key.public_key(), None)]
                )

            while events := await journal.list_events(db, engagement, head.position):
                if find_chain_break(events, head.hash) is not None:
                    break
                last = events[-1]
                head = AuditHead(engagement=engagement, position=last.position, hash=last.hash)

            if envelope is None or head != stored:
                envelope = self.signer.sign_envelope(HEAD_TYPE, head.model_dump_json().encode())
                await self.blobs.write(name, envelope)
            return envelope
