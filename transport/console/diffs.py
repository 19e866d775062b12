"""A stored diff, read a page at a time, with the changes to tests first."""

import codecs
import io
import mmap
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from purrallel.ecosystems.layout import Layout
from purrallel.models.results.evidence import RunnerConfig

MAX_ROWS, MAX_FILES, MAX_COLUMNS = 250, 25, 2000

HUNK = re.compile(rb"@@ -(\d+)(?:,\d+)? \+(\d+)")
_FROM_INTERDIFF = (b"no longer changed", b"changed on the base")
_METADATA_PREFIXES = (
    b"new file",
    b"deleted file",
    b"old mode",
    b"new mode",
    b"rename from",
    *_FROM_INTERDIFF,
)

Diff = Path | bytes


@dataclass(frozen=True)
class File:
    path: str
    old_path: str
    start: int
    end: int
    added: int
    removed: int

    def is_test(self, protected: Collection[str]) -> bool:
        """`protected` has the changed files that the checks protect, going by the whole base."""
        names = (self.path, self.old_path)
        return any(name in protected or _get_default_layout().covers(name) for name in names)


class Row(NamedTuple):
    kind: Literal["added", "removed", "same", "hunk", "remark"]
    text: str
    old: int | None = None
    new: int | None = None


class Position(NamedTuple):
    file: int
    row: int


@dataclass(frozen=True)
class Segment:
    """The part of one file's diff that is on a page."""

    place: Position
    file: File
    rows: list[Row]


@cache
def _get_default_layout() -> Layout:
    return Layout((), (), RunnerConfig())


@lru_cache(maxsize=16)  # An artifact never changes.
def list_files(diff: Diff) -> tuple[File, ...]:
    if isinstance(diff, bytes):
        return _parse_files(diff) if diff else ()
    if not diff.stat().st_size:
        return ()
    with diff.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _parse_files(data)


def _parse_files(data: bytes | mmap.mmap) -> tuple[File, ...]:
    # A line of a file cannot pass for a header, since it starts with +, - or a space.
    starts = [0, *(match.start() + 1 for match in re.finditer(b"\ndiff --git ", data))]
    ends = [*starts[1:], len(data)]
    return tuple(_parse_file(data[a:b], a, b) for a, b in zip(starts, ends, strict=True))


def read_page(
    diff: Diff, files: Sequence[File], start: Position
) -> tuple[list[Segment], Position | None]:
    """Return the page that begins at `start`, and where the next page begins."""
    segments: list[Segment] = []
    remaining = MAX_ROWS
    for index in range(start.file, len(files)):
        position = Position(index, start.row if index == start.file else 0)
        if not remaining or len(segments) == MAX_FILES:
            return segments, position
        rows = list(
            islice(_iter_rows(diff, files[index]), position.row, position.row + remaining + 1)
        )
        segments.append(Segment(position, files[index], rows[:remaining]))
        if len(rows) > remaining:
            return segments, Position(index, position.row + remaining)
        remaining -= len(rows)
    return segments, None


def _parse_file(text: bytes, start: int, end: int) -> File:
    header, _, body = text.partition(b"\n@@ ")
    first, *lines = header.split(b"\n", 8)
    renamed = [line.split(b" ", 2)[2] for line in lines if line.startswith(b"rename ")]
    if renamed:
        old, new = map(_unquote, renamed)
    else:  # The header has the name twice, so it splits in the middle, whatever spaces it has.
        both = first.removeprefix(b"diff --git ")
        old = new = _unquote(both[: len(both) // 2]).removeprefix("a/")
    return File(new, old, start, end, body.count(b"\n+"), body.count(b"\n-"))


def _unquote(name: bytes) -> str:
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return name.decode(errors="backslashreplace")


def _iter_rows(diff: Diff, file: File) -> Iterator[Row]:
    with io.BytesIO(diff) if isinstance(diff, bytes) else diff.open("rb") as stream:
        stream.seek(file.start)
        old = new = -1
        while stream.tell() < file.end:
            line = stream.readline()
            if hunk := HUNK.match(line):
                old, new = map(int, hunk.groups())
                yield Row("hunk", _decode_line(line))
            elif old < 0:
                if line.startswith((b"GIT binary patch", b"Binary files")):
                    yield Row("remark", "binary file")
                    return
                if line.startswith(_METADATA_PREFIXES):
                    yield Row("remark", _decode_line(line).replace(" file mode 100644", " file"))
            elif line.startswith(b"+"):
                yield Row("added", _decode_line(line[1:]), None, new)
                new += 1
            elif line.startswith(b"-"):
                yield Row("removed", _decode_line(line[1:]), old, None)
                old += 1
            elif line.startswith(b" "):
                yield Row("same", _decode_line(line[1:]), old, new)
                old, new = old + 1, new + 1
            else:
                yield Row("remark", _decode_line(line).removeprefix("\\ "))


def _decode_line(line: bytes) -> str:
    line = line.removesuffix(b"\n")
    rest = len(line) - MAX_COLUMNS
    text = line[:MAX_COLUMNS].decode(errors="backslashreplace")
    return f"{text} [… and {rest:,} more bytes: see the whole patch]" if rest > 0 else text
