"""The record of what a target's owner has allowed, and whether it covers a request."""

import re
import unicodedata
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Self
from urllib.parse import unquote

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictInt,
    StrictStr,
    model_validator,
)

from purrallel.models.hosts import Address
from purrallel.models.ids import ProjectId
from purrallel.support.model import DisplayText, Model, require_pattern
from purrallel.support.text import format_count

_METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")


def is_plain_path(path: str) -> bool:
    """Whether every server takes a path to mean the same place.

    Servers differ over dot segments, backslashes, parameters, encoded separators and double
    encoding. So such a path is never normalised: any guess could be the wrong one.
    """
    if not re.fullmatch(r"(/[!-~]*)", path) or "//" in path:
        return False
    segments = (unicodedata.normalize("NFKC", unquote(segment)) for segment in path.split("/"))
    return not any(
        re.search(r"[/\\;%?#\x00-\x1f\x7f\ufffd]|^[.\s]+$", segment) for segment in segments
    )


def is_under(path: str, prefix: str) -> bool:
    """Whether a path is at or below a prefix: `/a` covers `/a` and `/a/b`, but not `/ab`."""
    return prefix == "/" or (
        is_plain_path(path) and f"{path}/".startswith(f"{prefix.rstrip('/')}/")
    )


def _validate_path(value: str) -> str:
    if not is_plain_path(value) or "*" in value:
        raise ValueError(
            f"{value[:80]!r} is not a plain path; write it like /api/invoices, which also stands "
            "for all that is below it, with no wildcard or query"
        )
    return value


def _validate_method(value: str) -> str:
    if value.upper() not in _METHODS:
        raise ValueError(f"{value[:20]!r} is not one of {', '.join(_METHODS)}")
    return value.upper()


