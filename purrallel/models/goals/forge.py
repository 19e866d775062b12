"""Where a repository is on a forge, and what a forge says about it.

Titles, bodies and logs are as their authors wrote them, so they are data and never instructions.
"""

import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from purrallel.models.ids import Commit
from purrallel.support.model import Model, add_field

RepositoryPath = Annotated[str, Field(pattern=r"^[\w.-]+(/[\w.-]+)+$")]
"""`OWNER/NAME`. On GitLab, the owner may be a group within other groups."""
STATUS_NAME = "purrallel"
"""The name of the commit status that Purrallel sets."""
COMMENT_MARKER = "<!-- purrallel: outcome -->"
"""How Purrallel's comment on an issue begins. A forge's page does not show it."""
PULL_BEGIN, PULL_END = "<!-- purrallel: begin -->", "<!-- purrallel: end -->"
"""What is between these in a pull request's description is Purrallel's, and the rest is not."""


class ForgeKind(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"
    GITEA = "gitea"  # Forgejo has the same API.


class Repository(Model):
    """A repository on a forge. Issues are read from it, and pull requests are opened in it."""

    api: str
    repository: RepositoryPath
    forge: ForgeKind = add_field(ForgeKind.GITHUB)
    fork: RepositoryPath | None = add_field(None)
    """The fork that branches are pushed to, if they are not pushed to the repository itself."""

    @property
    def web(self) -> str:
        return get_web_url(self.forge, self.api)


def get_web_url(forge: ForgeKind, api: str) -> str:
    """Return the address of a forge's pages, under which git also reaches it over HTTP."""
    if forge is ForgeKind.GITHUB and not api.endswith("/api/v3"):
        return api.replace("://api.", "://", 1)
    return re.sub(r"/api/v\d$", "", api)


class Lineage(Model):
    path: RepositoryPath
    """The repository's present name, which differs from the one asked for after a rename."""
    parent: RepositoryPath | None
    """The repository that it is a fork of."""


class Issue(Model):
    number: int
    title: str
    body: str
    author: str
    is_open: bool
    is_pull: bool = False
    """Whether the number is really a pull request's."""
    comments: int


class CommentKind(StrEnum):
    COMMENT = "comment"
    LINE = "line"
    REVIEW = "review"  # A review that neither approves nor asks for changes.
    APPROVAL = "approval"
    CHANGES_REQUESTED = "changes_requested"


class Comment(Model):
    kind: CommentKind = CommentKind.COMMENT
    id: int
    """Unique among the comments of its kind."""
    author: str
    body: str
    at: datetime
    path: str | None = None
    line: int | None = None
    hunk: str = ""
    """The part of the diff that a line comment is on."""
    by_insider: bool | None = None
    """Whether its author is a member or a collaborator, where the forge says so unasked."""


class PullState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


class Pull(Model):
    number: int
    url: str
    state: PullState
    branch: str
    head: Commit | None
    """The tip of its branch, unless the forge has lost track of that."""
    target: str
    body: str
    conflicts: bool | None
    """Whether it conflicts with its target. None while the forge does not know."""


class FailingCheck(Model):
    id: str
    """Differs for each run of the check."""
    name: str
    summary: str
    url: str
    log_route: str | None = None
    """Where on the forge its log is. A CI service outside the forge has none."""


class IssueLink(Model):
    """The issue that a goal is for, and that its pull request closes."""

    repository: Repository
    number: int
    gets_comment: bool = False
    """Whether the issue gets a comment with the goal's outcome, which is kept up to date."""


def extract_managed_section(description: str) -> str:
    """Return Purrallel's part of a pull request's description, if it has one."""
    begin, end = description.find(PULL_BEGIN), description.rfind(PULL_END)
    return description[begin : end + len(PULL_END)] if 0 <= begin < end else ""


def parse_pull_number(url: str) -> int:
    """Return a pull request's number. Every forge ends its address with that."""
    return int(url.rpartition("/")[2])
