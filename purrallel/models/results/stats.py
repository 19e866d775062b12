"""The figures that say whether handing work to agents pays. `stats --json` prints them."""

from datetime import date

from purrallel.models.views import Cost, View


class Figures(View):
    """Totals and rates over some goals. A figure that cannot be computed yet is None, not zero."""

    goals: int
    delivered: int
    failed: int
    cost: Cost
    time_to_evidence_s: float | None
    """The median time from a goal's submission to the first judgement of a candidate."""
    cost_per_delivery: Cost | None
    """All that was spent, including on failures, divided by the number of deliveries."""
    rework: int
    """Attempts that did a task again, after a rejection, a failure or a revision."""
    interventions: int
    """Commands that a person gave about a goal once it was submitted."""
    failure_rate: float | None
    """The share of failures among the goals that were delivered or failed."""
    rollback_rate: float | None
    """The share of deliveries that were rolled back."""


class Day(View):
    """The goals that were submitted on one day, by UTC."""

    day: date
    delivered: int
    answered: int = 0
    failed: int
    cancelled: int
    open: int
    cost: Cost

    @property
    def goals(self) -> int:
        return self.delivered + self.answered + self.failed + self.cancelled + self.open


class Stats(Figures):
    by_agent: dict[str, Figures]
    """Each agent's figures, over the goals that it worked on. Losing a race is not a failure.

    A team's delivery counts for each agent whose work is in it.
    """
    by_day: tuple[Day, ...]
    """One entry for each day on which a goal was submitted."""