def _require_text(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text.strip()


def _to_utc(timestamp: datetime) -> datetime:
    if timestamp.tzinfo is None:
        raise ValueError("it needs a time and a zone; write it like 2030-01-31T18:00:00+01:00")
    if not 2000 <= timestamp.year < 3000:
        raise ValueError(f"{timestamp.year} is not a likely year")
    return timestamp.astimezone(UTC)


def to_tuple(value: object) -> object:
    if isinstance(value, str):
        return (value,)
    return tuple(value) if isinstance(value, list) else value


_NAME_HINT = "start with a letter, and go on with up to 63 letters, digits, - or _"
AuthorisationName = Annotated[StrictStr, require_pattern(r"[A-Za-z][\w-]{0,63}", _NAME_HINT)]
Url = Annotated[
    StrictStr, Field(max_length=300), AfterValidator(lambda value: str(Address.parse(value)))
]
UrlPath = Annotated[StrictStr, Field(max_length=1024), AfterValidator(_validate_path)]
Method = Annotated[StrictStr, AfterValidator(_validate_method)]
UtcDatetime = Annotated[datetime, AfterValidator(_to_utc)]


class Target(Model):
    """A service that may be sent any of these methods, at or below any of these paths."""

    url: Url
    methods: Annotated[tuple[Method, ...], Field(min_length=1), BeforeValidator(to_tuple)]
    paths: Annotated[
        tuple[UrlPath, ...], Field(min_length=1, max_length=200), BeforeValidator(to_tuple)
    ]

    def __str__(self) -> str:
        return f"{self.url}: {', '.join(self.methods)} under {', '.join(self.paths)}"


class EvidenceRequired(Model):
    runs: Annotated[StrictInt, Field(ge=1, le=5)] = 1
    """How many times in a row a reproduction must hold."""
    person: StrictBool = False
    """A person must approve each finding."""

    def __str__(self) -> str:
        approval = ", and a person's approval" if self.person else ""
        return f"{format_count(self.runs, 'run')} of the reproduction by the validator{approval}"


class Authorisation(Model):
    """What a target's owner allows. It never changes: revoke it and record another instead."""

    name: AuthorisationName
    authorised_by: Annotated[DisplayText, AfterValidator(_require_text)]
    """Who gave permission on behalf of the targets' owner, and where that is written down."""
    targets: Annotated[tuple[Target, ...], Field(min_length=1, max_length=50)]
    requests_per_minute: Annotated[StrictInt, Field(ge=1, le=6000)]
    starts: UtcDatetime | None = None
    ends: UtcDatetime
    evidence: EvidenceRequired = EvidenceRequired()

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.starts and self.starts >= self.ends:
            raise ValueError("it ends before it starts")
        if len({address.sandbox_url for address in self.addresses}) < len(self.addresses):
            raise ValueError("it names one port both as http and as https")
        return self

    @property
    def addresses(self) -> set[Address]:
        return {Address.parse(target.url) for target in self.targets}

    @property
    def interval(self) -> float:
        """The least time between two requests, in seconds."""
        return 60 / self.requests_per_minute

    def find_scope_violation(self, method: str, url: str, path: str) -> str | None:
        """Why a request is out of scope, or None if it is within."""
        same_url = [target for target in self.targets if target.url == url]
        covering = [
            target for target in same_url if any(is_under(path, prefix) for prefix in target.paths)
        ]
        if not same_url:
            return f"{self.name} does not name that target"
        if not covering and not is_plain_path(path):
            return "servers differ over where such a path leads"
        if not covering:
            return f"{self.name} does not cover that path"
        if not any(method in target.methods for target in covering):
            return f"{self.name} does not cover that method"
        return None


class AuthorisationStatus(StrEnum):
    PENDING = "pending"
    CURRENT = "current"
    ENDED = "ended"
    REVOKED = "revoked"


class AuthorisationRecord(Model):
    """An authorisation as Furrboard has it at one moment, by Furrboard's clock."""

    authorisation: Authorisation
    project: ProjectId | None
    """The only project whose goals may use the authorisation. None allows every project."""
    recorded_by: str
    recorded_at: datetime
    revoked_by: str | None
    revoked_at: datetime | None
    last_request_at: datetime | None
    now: datetime

    @property
    def starts(self) -> datetime:
        return max(self.authorisation.starts or self.recorded_at, self.recorded_at)

    @property
    def standing(self) -> AuthorisationStatus:
        if self.revoked_at:
            return AuthorisationStatus.REVOKED
        if self.now >= self.authorisation.ends:
            return AuthorisationStatus.ENDED
        return (
            AuthorisationStatus.PENDING if self.now < self.starts else AuthorisationStatus.CURRENT
        )

    @property
    def inactive_reason(self) -> str | None:
        """Why the authorisation is not in force now, or None if it is."""
        reason = {
            AuthorisationStatus.PENDING: f"does not start until {format_utc(self.starts)}",
            AuthorisationStatus.ENDED: f"ended at {format_utc(self.authorisation.ends)}",
            AuthorisationStatus.REVOKED: f"was revoked by {self.revoked_by}",
        }.get(self.standing)
        return reason and f"The authorisation {self.authorisation.name} {reason}."

    @property
    def lines(self) -> list[str]:
        given = self.authorisation
        revoked = f", and revoked at {format_utc(self.revoked_at)}" if self.revoked_at else ""
        rows = [
            ("authorised by", " ".join(given.authorised_by.split())),
            ("recorded", f"by {self.recorded_by}, for {self.project or 'any project'}{revoked}"),
            *(("target", str(target)) for target in given.targets),
            (
                "rate",
                f"{format_count(given.requests_per_minute, 'request')} a minute, over all goals",
            ),
            ("window", f"{format_utc(self.starts)} to {format_utc(given.ends)}"),
            ("evidence", str(given.evidence)),
        ]
        return [f"{label:<15}{value}" for label, value in rows]


def format_utc(timestamp: datetime) -> str:
    return f"{timestamp.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
