"""The lines about a goal that both its progress and its report show."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from rich.text import Text

from purrallel.models.results.evidence import RunProgress, TestCounts
from purrallel.models.results.summary import format_test_counts
from purrallel.models.states import AttemptState, GoalState
from purrallel.models.views import AttemptView, GoalView
from purrallel.support.text import to_one_line
from purrallel.support.units import format_duration
from purrallel.transport.cli.output.terminal import make_text
from purrallel.transport.formatting.scope import format_cost

_PHASES = {AttemptState.RUNNING: "agent at work", AttemptState.IN_REVIEW: "validating"}
_STOP_GRACE_PERIOD = timedelta(seconds=5)
_COLOURS = {
    "green": ("delivered", "accepted", "validated", "planned", "answered", "done"),
    "red": ("failed", "rejected"),
    "yellow": ("awaiting_approval", "blocked", "lost", "handed_off"),
    "cyan": ("running", "in_review"),
}


def get_colour(state: GoalState | AttemptState) -> str:
    return next((name for name, states in _COLOURS.items() if state in states), "dim")


def format_elapsed(start: datetime | None, end: datetime | None) -> str:
    return format_duration(((end or datetime.now(UTC)) - start).total_seconds()) if start else ""


def format_attempt(goal: GoalView, attempt: AttemptView, *, with_reason: bool = True) -> Text:
    phase = _PHASES.get(attempt.state, attempt.state.replace("_", " "))
    if attempt.carries and attempt.state is AttemptState.RUNNING:
        patch = attempt.carries[0]
        phase = "integrating" if patch.joins else "reverting" if patch.undo else "rebasing"
    task, width = goal.task(attempt.task), max((len(e.name) for e in goal.tasks), default=0)
    part = f"{task.name if task else 'whole':<{max(width, 5)}}  " if goal.tasks else ""
    agent = f"{to_one_line(goal.agents[attempt.agent], 24):<24}  " if len(goal.agents) > 1 else ""
    agent = " " * len(agent) if attempt.carries else agent
    cost = f"  {format_cost(attempt.cost)}" if attempt.cost.usd or attempt.cost.unknown else ""
    line = make_text(
        f"{attempt.id:<{len(goal.attempts[-1].id)}}  ",
        (part, "bold"),
        (agent, "dim"),
        (f"{phase:<13}", get_colour(attempt.state)),
        (f"{format_elapsed(attempt.started_at, attempt.ended_at):>6}{cost}", "dim"),
        f"  {to_one_line(attempt.reason, 600)}" if attempt.reason and with_reason else "",
    )
    if (
        attempt.holds_slot
        and attempt.ended_at
        and attempt.ended_at < datetime.now(UTC) - _STOP_GRACE_PERIOD
    ):
        hint = f" (not known to have stopped; once it has: purrallel attest {attempt.id})"
        line += make_text((hint, "yellow"))
    return line


def format_run(run: RunProgress) -> Text:
    return make_text((f"  {run}", "yellow" if run.idle_seconds else "dim"))


def format_questions(attempt: AttemptView) -> Iterator[Text]:
    for question in attempt.questions:
        yield make_text(
            (f"{attempt.id} asks for help: ", "yellow"), to_one_line(question.text, 2000)
        )
    if attempt.questions and attempt.state is AttemptState.RUNNING:
        yield make_text((f'Answer it with: purrallel say {attempt.id} "…"', "cyan"))


def format_baseline(goal: GoalView, *, with_skipped: bool = False) -> Iterator[Text]:
    for counts in goal.baseline.checks if goal.baseline else ():
        yield from format_baseline_lines(counts, f"On the base ({goal.base[:7]}), ", with_skipped)


def format_baseline_lines(
    counts: TestCounts, prefix: str, with_skipped: bool = True
) -> Iterator[Text]:
    yield make_text(prefix + format_test_counts(counts))
    if counts.per_test:
        yield from _format_test_names("fails", "red", counts.failing[:10], counts.failed)
    if counts.per_test and with_skipped:
        yield from _format_test_names("skipped", "yellow", counts.skipping[:3], counts.skipped)


def _format_test_names(
    label: str, style: str, names: tuple[str, ...], total: int
) -> Iterator[Text]:
    for name in names:
        yield make_text((f"  {label:<8}", style), to_one_line(name, 200))
    if total > len(names):
        yield make_text((f"  {label:<8}", style), f"and {total - len(names):,} more")
