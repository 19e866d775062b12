"""Computes the diff between two revisions of a change from their two patches alone.

Both patches apply to the same base. Lines that neither contains are equal in both revisions, so
only the line ranges that they contain are compared.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import groupby, takewhile
from pathlib import Path

from purrallel.transport.console.diffs import HUNK, list_files

MAX_PATCH_BYTES = 4 * 1024**2
_MAX_LINE_PAIRS = 25_000_000
"""The bound on one comparison's work. A larger line range is shown as fully replaced."""


@dataclass
class _Patch:
    """One file's part of a patch. Lines keep their line ends, and are numbered as on the base."""

    text: bytes = b""
    shown: dict[int, bytes] = field(default_factory=dict)
    removed: set[int] = field(default_factory=set)
    added: dict[int, list[bytes]] = field(default_factory=dict)
    """The new lines, by the number of the line that they come before."""

    @property
    def header(self) -> list[bytes]:
        return re.split(rb"\n(?:@@ |GIT binary patch)", self.text)[0].splitlines()

    @property
    def blobs(self) -> tuple[bytes, ...]:
        """The file's ids before and after the change."""
        match = re.search(rb"(?m)^index (\w+)\.\.(\w+)", self.text)
        return match.groups() if match else ()

    @property
    def facts(self) -> list[bytes]:
        """What the header says apart from the contents: created, deleted, renamed, or its mode."""
        return [e for e in self.header if e.startswith((b"new ", b"deleted ", b"rename from"))]

    @property
    def edits(self) -> list[bytes]:
        """The lines that it removes and adds, wherever in the file they are."""
        removed = [b"-" + self.shown[number] for number in sorted(self.removed)]
        return removed + [b"+" + line for lines in self.added.values() for line in lines]

    def apply(self, base: dict[int, bytes], line_range: list[int]) -> list[bytes]:
        lines: list[bytes] = []
        for number in line_range:
            lines += self.added.get(number, ())
            if number in base and number not in self.removed:
                lines.append(base[number])
        return lines


@lru_cache(maxsize=4)  # An artifact never changes.
def compute_interdiff(earlier: Path, later: Path) -> bytes | None:
    """Return the patch from one revision to the next, or None if they are too large to compare."""
    if max(earlier.stat().st_size, later.stat().st_size) > MAX_PATCH_BYTES:
        return None
    before, after = _parse_patches(earlier), _parse_patches(later)
    pairs = ((before.get(path, _Patch()), after.get(path, _Patch())) for path in after | before)
    return b"".join(line for old, new in pairs for line in _compare_patches(old, new))


def _parse_patches(diff: Path) -> dict[str, _Patch]:
    data = diff.read_bytes()
    return {file.old_path: _parse_patch(data[file.start : file.end]) for file in list_files(diff)}


def _parse_patch(text: bytes) -> _Patch:
    patch, number = _Patch(text), 0
    for line, no_line_end in re.findall(rb"(?m)^([-+ @].*\n)(\\ .*\n)?", text):
        content = line[1:-1] if no_line_end else line[1:]
        if hunk := HUNK.match(line):
            number = int(hunk[1]) + line.startswith(b"@@ -%s,0" % hunk[1])
        elif number and line.startswith(b"+"):
            patch.added.setdefault(number, []).append(content)
        elif number:
            patch.shown[number] = content
            if line.startswith(b"-"):
                patch.removed.add(number)
            number += 1
    return patch


def _compare_patches(old: _Patch, new: _Patch) -> Iterator[bytes]:
    is_base_changed = bool(old.blobs and new.blobs) and old.blobs[0] != new.blobs[0]
    is_same = old.edits == new.edits != [] if is_base_changed else old.blobs == new.blobs
    if is_same and (old.facts, old.header[:1]) == (new.facts, new.header[:1]):
        return
    header = new.header or old.header
    yield from (line + b"\n" for line in header if line.startswith((b"diff --git", b"rename ")))
    yield from (
        line + b"\n" for line in new.facts if line not in old.facts and b"rename" not in line
    )
    if not new.text:
        yield b"no longer changed: it is as on the base again\n"

    if any(b"\nGIT binary patch\n" in patch.text for patch in (old, new)):
        yield b"Binary files differ\n"
        return
    if is_base_changed:
        yield b"changed on the base too, so all of the change is shown\n"
        old = _Patch()
    yield from _iter_hunks(old, new)


def _iter_hunks(old: _Patch, new: _Patch) -> Iterator[bytes]:
    base = old.shown | new.shown
    numbers = sorted({*base, *old.added, *new.added})
    old_shift = new_shift = 0
    for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        line_range = [number for _, number in run]
        a, b = old.apply(base, line_range), new.apply(base, line_range)
        yield from _format_unified(a, b, line_range[0] + old_shift, line_range[0] + new_shift)
        on_base = sum(number in base for number in line_range)
        old_shift, new_shift = old_shift + len(a) - on_base, new_shift + len(b) - on_base


def _format_unified(a: list[bytes], b: list[bytes], a_start: int, b_start: int) -> Iterator[bytes]:
    """Diff the line ranges `a` and `b`, which start at `a_start` and `b_start`."""
    skip = _count_skippable_lines(a, b)
    spare = _count_skippable_lines(a[skip:][::-1], b[skip:][::-1])
    a, b = a[skip : len(a) - spare], b[skip : len(b) - spare]

    whole = [[("replace", 0, len(a), 0, len(b))]]
    is_large = len(a) * len(b) > _MAX_LINE_PAIRS
    for group in whole if is_large else SequenceMatcher(None, a, b).get_grouped_opcodes():
        (_, i, _, j, _), (_, _, i_end, _, j_end) = group[0], group[-1]
        ranges = (a_start + skip + i, i_end - i, b_start + skip + j, j_end - j)
        yield b"@@ -%d,%d +%d,%d @@\n" % ranges
        for kind, i, i_end, j, j_end in group:
            yield from _add_prefix(b" " if kind == "equal" else b"-", a[i:i_end])
            yield from _add_prefix(b"+", [] if kind == "equal" else b[j:j_end])


def _count_skippable_lines(a: list[bytes], b: list[bytes]) -> int:
    """Count the lines with which both begin, apart from the three that a hunk shows."""
    same = takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False))
    return max(sum(1 for _ in same) - 3, 0)


def _add_prefix(prefix: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield prefix + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")
