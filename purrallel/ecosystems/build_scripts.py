"""Restores a build script's test settings from the base. A script configures both the build and the
tests, so a candidate's edit is applied only if it is known to affect just the build."""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

_MAX_STATEMENTS = 5000


def merge_allowed_edits(
    base: Sequence[str], candidate: Sequence[str], is_allowed: Callable[[str], bool]
) -> str | None:
    """Return the statements of `base`, with the allowed ones taken from `candidate`. Return None if
    `candidate` changes only allowed statements."""
    if [e for e in base if not is_allowed(e)] == [e for e in candidate if not is_allowed(e)]:
        return None
    if len(candidate) > len(base) + _MAX_STATEMENTS:
        raise ValueError("the script is too long to compare")

    merged: list[str] = []
    for kind, start, end, new_start, new_end in SequenceMatcher(
        None, base, candidate
    ).get_opcodes():
        old, new = base[start:end], candidate[new_start:new_end]
        merged += (
            old if kind == "equal" else _merge_block(old, list(filter(is_allowed, new)), is_allowed)
        )
    return "".join(f"{statement}\n" for statement in merged)


def _merge_block(
    old: Sequence[str], allowed: list[str], is_allowed: Callable[[str], bool]
) -> list[str]:
    """Replace the allowed statements of `old` in order, and insert any extra ones after the
    last."""
    indexes = [index for index, statement in enumerate(old) if is_allowed(statement)]
    slots = [[] if is_allowed(statement) else [statement] for statement in old] + [[]]
    for number, statement in enumerate(allowed):
        slots[indexes[min(number, len(indexes) - 1)] if indexes else 0].append(statement)
    return [statement for slot in slots for statement in slot]
