"""Making untrusted text safe to show, and small helpers for wording messages."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence

from pydantic import ValidationError

Notify = Callable[[str], None]
"""Called with each notice for the user: something worth knowing that is not an error."""

# Control characters (tab and line feed apart), the overrides that reorder a line, and the
# surrogates in which Python keeps bytes that are not UTF-8.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# ECMA-48 control sequences, control strings (titles, hyperlinks), other escapes, and lone controls.
_CONTROL_SEQUENCE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    r"|\x1b[()#]?[0-~]|[\x07\x08\x0e\x0f]"
)


def ignore_notice(_message: str) -> None:
    pass


def escape_unprintable(text: str) -> str:
    """Escape the characters that a terminal would obey or a database would refuse."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def strip_control_sequences(text: str) -> str:
    """Remove colors and cursor movement, and turn each carriage return into a line feed."""
    return re.sub(r"\r+\n?", "\n", _CONTROL_SEQUENCE.sub("", text))


def truncate(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def to_one_line(text: str, max_length: int) -> str:
    return truncate(escape_unprintable(" ".join(text.split())), max_length)


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_list(names: Sequence[str], limit: int = 3) -> str:
    """Join the first `limit` of `names`, and add the count of the rest."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(truncate(name, 200) for name in names[:limit]) + rest


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return " Did you mean …?" with the closest valid name, or "" if none is close."""
    nearest = difflib.get_close_matches(name[:200].lower(), list(choices), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def format_code_fence(text: str) -> str:
    """Put text in a Markdown code fence that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def format_first_error(error: ValidationError) -> str:
    """Say in one line which field is wrong and how, without quoting its value."""
    first = error.errors(include_input=False)[0]
    location = truncate(".".join(map(str, first["loc"])), 80)
    return to_one_line(f"{location}: {first['msg']}" if location else first["msg"], 300)
