"""Goals' secrets: an encrypted blob for each, for as long as an open goal or a schedule has it."""

import hashlib
import hmac
import os
import time
from collections.abc import Iterable, Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from purrallel.domain.furrboard.record import Goal
from purrallel.domain.store.artifacts.blobs import Blobs
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import EngagementId
from purrallel.models.keys import Keyring

DIRECTORY = "secrets/keyrings"
_NONCE_BYTES = 12
_UNUSED_TTL = 120
"""Seconds for which an unused keyring is kept, since it is stored just before its goal is."""


class Keyrings:
    def __init__(self, blobs: Blobs, secret: str) -> None:
        self._blobs = blobs
        self._cipher = AESGCM(hmac.digest(secret.encode(), b"keyrings", "sha256"))

    async def put(self, engagement: EngagementId, account: str, name: str, keys: Keyring) -> None:
        name, nonce = _get_blob_name(engagement, account, name), os.urandom(_NONCE_BYTES)
        ciphertext = self._cipher.encrypt(nonce, keys.model_dump_json().encode(), name.encode())
        await self._blobs.write(name, nonce + ciphertext)

    async def get_for_goal(self, goal: Goal) -> Keyring:
        keyring = await self.read(goal.engagement, goal.submitted_by, goal.terms.keyring)
        if keyring is None:
            raise Refused(
                Code.NO_KEYS,
                f"The credentials of {goal.id} are no longer stored. "
                f"Run `purrallel revise {goal.id}` to supply them again.",
            )
        return keyring

    async def read(
        self, engagement: EngagementId, account: str, name: str | None
    ) -> Keyring | None:
        """Return None if the keyring is gone. Terms that name none have an empty one."""
        if name is None:
            return Keyring()
        name = _get_blob_name(engagement, account, name)
        stored = await self._blobs.read(name) or b""
        try:
            plaintext = self._cipher.decrypt(
                stored[:_NONCE_BYTES], stored[_NONCE_BYTES:], name.encode()
            )
        except InvalidTag, ValueError:
            return None
        return Keyring.model_validate_json(plaintext)

    async def prune(self, in_use: Iterable[Sequence[str]]) -> None:
        """Delete every other keyring. Each that is in use is given as engagement, account, name."""
        unused = set(await self._blobs.list_names(DIRECTORY)) - {
            _get_blob_name(*key) for key in in_use
        }
        await self._blobs.remove_all(unused, time.time() - _UNUSED_TTL)


def _get_blob_name(engagement: str, account: str, name: str) -> str:
    # With the account in its name, nobody can use or replace the keys of another.
    return f"{DIRECTORY}/{hashlib.sha256(f'{engagement} {account} {name}'.encode()).hexdigest()}"
