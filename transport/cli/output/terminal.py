"""Terminal printing. Markup and escape sequences in the text are displayed, never interpreted."""

import json
from enum import IntEnum

from rich.console import Console
from rich.text import Text

from purrallel.models.views import GoalView
from purrallel.support.text import escape_unprintable

out = Console(soft_wrap=True, highlight=False, markup=False, emoji=False)
err = Console(soft_wrap=True, highlight=False, markup=False, emoji=False, stderr=True)


class ExitCode(IntEnum):
    DELIVERED = 0
    NOT_ACHIEVED = 1
    BAD_INPUT = 2
    NEEDS_REVIEW = 3
    ENVIRONMENT = 4
    INTERRUPTED = 130


def make_text(*parts: str | tuple[str, str]) -> Text:
    """Build a line. Each part is a string, or a string and its style."""
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((escape_unprintable(content), style) for content, style in styled))


def print_line(*parts: str | tuple[str, str]) -> None:
    out.print(make_text(*parts))


def notify(message: str) -> None:
    err.print(make_text((message, "dim")))


def print_error(message: str) -> None:
    err.print(make_text(("Error: ", "bold red"), message))


def print_json(goal: GoalView | None = None, /, **more: object) -> None:
    """Print one object, with the goal's fields and `more`, whose values may hold models."""
    fields = (goal.model_dump(mode="json") if goal else {}) | more
    print(json.dumps(fields, default=lambda model: model.model_dump(mode="json")))
