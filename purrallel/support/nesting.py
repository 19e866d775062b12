"""Refusing TOML and JSON that is too deep or too wide, in linear time and before it is parsed.

`tomllib` needs quadratic time and memory for a dotted key. JSON that one parser accepts can be too
deep for the next. Pydantic builds an error for every wrong value, however many there are.
"""

import math
import re
import tomllib
from itertools import accumulate
from typing import Any

MAX_DEPTH = 64
_MAX_JSON_VALUES = 100_000
_TOO_DEEP = f"is nested past the limit of {MAX_DEPTH} levels"

# A closing quote is optional, so that a search never goes over an unclosed string twice.
_JSON_TEXT = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_TOML_TEXT = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\[^\n])*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*+",
    re.DOTALL,
)
_LONG_KEY = re.compile(rf"\.(?:[\w \t-]*+\.){{{MAX_DEPTH - 1}}}")
_DEPTH_DELTAS = {"[": 1, "{": 1, "]": -1, "}": -1}


class LimitExceededError(ValueError):
    """Its message goes after the name of the input."""


def load_toml(text: str, max_values: float = math.inf) -> dict[str, Any]:
    """Parse TOML, or raise `ValueError`."""
    structure = _TOML_TEXT.sub("", text)
    if _LONG_KEY.search(structure):
        raise LimitExceededError(_TOO_DEEP)
    _require_small(structure, sum(map(structure.count, ",.=[")), max_values)
    return tomllib.loads(text)


def require_small_json(data: bytes) -> None:
    if len(data) > _MAX_JSON_VALUES or data.count(b"[") + data.count(b"{") > MAX_DEPTH:
        structure = _JSON_TEXT.sub("", data.decode("latin-1"))
        _require_small(structure, sum(map(structure.count, ",[{")), _MAX_JSON_VALUES)


def _require_small(structure: str, values: int, max_values: float) -> None:
    """`structure` is a document without its strings and comments."""
    if MAX_DEPTH + 1 in accumulate(filter(None, map(_DEPTH_DELTAS.get, structure))):
        raise LimitExceededError(_TOO_DEEP)
    if values > max_values:
        raise LimitExceededError(f"is over the limit of {max_values:,} keys and values")
