"""What Purrmind keeps: records with their versions, sources and decisions, and context packs.

A record is context. Whatever it says, and whoever verified it, it widens no permission.
"""

import hashlib
from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, Field

from purrallel.models.goals.resolved_spec import RelativePath
from purrallel.models.ids import Commit, Digest, GoalId, ProjectId
from purrallel.support.model import Model, to_canonical_json
from purrallel.support.redaction import redact
from purrallel.support.text import escape_unprintable

MAX_TEXT_LENGTH, MAX_CITED_FILES, MAX_QUERY_LENGTH = 2000, 20, 500


def _build_text_validator(max_length: int) -> AfterValidator:
    def check(text: str) -> str:
        cleaned = text if len(text) > 2 * max_length else redact(escape_unprintable(text)).strip()
        if len(cleaned) > max_length:
            raise ValueError(f"it has {len(cleaned):,} characters, and the limit is {max_length:,}")
        if not cleaned:
            raise ValueError("it is empty")
        return cleaned

    return AfterValidator(check)


def _validate_cited_path(path: str) -> str:
    if not 0 < len(path) <= 300 or not path.isprintable():
        raise ValueError("a cited path has from 1 to 300 printable characters")
    return path


RecordId = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,59}$")]
Statement = Annotated[str, _build_text_validator(MAX_TEXT_LENGTH)]
CitedPath = Annotated[RelativePath, AfterValidator(_validate_cited_path)]
BlobIds = Mapping[str, str]
"""The blob id of each path in some revision. Paths that the revision lacks are left out."""


class RecordState(StrEnum):
    PROPOSED = "proposed"
    VERIFIED = "verified"
    DISPUTED = "disputed"
    RETIRED = "retired"


class Source(Model):
    """A file that a claim cites, with the blob id that it had when the claim was made."""

    path: CitedPath
    object: Commit


class Claim(Model):
    text: Statement
    revision: Commit
    """The commit that the claim is about. An agent's sources may include its later edits."""
    sources: Annotated[tuple[Source, ...], Field(max_length=MAX_CITED_FILES)] = ()
    references: Annotated[
        tuple[Annotated[str, _build_text_validator(300)], ...], Field(max_length=5)
    ] = ()
    """Other sources, such as an address. Nothing fetches them."""

    def changed(self, now: BlobIds) -> list[str]:
        """The cited files that are no longer as they were. Any of them makes the claim stale."""
        return [source.path for source in self.sources if now.get(source.path) != source.object]


class Record(Model):
    """One version of a record."""

    id: RecordId
    version: int
    state: RecordState
    claim: Claim
    author: str
    """The account or the attempt that wrote this version."""
    made_in: GoalId | None
    """The goal that the author worked on, if the author is an agent."""
    only_for: GoalId | None
    """The one goal that the record applies to, or None for the whole project."""
    project: ProjectId
    at: datetime


class RecordDecision(Model):
    version: int
    state: RecordState
    by: str
    reason: str
    at: datetime


class History(Model):
    """Every version of a record, and every decision about it, the oldest first."""

    repo: str
    versions: tuple[Record, ...]
    decisions: tuple[RecordDecision, ...]

    @property
    def latest(self) -> Record:
        return self.versions[-1]


class Pack(Model):
    """The records that one attempt is given. It is stored as an artifact, under its SHA-256."""

    project: ProjectId
    revision: Commit
    """The commit that its records were checked against."""
    records: tuple[Record, ...]
    stale: tuple[RecordId, ...]
    """The records that were left out because their files have changed."""
    no_room: int
    """How many more records were left out for lack of room."""

    @property
    def digest(self) -> Digest:
        return hashlib.sha256(self.encoded).hexdigest()

    @property
    def encoded(self) -> bytes:
        return to_canonical_json(self.model_dump(mode="json")).encode()
