"""A program's colours, as classes of the console's style sheet.

The board stores output with every escape written out, such as `\\x1b[32m`. Those that set a colour
or a weight are read back here. Any other, such as one that moves the cursor, stays as that text.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from purrallel.support.text import escape_unprintable

_SGR_SEQUENCE = re.compile(r"\\x1b\[([0-9;:]{0,64})m")
_CLASS = re.compile(r"(fg|bg)[0-7]|bold|dim|italic|underline")
_TURNS_ON = {1: "bold", 2: "dim", 3: "italic", 4: "underline"}
_TURNS_OFF = {0: ("",), 22: ("bold", "dim"), 23: ("italic",), 24: ("underline",)}
_TURNS_OFF |= {39: ("fg",), 49: ("bg",)}
_LAYERS = {3: "fg", 9: "fg", 4: "bg", 10: "bg"}  # By the tens of a code. Bright is drawn as plain.


class Span(NamedTuple):
    style: str
    """Its classes, with spaces between."""
    text: str


def parse_spans(text: str, style: str = "") -> tuple[list[Span], str]:
    """Split text that begins in `style` into spans. Also return the style in which it ends."""
    classes = {name for name in style.split() if _CLASS.fullmatch(name)}
    spans = []
    for index, part in enumerate(_SGR_SEQUENCE.split(escape_unprintable(text))):
        if index % 2:
            classes = _apply_sgr(classes, part)
        elif part:
            spans.append(Span(" ".join(sorted(classes)), part))
    return spans, " ".join(sorted(classes))


def strip_colours(text: str) -> str:
    return _SGR_SEQUENCE.sub("", escape_unprintable(text))


def _apply_sgr(classes: set[str], parameters: str) -> set[str]:
    # In `38:2::r:g:b`, the empty field is the colour space.
    codes = (int(code_text or 0) for code_text in re.split(";|:+", parameters))
    for code in codes:
        tens, colour = divmod(code, 10)
        if code in _TURNS_OFF:
            classes = {name for name in classes if not name.startswith(_TURNS_OFF[code])}
        elif code in _TURNS_ON:
            classes = classes | {_TURNS_ON[code]}
        elif (layer := _LAYERS.get(tens)) and (colour < 8 or code in (38, 48)):
            colour = colour if colour < 8 else _find_basic_colour(codes)
            classes = {e for e in classes if not e.startswith(layer)} | {f"{layer}{colour}"}
    return classes


def _find_basic_colour(codes: Iterator[int]) -> int:
    """Read the rest of `38;5;n` or `38;2;r;g;b`. A basic colour's bits are red, green and blue."""
    if next(codes, 5) == 2:
        rgb = [next(codes, 0) for _ in range(3)]
    elif (index := next(codes, 7)) < 16:
        return index % 8
    elif index < 232:
        rgb = [51 * ((index - 16) // divisor % 6) for divisor in (36, 6, 1)]
    else:
        rgb = [10 * (index - 231)] * 3
    if max(rgb) - min(rgb) < 40:
        return 7 if max(rgb) > 170 else 0
    return sum(1 << bit for bit, level in enumerate(rgb) if 2 * level > max(rgb) + min(rgb))
