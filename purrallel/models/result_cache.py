"""The messages between a validator and the board's result cache."""

from typing import Annotated

from pydantic import Field

from purrallel.models.ids import Digest, GoalId
from purrallel.support.model import Model
from purrallel.support.units import MIB

CACHE_TTL_SECONDS = 7 * 24 * 3600
VERDICT_MAX_AGE = 3600
"""The seconds for which any run but a baseline is reused. A test may depend on the date."""
CLAIM_TTL_SECONDS = 10
"""The seconds for which a claim lasts unless it is made again."""
MAX_RESULT_BYTES = 3 * MIB

Holder = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class Claim(Model):
    """Requests a cached result or, on a miss, the exclusive right to compute it."""

    holder: Holder
    history: Digest
    max_age: Annotated[float, Field(ge=0, le=CACHE_TTL_SECONDS)]
    """Is at least `VERDICT_MAX_AGE` for a result used by the goal that the asking goal merges."""


class ClaimResponse(Model):
    result: str | None = None
    is_granted: bool = False
    """If there is no result and no grant, another validator is making the run."""
    origin: GoalId | None = None
    """The goal that the asking goal merges or rolls back."""


class CachedRun(Model):
    """Ends a claim. With no `result`, whoever is waiting makes the run instead."""

    holder: Holder
    result: Annotated[str, Field(max_length=MAX_RESULT_BYTES, pattern=r"^[\w+/=]+$")] | None = None
    history: Digest | None = None
    """The only history that the result holds for, or None if the check did not read any."""
