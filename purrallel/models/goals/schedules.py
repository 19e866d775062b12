"""Recurring goals, as Furrboard keeps them."""

from datetime import datetime, timedelta
from typing import Annotated

from pydantic import Field

from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import GoalId, ProjectId
from purrallel.support.model import Model

ScheduleId = Annotated[str, Field(pattern=r"^[a-z0-9-]{1,80}$")]
_MAX_CLOCK_SKEW = timedelta(seconds=30)


class Schedule(Model):
    id: ScheduleId
    project: ProjectId
    file: str
    """The goal file that it was read from. Submitting that file again replaces the schedule."""
    when: str
    """As `Recurrence` reads it."""
    branch: str
    """Each goal starts from this branch as it is then."""
    objective: str
    submitted_by: str
    paused: bool = False
    next_at: datetime
    last_at: datetime | None = None
    last_goal: GoalId | None = None
    skipped: str | None = None
    """Why it opened no goal at `last_at`, if it did not."""

    def is_due(self, now: datetime) -> bool:
        """Temporal's clock starts a run, and it may be a little ahead of Furrboard's."""
        return not self.paused and now + _MAX_CLOCK_SKEW >= self.next_at


class DueSchedule(Model):
    """What a promoter needs to find where a schedule's next goal starts."""

    branch: str
    terms: ResolvedSpec
    secrets: dict[str, str] = Field(repr=False)
    """The variables with which git reaches the remote."""
