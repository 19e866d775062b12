"""What the four wire formats have in common."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

Json = dict[str, Any]

OPENROUTER_USAGE_FIELDS = "cost cost_details.* is_byok"
"""These restate the price of the tokens, and count nothing more."""
_PRICE_OPTIONS = {
    "service_tier": "service_tier",
    "serviceTier": "service_tier",
    "speed": "speed",
    "inference_geo": "inference_geo",
}


@dataclass(frozen=True)
class Dialogue:
    """Where a request keeps its conversation."""

    field: str
    is_model_turn: Callable[[Json], bool]
    """Whether an item is part of one of the model's own turns."""
    add: Callable[[list[Json], int, str], None]
    """Put text on the user's side, just before the item with this index."""


@dataclass(frozen=True)
class UsagePart:
    """Usage that is billed at one model's prices."""

    document: Json
    """A reply, or a part of one, from which `genai-prices` extracts the tokens."""
    model: str | None = None
    """None is the requested model."""
    web_search_count: int = 0
    """Searches that `genai-prices` does not extract from `document`."""


@dataclass(frozen=True)
class Wire:
    vendor: str
    flavor: str
    """`vendor` and `flavor` are the names that `genai-prices` has for this format."""
    output_limit: Callable[[Json], int | None]
    limit_output: Callable[[Json, int, str], None]
    """Sets a body's output limit. It is given the body, the tokens and the endpoint's URL."""
    find_usage: Callable[[Sequence[Json]], Json | None]
    """Finds the part with the latest usage, among a reply's events or in its one document."""
    split_usage: Callable[[Json], list[UsagePart]]
    """Splits that part by the model whose prices apply."""
    find_unmetered: Callable[[Json], dict[str, float]]
    """Returns the usage fields in that part that have no known price, each with its total."""
    is_finished: Callable[[Sequence[Json]], bool]
    """Whether that usage is the reply's total."""
    dialogue: Dialogue
    prepare: Callable[[Json], None] = lambda _body: None
    get_reply_count: Callable[[Json], object] = lambda _body: 1
    count_passes: Callable[[Json], int] = lambda _body: 1
    """How many times a request can have the model read its input and write output."""
    count_request: Callable[[str, Json], tuple[str, Json]] | None = None
    """Turns a call's path and body into those of a request to count its tokens, which is free."""
    max_price_options: Mapping[str, str] = field(default_factory=dict)
    """The price options that an account may apply unasked, until a reply shows that it does not."""


def encode(value: object) -> bytes:
    """Encode JSON afresh, so that the provider cannot read a repeated key differently."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return text.encode(errors="backslashreplace")


def get_price_options(fields: object) -> dict[str, str]:
    """Return the fields of a request or a reply that choose among a model's prices."""
    given = fields if isinstance(fields, dict) else {}
    named = {name: given[alias] for alias, name in _PRICE_OPTIONS.items() if alias in given}
    return {
        name: value for name, value in named.items() if isinstance(value, str) and value != "auto"
    }


def select_fields(body: Json, names: str) -> Json:
    return {name: body[name] for name in names.split() if name in body}


def to_positive_int(value: object) -> int | None:
    return value if type(value) is int and value > 0 else None


def ensure_object(body: Json, key: str) -> Json:
    """Return the object at `key`, which is made if the body has none there."""
    value: Json = body[key] if isinstance(body.get(key), dict) else {}
    body[key] = value
    return value


def find_unknown_fields(usage: object, known_fields: str) -> dict[str, float]:
    """Return the sum of each non-empty field of `usage` that `known_fields` lacks, by its path.

    `known_fields` has glob patterns, in which `a.b` is the field `b` of the object or list `a`.
    """
    totals: dict[str, float] = {}
    known_paths = known_fields.split()

    def visit(value: object, path: str) -> None:
        if isinstance(value, dict):
            for name, field_value in value.items():
                visit(field_value, f"{path}.{name}" if path else name)
        elif isinstance(value, list):
            for element in value:
                visit(element, path)
        elif value and not any(fnmatchcase(path, known_path) for known_path in known_paths):
            amount = value if isinstance(value, int | float) else 0
            totals[path] = totals.get(path, 0) + amount

    visit(usage, "")
    return totals
