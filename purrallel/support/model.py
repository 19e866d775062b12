"""The base of every model that crosses a boundary, and the field types that they share."""

import hashlib
import json
import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from purrallel.support.redaction import redact
from purrallel.support.text import escape_unprintable, truncate

MAX_DISPLAY_LENGTH = 8000


class Model(BaseModel):
    """Immutable. Unknown fields are refused, not dropped."""

    # Built on first use, since the command line needs few of them and should start at once.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def to_canonical_json(value: object) -> str:
    """Write a value as canonical JSON: sorted keys, no spaces, and ASCII only."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def hash_canonical_json(value: object) -> str:
    return hashlib.sha256(to_canonical_json(value).encode()).hexdigest()


def _sanitize_text(text: str) -> str:
    return truncate(redact(escape_unprintable(text)), MAX_DISPLAY_LENGTH)


DisplayText = Annotated[str, AfterValidator(_sanitize_text)]
"""Text for people to read, which may quote an agent: printable, redacted and bounded."""


def add_field[T](default: T) -> T:
    """The default of a field that an earlier release's model lacks.

    Models are hashed and signed as JSON. Such a field is left out of it while it has its default,
    so what that release stored keeps its hash.
    """
    return Field(default=default, exclude_if=lambda value: value == default)


def require_pattern(pattern: str, problem: str) -> AfterValidator:
    """Like `Field(pattern=...)`, but the error says `problem`, and does not quote the pattern."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(problem)
        return text

    return AfterValidator(check)
