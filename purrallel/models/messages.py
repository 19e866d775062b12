"""What travels over Purrlink. A message is context: whatever it says, it changes nothing."""

import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from purrallel.models.errors import BadInput
from purrallel.models.ids import AttemptId, Digest, EngagementId, GoalId, ProjectId
from purrallel.models.states import AttemptState, GoalState, Role
from purrallel.models.views import Receipt, View
from purrallel.support.model import Model

MAX_BODY_LENGTH = 16_000
"""The most characters in a message's body."""

_CHANNEL = "[a-z0-9][a-z0-9._-]{0,63}"

Channel = Annotated[str, Field(pattern=f"^{_CHANNEL}$")]
Cursor = Annotated[int, Field(ge=0, lt=2**62)]


def validate_channel(name: str) -> Channel:
    if not re.fullmatch(_CHANNEL, name):
        raise BadInput("Name a channel in up to 64 small letters, digits, `.`, `_` and `-`.")
    return name


class Route(StrEnum):
    DIRECT = "direct"
    ROLE = "role"  # RoleBus
    CHANNEL = "channel"  # EngagementBus
    # No client can publish on these two.
    EVENT = "event"
    REPLY = "reply"


class MessageType(StrEnum):
    HELP = "help"
    CONTRACT = "contract"
    DECISION = "decision"
    EVIDENCE = "evidence"


class BoardEvent(View):
    """A goal or one of its attempts changed state. It has ids and states, and never any text."""

    revision: int
    """The command's place in the audit log."""
    command: str
    project: ProjectId
    goal: GoalId
    state: GoalState
    attempts: dict[AttemptId, AttemptState]
    """The new states of the attempts that changed."""


class Message(View):
    op: Literal["message"] = Field(default="message", exclude=True, repr=False)
    position: int
    """Its place in the engagement's log. Positions rise, with gaps."""
    id: str
    at: datetime
    route: Route
    to: str
    sender: str | None = None
    """The account or attempt whose token sent the message, or None if Furrboard sent it."""
    role: Role | None = None
    type: MessageType | None = None
    body: str = ""
    artifacts: tuple[Digest, ...] = ()
    """The artifacts that the message refers to. Naming one does not grant access to it."""
    reply_to: int | None = None
    event: BoardEvent | None = None
    receipt: Receipt | None = None


class Ack(View):
    """Confirms that a message is stored. It does not mean that anyone has read or acted on it."""

    id: str
    position: int
    duplicate: bool
    """Whether the message was already stored, at `position`, and so not delivered again."""


class Selection(Model):
    """What to read. By default, what was sent to the reader or to one of its roles."""

    attempt: AttemptId | None = Field(default=None, min_length=1, max_length=200)
    """If given, read the messages to and from this attempt instead of the reader's own."""
    channels: tuple[Channel, ...] = Field(default=(), max_length=32)
    events: bool = False
    """Whether to also read the board's events, for the projects in which the reader has a role."""


class AccountRoles(View):
    """The account that a token belongs to, and its roles."""

    engagement: EngagementId
    account: str
    roles: dict[str, Role]
    """The role in each project. The key `*` stands for the whole engagement."""
