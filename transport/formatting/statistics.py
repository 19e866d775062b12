"""The statistics in words, for the terminal and the console alike."""

from purrallel.models.results.stats import Figures
from purrallel.support.units import format_duration
from purrallel.transport.formatting.scope import format_cost

_NONE = "n/a"


def format_figures(figures: Figures) -> list[tuple[str, str, str]]:
    """Return each figure's name, its value, and a note on what it counts."""
    wait, unit_cost = figures.time_to_evidence_s, figures.cost_per_delivery
    return [
        (
            "Time to evidence",
            _NONE if wait is None else format_duration(wait),
            "median, from submission",
        ),
        ("Cost per delivery", format_cost(unit_cost) if unit_cost else _NONE, "failures included"),
        ("Rework", f"{figures.rework:,}", "repeated attempts"),
        ("Interventions", f"{figures.interventions:,}", "commands by people"),
        ("Failure rate", _format_percent(figures.failure_rate), "of delivered and failed"),
        ("Rollback rate", _format_percent(figures.rollback_rate), "of deliveries"),
    ]


def _format_percent(rate: float | None) -> str:
    return _NONE if rate is None else f"{100 * rate:.3g}%"
