"""Changes outside Purrallel: what is proposed, and the separate facts that are known about it."""

import hashlib
from datetime import datetime
from enum import StrEnum
from typing import Annotated, ClassVar, Literal

from pydantic import Field, JsonValue

from purrallel.models.goals.forge import Repository
from purrallel.models.ids import AttemptId, Commit, Digest, EffectId, GoalId
from purrallel.models.policy_decisions import PolicyDecision
from purrallel.support.model import (
    DisplayText,
    Model,
    add_field,
    hash_canonical_json,
    to_canonical_json,
)
from purrallel.support.text import to_one_line

MAX_TEXT_LENGTH = 65_536
"""The most characters in a created artifact, and in a tool call's arguments."""


def hash_normalized_text(text: str) -> Digest:
    """Return a digest that stays the same when a forge tidies the text's white space."""
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()


class _Hashed(Model):
    optional: ClassVar[bool] = False
    """Whether this only reports on a delivery, which therefore stands without it."""

    @property
    def hash(self) -> Digest:
        return hash_canonical_json(self.model_dump(mode="json"))


class _Proposal(_Hashed):
    repeatable: ClassVar[bool] = True
    """Whether the destination makes doing this twice the same as doing it once."""
    observable: ClassVar[bool] = True


class MoveRef(_Proposal):
    """Swap `old` for `new` on a checkout's or a remote's branch. With no `old`, create it."""

    kind: Literal["move_ref"] = "move_ref"
    repo: str
    branch: str
    base: Commit
    old: Commit | None
    new: Commit

    def __str__(self) -> str:
        if self.old is None:
            return f"create the branch {self.branch} at {self.new[:7]}"
        return f"move {self.branch} from {self.old[:7]} to {self.new[:7]}"


class Push(_Proposal):
    """Create a branch on a remote, or add commits to that of an open pull request."""

    kind: Literal["push"] = "push"
    repo: str
    remote: str
    branch: str
    commit: Commit
    onto: Commit | None = add_field(None)
    """Where the branch must still be. With None, it must not exist."""
    pull: int | None = add_field(None)
    """The number of the pull request, which must still be open."""

    def __str__(self) -> str:
        if self.onto:
            return f"push {self.commit[:7]} to {self.branch} on {self.remote}"
        return f"push {self.branch} to {self.remote}"


class PullRequest(_Proposal, Repository):
    kind: Literal["pull_request"] = "pull_request"
    head: str
    target: str
    title: str
    body: str
    draft: bool = add_field(False)

    def __str__(self) -> str:
        what = "a draft pull request" if self.draft else "a pull request"
        return f"open {what} for {self.target} of {self.repository}"


class PullText(_Proposal, Repository):
    """Replace Purrallel's part of a pull request's description."""

    optional = True

    kind: Literal["pull_text"] = "pull_text"
    number: int
    body: str

    @property
    def digest(self) -> Digest:
        return hash_normalized_text(self.body)

    def __str__(self) -> str:
        return f"update the description of pull request {self.number} of {self.repository}"


class CommitStatus(_Proposal, Repository):
    optional = True

    kind: Literal["commit_status"] = "commit_status"
    commit: Commit
    description: str

    @property
    def digest(self) -> Digest:
        return hash_normalized_text(self.description)

    def __str__(self) -> str:
        return f"set the status of {self.commit[:7]} in {self.repository}"


class IssueComment(_Proposal, Repository):
    """Give Purrallel's one comment on an issue this text, whether or not it exists yet."""

    optional = True

    kind: Literal["issue_comment"] = "issue_comment"
    issue: int
    body: str

    @property
    def digest(self) -> Digest:
        return hash_normalized_text(self.body)

    def __str__(self) -> str:
        return f"write the outcome on issue {self.issue} of {self.repository}"


class Webhook(_Proposal):
    """Tell a host of a goal's state. The full URL is a secret, kept with the goal's keys."""

    repeatable = False
    observable = False

    kind: Literal["webhook"] = "webhook"
    host: str
    body: dict[str, JsonValue]

    def __str__(self) -> str:
        return f"tell {self.host} that the goal is {self.body.get('state')}"


class CreateArtifact(_Proposal):
    kind: Literal["create_artifact"] = "create_artifact"
    id: str
    text: str

    @property
    def digest(self) -> Digest:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def __str__(self) -> str:
        return f"create the artifact {self.id}"


class ToolCall(_Hashed):
    """A call of one of the project's own tools."""

    kind: Literal["tool_call"] = "tool_call"
    tool: str
    arguments: dict[str, JsonValue]
    repeatable: bool
    observable: bool

    def __str__(self) -> str:
        return f"call {self.tool} with {to_one_line(to_canonical_json(self.arguments), 200)}"


ForgeWrite = PullRequest | PullText | CommitStatus | IssueComment
Proposal = Annotated[
    MoveRef | Push | ForgeWrite | Webhook | CreateArtifact | ToolCall, Field(discriminator="kind")
]


class EffectState(StrEnum):
    PROPOSED = "proposed"  # No executor has been asked.
    UNKNOWN = "unknown"  # An executor has been asked, and the outcome is not established.
    DONE = "done"
    ABSENT = "absent"  # It has not happened, and nobody who was asked can still make it happen.


class ExecutionReport(StrEnum):
    """What an executor reports about its own try at an effect."""

    DONE = "done"
    REFUSED = "refused"  # Nothing was changed.
    FAILED = "failed"  # It is over, and may have changed something.
    UNANSWERED = "unanswered"  # The destination may still act on it.


class Sample(Model):
    """One observation of a destination, by an observer that does not know the expected state."""

    found: Annotated[tuple[DisplayText, ...], Field(max_length=10_000)] = ()
    """What was seen: commits (newest first), digests, branches, or a tool's keys."""
    detail: DisplayText = ""
    error: DisplayText | None = None
    """Why `found` cannot be relied on."""


class FactKind(StrEnum):
    PROPOSAL = "proposal"
    APPROVAL = "approval"
    DISPATCH = "dispatch"
    EXECUTION = "execution"
    ACKNOWLEDGEMENT = "acknowledgement"
    CONFIRMATION = "confirmation"
    OBSERVATION = "observation"
    SETTLEMENT = "settlement"


class Fact(Model):
    kind: FactKind
    by: str
    at: datetime
    said: str = ""
    """An executor's `Report`, or the result of an observation: present, absent or unclear."""
    detail: DisplayText = ""
    execution: int | None = None
    """Which execution, counted from 1, this begins or acknowledges."""


class DueAction(StrEnum):
    EXECUTION = "execution"
    OBSERVATION = "observation"


class EffectView(Model):
    id: EffectId
    goal: GoalId
    proposal: Proposal
    hash: Digest
    key: str
    """The idempotency key: opaque, and the same for every try."""
    state: EffectState
    due: DueAction | None
    ruling: PolicyDecision | None
    delivers: AttemptId | None
    """The accepted attempt, if this effect is part of its delivery."""
    facts: tuple[Fact, ...]

    def find_last(self, kind: FactKind) -> Fact | None:
        return next((fact for fact in reversed(self.facts) if fact.kind is kind), None)


class ToolResult(Model):
    """What the caller of a tool knows of its outcome, which may be less than Furrboard knows."""

    outcome: Literal["done", "not_done", "unknown", "awaiting_approval"]
    effect: EffectId | None = None
    output: str = ""
