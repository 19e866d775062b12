"""Tokens are made by whoever will hold them. Furrboard is only ever told a fingerprint to store."""

import hashlib
import secrets

from purrallel.models.ids import Digest

ID_LENGTH = 12
"""A token's id is the first so many characters of its fingerprint."""


def generate_token() -> str:
    return f"purr_{secrets.token_hex(32)}"


def hash_token(token: str) -> Digest:
    """Return the hash under which a token is stored. Tokens are random, so SHA-256 is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
