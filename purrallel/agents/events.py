"""Agent-independent events, truncated to fit a terminal."""

import json
from dataclasses import dataclass, replace
from typing import Any

from purrallel.support.text import escape_unprintable, format_count, to_one_line, truncate

Record = dict[str, Any]

MAX_LINES = 20
MAX_WIDTH = 500
_SUBJECTS = ("command", "cmd", "file_path", "filePath", "pattern", "path", "url", "query")


@dataclass(frozen=True)
class Event:
    lines: tuple[str, ...] = ()
    """For a person to read."""
    final: bool = False
    """The agent has printed its final result."""
    failure: str | None = None
    """Why it failed, if the final result says that it did."""
    message: str = ""
    """What the agent said to the user, in full."""


def build_log_event(*texts: str) -> Event:
    lines = [line.rstrip() for text in texts for line in text.split("\n") if line.strip()]
    if len(lines) > MAX_LINES:
        lines[MAX_LINES - 1 :] = [f"… and {format_count(len(lines) - MAX_LINES + 1, 'more line')}"]
    return Event(
        tuple(truncate(escape_unprintable(line[: MAX_WIDTH + 1]), MAX_WIDTH) for line in lines)
    )


def build_message_event(text: str, end: str = "\n\n") -> Event:
    """Build a message for the user. With an empty `end`, the next event continues it."""
    return replace(build_log_event(text), message=text + end)


def format_call(tool: str, arguments: object) -> str:
    """Describe a tool call in one line."""
    if isinstance(arguments, dict):
        subject = next((arguments[name] for name in _SUBJECTS if name in arguments), None)
        arguments = subject or (json.dumps(arguments, ensure_ascii=False) if arguments else "")
    return to_one_line(f"> {tool} {arguments or ''}", MAX_WIDTH)


def format_error(text: object) -> str:
    return to_one_line(f"! {text}", MAX_WIDTH)


def build_success_event(message: str = "") -> Event:
    return Event(("Finished.",), final=True, message=message)


def build_failure_event(reason: object) -> Event:
    summary = to_one_line(str(reason or ""), MAX_WIDTH) or "it gave no reason"
    return Event(build_log_event(f"Failed: {summary}").lines, final=True, failure=summary)
