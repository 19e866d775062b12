"""The commits that a change is based on and that its target lacks.

A merge applies only the change itself. Without those commits, it could land code that calls what
the target does not have.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from purrallel.git.git import Git, encode_lines
from purrallel.git.presence import list_missing_commits
from purrallel.models.ids import Commit
from purrallel.support.text import format_list, to_one_line

_GOAL_TRAILER = re.compile(r"(?m)^Purrallel-Goal: ([a-z0-9-]+)$")


class Prerequisite(NamedTuple):
    commit: Commit
    subject: str = ""
    goal: str | None = None
    """The goal that made the commit, by its trailer."""


def find_prerequisites(git: Git, base: Commit, tip: Commit) -> list[Prerequisite]:
    """Return the commits of `base` whose changes `tip` lacks, oldest first."""
    commits = [] if base == tip else list_missing_commits(git, base, tip)
    return read_prerequisites(git, commits) if commits else []


def read_prerequisites(git: Git, commits: Sequence[Commit]) -> list[Prerequisite]:
    options = ("--no-walk=unsorted", "--ignore-missing", "--format=%x00%H%n%B%x00", "--stdin")
    records = git.run_text("rev-list", *options, stdin=encode_lines(commits)).split("\0")[1::2]
    messages = dict(record.split("\n", 1) for record in records)
    prerequisites = []
    for commit in commits:
        message = messages.get(commit, "no longer in the repository")
        trailer = _GOAL_TRAILER.search(message)
        subject = to_one_line(message.partition("\n")[0], 60)
        prerequisites.append(Prerequisite(commit, subject, trailer[1] if trailer else None))
    return prerequisites


def format_prerequisites(prerequisites: Sequence[Prerequisite], target: str) -> str:
    """Return the end of a sentence that starts with the name of the dependent change."""
    names = [
        f"the goal {item.goal}" if item.goal else f"the commit {item.commit[:7]} ({item.subject})"
        for item in prerequisites
    ]
    problem = f"is based on {format_list(list(dict.fromkeys(names)))}, which {target} does not have"
    if goals := list(dict.fromkeys(item.goal for item in prerequisites if item.goal)):
        return f"{problem}. First run `purrallel merge {' '.join(goals[:10])} --into {target}`"
    return f"{problem}. First merge that into {target}"
