"""The options that `purrallel worker` passes to the worker process."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from purrallel.models.states import Role
from purrallel.support.model import Model
from purrallel.support.units import parse_duration


class WorkerOptions(Model):
    role: tuple[Literal[Role.PROPOSER, Role.VALIDATOR, Role.PROMOTER], ...] = ()
    """The roles to take. By default, every role that the worker has a token for."""
    slots: Annotated[int, Field(ge=1, le=10_000)] | None = None
    drain: Annotated[float, Field(ge=0, le=7 * 24 * 3600), BeforeValidator(parse_duration)] = 0
