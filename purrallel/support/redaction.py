"""The redactor: it removes secrets from a text, a model or a stream before that is stored."""

import codecs
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, cast

from pydantic import BaseModel

from purrallel.support.secret_patterns import (
    PRIVATE_KEY,
    PRIVATE_KEY_LOOKAHEAD,
    SECRET_PATTERNS,
    SecretPattern,
)

REDACTED = "[redacted]"
MIN_SECRET_LENGTH = 8  # Shorter values, such as a local server's "ollama", match ordinary text.
_ID_FIELDS = {"goal", "attempt", "effect", "plan", "record", "project", "checkout"}
"""Fields that name an existing thing, which could not be found under a changed name."""
_PROSE_FIELDS = {"objective", "comment", "message", "issue"}
"""Fields that nothing executes. A command may need a dummy key or a test database's password."""
_MAX_LINE_LENGTH, _LINE_OVERLAP, _TAIL_LENGTH = 1 << 20, 1 << 16, 6000

type Patterns = Sequence[SecretPattern]


def redact(text: str, known: Iterable[str] = (), patterns: Patterns = SECRET_PATTERNS) -> str:
    """Replace each of the `known` values and each match of `patterns` with `REDACTED`."""
    parts, position = [], 0
    for start, end in sorted(_find_spans(text, known, patterns)):
        if start >= position:  # Otherwise it overlaps the previous span, and extends that.
            parts += [text[position:start], REDACTED]
        position = max(position, end)
    return "".join([*parts, text[position:]])


def _find_spans(text: str, known: Iterable[str], patterns: Patterns) -> Iterator[tuple[int, int]]:
    for secret in known:
        for line in _split_secret(secret):
            start = -1
            while (start := text.find(line, start + 1)) >= 0:
                yield start, start + len(line)
    for pattern in patterns:
        for match in pattern.find_matches(text):
            yield match.span("secret" if "secret" in match.re.groupindex else 0)


def _split_secret(secret: str) -> list[str]:
    """Split a multiline value, which may be printed with a prefix or a CR on each line."""
    lines = secret.splitlines()
    if len(lines) <= 1:
        return list(filter(None, lines))
    return [line for line in map(str.strip, lines) if len(line) >= MIN_SECRET_LENGTH]


def strip_url_credentials(text: str) -> str:
    """Take the user, the password and the query out of each address in `text`."""
    return re.sub(r"(://[^\s?]*)\?[^\s,|]*", r"\1", re.sub(r"(?<=://)[^\s/]*@", "", text))


def redact_fields[T](value: T, known: Collection[str], patterns: Patterns = ()) -> T:
    """Remove `known` from every string in `value`, and `SECRET_PATTERNS` from its prose fields."""
    part: Any = value
    match part:
        case str() if (redacted := redact(part, known, patterns)) != part:
            part = redacted
        case tuple() | list():
            part = type(part)(redact_fields(item, known, patterns) for item in part)
        case dict():
            part = dict(redact_fields(item, known, patterns) for item in part.items())
        case BaseModel():
            fields = {
                name: redact_fields(field, known, SECRET_PATTERNS if name in _PROSE_FIELDS else ())
                for name, field in part
                if name not in _ID_FIELDS
            }
            changed = {name: new for name, new in fields.items() if new != getattr(part, name)}
            part = part.model_copy(update=changed) if changed else part
    return cast(T, part)


class Redactor:
    """`redact` for a stream of bytes. The output does not depend on the chunk boundaries.

    It buffers an incomplete line, and a private key that more input could still extend.
    """

    def __init__(
        self,
        known: Iterable[str],
        on_output: Callable[[bytes], object],
        patterns: Patterns = SECRET_PATTERNS,
    ) -> None:
        self.known, self._on_output, self._patterns = list(known), on_output, patterns
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._buffer, self._tail = "", b""

    @property
    def tail(self) -> str:
        """The end of the output. It is truncated after redaction, so it has no partial secret."""
        return self._tail.decode(errors="replace")

    def write(self, chunk: bytes) -> None:
        self._buffer += self._decoder.decode(chunk)
        if end := self._find_line_boundary() or self._find_boundary_in_long_line():
            self._emit(end)

    def close(self) -> None:
        """Emit the buffer, and then `b""` to mark the end of the stream."""
        self._buffer += self._decoder.decode(b"", final=True)
        if self._buffer:
            self._emit(len(self._buffer))
        self._on_output(b"")

    def _find_line_start(self, index: int) -> int:
        return max(self._buffer.rfind("\n", 0, index), self._buffer.rfind("\r", 0, index)) + 1

    def _find_line_boundary(self) -> int:
        end = self._find_line_start(len(self._buffer))
        if PRIVATE_KEY in self._patterns:
            for match in reversed(list(PRIVATE_KEY.find_matches(self._buffer[:end]))):
                is_open = not match[0].endswith("----") or "END" not in match[0][-50:]
                if match.end() + PRIVATE_KEY_LOOKAHEAD * is_open > end:
                    end = min(end, self._find_line_start(match.start()))
        return end

    def _find_boundary_in_long_line(self) -> int:
        """Bound the buffer: return an index that splits no secret, or 0 if the buffer is short."""
        if len(self._buffer) <= _MAX_LINE_LENGTH:
            return 0
        end = len(self._buffer) - _LINE_OVERLAP
        spans = [match.span() for p in self._patterns for match in p.find_matches(self._buffer)]
        for start, stop in sorted([*spans, *_find_spans(self._buffer, self.known, ())])[::-1]:
            if start < end < stop:
                end = start
        return end or len(self._buffer)

    def _emit(self, end: int) -> None:
        text, self._buffer = self._buffer[:end], self._buffer[end:]
        output = redact(text, self.known, self._patterns).encode(errors="surrogateescape")
        self._tail = (self._tail + output)[-_TAIL_LENGTH:]
        self._on_output(output)
