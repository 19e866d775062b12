"""A commit's message. What an agent wrote is untrusted, so it is bounded and scrubbed."""

import re
from collections.abc import Iterable

from purrallel.git.git import Git
from purrallel.models.goals.resolved_spec import Author
from purrallel.models.ids import AttemptId, Commit, get_goal_id
from purrallel.support.redaction import redact
from purrallel.support.text import escape_unprintable, to_one_line, truncate

MAX_MESSAGE_LENGTH = 16_000
_MAX_SUBJECT_LENGTH = 200
_PURRALLEL_TRAILERS = re.compile(r"(?im)^[ \t]*Purrallel-\w+[ \t]*:.*\n?")
_TRAILERS = re.compile(r"\n\n(?:(?:[\w-]+|BREAKING CHANGE): .*(?:\n|\Z))+\Z")
_SKIPS_CI = re.compile(
    r"(?im) ?\[(?:(?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]|^skip-checks:.*"
)


def from_prose(text: str) -> str:
    """Make a message of an objective or a comment."""
    subject = to_one_line(text.partition("\n")[0], 72)
    return subject if subject == text else f"{subject}\n\n{escape_unprintable(text)}"


def sanitize_agent_message(text: str, secrets: Iterable[str], author: Author) -> str:
    """Return an agent's message, with no secret, no forged trailer and no way round CI."""
    text = escape_unprintable(redact(text, secrets))
    text = text.replace("Agent <agent@localhost>", f"{author.name} <{author.email}>")
    removed = 1
    while removed:  # Taking one mark out could join the halves of another.
        text, removed = _SKIPS_CI.subn("", text[: 2 * MAX_MESSAGE_LENGTH])
    lines = (line.rstrip() for line in _PURRALLEL_TRAILERS.sub("", text).split("\n"))
    subject, newline, body = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip().partition("\n")
    return truncate(truncate(subject, _MAX_SUBJECT_LENGTH) + newline + body, MAX_MESSAGE_LENGTH)


def read_commit_messages(git: Git, after: Commit, last: Commit) -> str:
    """The messages of the commits `after..last`, oldest first, without Purrallel's trailers."""
    options = ("--reverse", "--first-parent", "--encoding=UTF-8", "--format=%B")
    logged = git.run("log", *options, f"{after}..{last}", "--").decode(errors="replace")
    return re.sub(r"\n{3,}", "\n\n", _PURRALLEL_TRAILERS.sub("", logged)).strip()


def with_trailers(message: str, attempt: AttemptId) -> str:
    """Name the goal and the attempt, in the message's own block of trailers if it has one."""
    text = _PURRALLEL_TRAILERS.sub("", message).rstrip()
    gap = "\n" if _TRAILERS.search(text) else "\n\n"
    return f"{text}{gap}Purrallel-Goal: {get_goal_id(attempt)}\nPurrallel-Attempt: {attempt}\n"
