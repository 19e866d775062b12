"""What opens a goal when no person does, and the limits that such goals are opened within."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from purrallel.models.errors import Code, Refused
from purrallel.models.goals.spec import Count
from purrallel.models.ids import GoalId
from purrallel.models.money import Dollars, Micros, format_usd, to_micros
from purrallel.models.states import GoalState
from purrallel.support.model import Model
from purrallel.support.text import format_count

_Label = Annotated[str, Field(min_length=1, max_length=500)]
PullRequestEnd = Literal["merged", "closed"]


class Trigger(Model):
    """Furrboard opens one goal for each `source`, `subject` and `round`, whoever asks."""

    source: _Label
    """A repository on a forge, or a schedule."""
    subject: _Label
    """An issue or a pull request of that repository, or the time at which the schedule ran."""
    round: Annotated[int, Field(ge=0, le=1000)] = 0
    """For a revision of a pull request, its number, counted from 1."""
    answers: Annotated[tuple[_Label, ...], Field(max_length=200)] = ()
    """The ids of the comments, failing checks and conflicts that such a revision answers."""

    def __str__(self) -> str:
        return f"{self.subject} of {self.source}" + (f", round {self.round}" if self.round else "")


class TriggeredGoal(Model):
    """A goal that a trigger opened."""

    goal: GoalId
    state: GoalState
    trigger: Trigger
    money: Micros
    """What it may yet spend, with what it has spent unless it ended over 24 hours ago."""


class TriggerLimits(Model):
    """The limits on all the goals of one source."""

    at_once: Annotated[Count, Field(le=100)]
    daily_budget: Dollars | None

    def require_capacity(self, others: Sequence[TriggeredGoal], budget: Dollars | None) -> None:
        """Refuse a new goal with this budget, if that and the `others` could pass a limit."""
        running = sum(goal.state is GoalState.RUNNING for goal in others)
        if running >= self.at_once:
            raise Refused(
                Code.NO_SLOT, f"--at-once allows {format_count(self.at_once, 'running goal')}."
            )
        if self.daily_budget is None:
            return
        if budget is None:
            raise Refused(Code.BAD_INPUT, "Under a daily budget, each goal needs a budget too.")
        used, limit = sum(goal.money for goal in others), to_micros(self.daily_budget)
        if used + to_micros(budget) > limit:
            raise Refused(
                Code.NOT_YET,
                f"{format_usd(used)} of the daily budget of {format_usd(limit)} is spent or "
                f"set aside, and a goal "
                f"may take {format_usd(to_micros(budget))}.",
            )
