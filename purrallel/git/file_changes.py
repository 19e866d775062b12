"""Deciding whether a version of a file contains a change, by edit distance between lines.

A version contains the change from `old` to `new` if `new` lies on a shortest edit script from `old`
to that version. Unlike a three-way merge, this tolerates edits on adjacent lines, and writes no
git objects.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

type Lines = tuple[bytes, ...]


@dataclass(frozen=True)
class FileChange:
    old: Lines
    new: Lines

    def is_applied(self, previous: Lines, current: Lines) -> bool:
        """Return whether `current` contains the change. `previous` is the version before it."""
        if current == self.new:
            return True
        if not self._added_lines <= set(current):
            return False
        if compute_distance(self.old, current) != self._size + compute_distance(self.new, current):
            return False
        if self._size > len(self.old) - len(self.new):
            return True
        # Any rewrite of a line removes it too, so a pure deletion must leave nothing in its gap.
        joined_pairs = _list_pairs(self.new) - _list_pairs(self.old)
        is_exact = compute_distance(previous, current) == self._size
        return bool(current and self.new) and (is_exact or joined_pairs <= _list_pairs(current))

    @cached_property
    def _added_lines(self) -> set[bytes]:
        return set(self.new) - set(self.old)

    @cached_property
    def _size(self) -> int:
        return compute_distance(self.old, self.new)


def compute_distance(source: Lines, destination: Lines) -> int:
    """Return the fewest line insertions and deletions that turn `source` into `destination`."""
    positions: defaultdict[bytes, int] = defaultdict(int)
    for index, line in enumerate(source):
        positions[line] |= 1 << index
    # Bit-parallel longest common subsequence: each zero bit of `row` is one common line.
    row = mask = (1 << len(source)) - 1
    for line in destination:
        matches = row & positions.get(line, 0)
        row = ((row + matches) | (row - matches)) & mask
    common_count = len(source) - row.bit_count()
    return len(source) + len(destination) - 2 * common_count


def _list_pairs(lines: Lines) -> set[tuple[bytes, bytes]]:
    return set(pairwise((*lines, b"\0end of file")))
