"""An investigation: what its goal says, what its agent finds, and what its validator saw."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, StrictStr, model_validator

from purrallel.models.ids import Digest
from purrallel.models.results.authorisations import (
    AuthorisationName,
    Method,
    Url,
    UrlPath,
    to_tuple,
)
from purrallel.support.model import DisplayText, Model, require_pattern

MAX_REQUEST_COUNT = 100
"""The most requests that one run of a reproduction may make."""


def _validate_text(text: str) -> str:
    if "\0" in text or not text.strip():
        raise ValueError("it is empty, or holds a NUL")
    return text


_Text = Annotated[StrictStr, AfterValidator(_validate_text)]
_Phrase = Annotated[_Text, Field(max_length=1024)]
_Phrases = Annotated[tuple[_Phrase, ...], Field(max_length=20), BeforeValidator(to_tuple)]
_ONE_WORD = require_pattern(
    r"\w([\w.+-]{0,126}\w)?", "it must be one word, such as a commit or 2.4.1"
)
Revision = Annotated[StrictStr, _ONE_WORD]


class Sign(Model):
    """A pattern for a request to the target and its reply. A field left out matches anything."""

    method: Method | None = None
    path: Annotated[UrlPath, Field(description="This path, or one below it.")] = "/"
    request_has: _Phrases = ()
    request_lacks: _Phrases = ()
    status: Annotated[StrictInt, Field(ge=200, le=599)] | None = None
    reply_has: _Phrases = ()

    @model_validator(mode="after")
    def _require_reply_pattern(self) -> Self:
        if self.status is None and not self.reply_has:
            raise ValueError("it says nothing of the reply; give it a status or a reply_has")
        return self

    def __str__(self) -> str:
        return f"{self.request}, answered {self._reply}"

    @property
    def request(self) -> str:
        parts = [f"{self.method or 'a request under'} {self.path}"]
        parts += [f"with {phrase!r}" for phrase in self.request_has]
        return " ".join([*parts, *(f"without {phrase!r}" for phrase in self.request_lacks)])

    @property
    def _reply(self) -> str:
        status = [str(self.status)] if self.status else []
        return " ".join([*status, *(f"with {phrase!r}" for phrase in self.reply_has)])


class Investigation(Model):
    """A goal's `[investigation]`. The goal's objective is the hypothesis."""

    authorisation: AuthorisationName
    target: Url
    revision: Revision | None = None
    """What the target must be running. None for the goal's base."""
    revision_at: UrlPath
    """The path at which the target says which revision it runs."""
    confirmed_by: Sign | None = None
    """The exchange that confirms the hypothesis. If None, a reviewer judges the replies."""


class Conclusion(StrEnum):
    CONFIRMED = "confirmed"
    REFUTED = "refuted"
    INCONCLUSIVE = "inconclusive"


class Finding(Model):
    """Hand in what you found out about the hypothesis. A later call replaces an earlier one."""

    conclusion: Conclusion
    revision: Annotated[Revision, Field(description="The revision that you tested.")]
    summary: Annotated[_Text, Field(max_length=8000, description="What you did and saw.")]
    reproduction: Annotated[
        Annotated[_Text, Field(max_length=16_384)] | None,
        Field(description="A shell script that makes the requests again, and exits with 0."),
    ] = None
    observations: Annotated[
        tuple[Sign, ...],
        Field(max_length=20, description="What the validator will see when it runs that script."),
    ] = ()


class ObservedExchange(Model):
    """One request of a reproduction, as the validator's gateway saw it."""

    request: DisplayText
    status: int
    reply: DisplayText
    """The start of the reply's body."""
    digest: Digest
    """The digest of the reply's whole body."""


class ReproductionResult(Model):
    """The part of a finding's evidence that says what the validator saw."""

    conclusion: Conclusion
    revision: str
    runs: int
    sightings: Annotated[tuple[ObservedExchange, ...], Field(max_length=MAX_REQUEST_COUNT)]
    """The requests and replies of the last run."""
