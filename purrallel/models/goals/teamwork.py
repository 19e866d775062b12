"""What passes between a running attempt and others, as Furrboard keeps it."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from purrallel.models.ids import AttemptId
from purrallel.models.states import AttemptState, Role
from purrallel.support.model import DisplayText, Model


class ReceivedMessage(Model):
    """A message from Purrlink, as an attempt received it."""

    position: Annotated[int, Field(gt=0, lt=2**62)]
    sender: str
    role: Role
    type: str
    body: str
    at: datetime
    """When Purrlink stored it."""


class AppliedMessage(ReceivedMessage):
    applied_at: datetime
    """When the attempt saved it, together with its applied cursor."""


class Question(Model):
    """An agent's request for a person's help."""

    text: DisplayText
    at: datetime


class Teammate(Model):
    attempt: AttemptId
    task: str
    state: AttemptState


class Team(Model):
    """The people and attempts that an attempt can send messages to."""

    submitter: str
    others: tuple[Teammate, ...]
    """The goal's other attempts that are queued or running."""
