"""The request and the response of the process behind `purrallel shell`."""

from pydantic import Field

from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import GoalId
from purrallel.models.snapshots import Snapshot
from purrallel.support.model import Model


class ShellRequest(Model):
    token: str = Field(repr=False)
    goal: GoalId
    terms: ResolvedSpec
    start: Snapshot | None


class ShellResponse(Model):
    work: Snapshot | None = None
    """The work tree as the user left it, if that differs from the start."""
    branch: str = ""
    has_other_changes: bool = False
    """Whether there was a stash, a side branch or an omitted file, which has been reported."""
    was_interrupted: bool = False
