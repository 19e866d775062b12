"""Progress while a goal runs: one line for each attempt, with its phase and its time, and one
for each run of a check that is under way."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext

from rich.console import Group
from rich.live import Live
from rich.prompt import Prompt
from rich.text import Text

from purrallel.commands import ANSWER_TIMEOUT, AnswerAboutFailures
from purrallel.models.errors import Refused
from purrallel.models.results.evidence import RunProgress
from purrallel.models.states import AttemptState, GoalState
from purrallel.models.views import GoalView
from purrallel.support.text import to_one_line
from purrallel.transport.cli.output.lines import (
    format_attempt,
    format_baseline,
    format_questions,
    format_run,
)
from purrallel.transport.cli.output.terminal import err, make_text, notify
from purrallel.transport.cli.session import execute, with_core
from purrallel.transport.formatting.scope import summarize_scope
from purrallel.transport.formatting.suggested_commands import (
    format_known_failing,
    list_base_failures,
)

_QUIET_SECONDS = 30
"""Where lines cannot be redrawn, a routine line is printed after this delay, if it still applies.
A check's run gets a new line at this interval."""
_ROUTINE_STATES = (AttemptState.QUEUED, AttemptState.VALIDATED, AttemptState.ACCEPTED)


class _PromptRequired(Exception):
    """Interrupts the wait for a goal, to prompt the user."""


class _Progress:
    def __init__(self, goal: GoalView) -> None:
        self.goal, self.has_prompted = goal, False
        self._emitted_keys: set[object] = set()
        self._first_seen: dict[object, float] = {}

    def __rich__(self) -> Group:
        lines = [line for _, line in self._iter_lines()]
        for line in lines:
            line.no_wrap, line.overflow = True, "ellipsis"
        return Group(*lines)

    def update(self, goal: GoalView) -> None:
        self.goal = goal
        updates: list[tuple[object, Text]] = [
            (("baseline", index), line) for index, line in enumerate(format_baseline(goal))
        ]
        updates += [(e.plain, e) for attempt in goal.attempts for e in format_questions(attempt)]
        should_prompt = goal.awaits_answer and can_prompt()
        if not (should_prompt or self.has_prompted) and (failing := _get_required_fixes(goal)):
            updates += [
                (("must fix", index), line)
                for index, line in enumerate(_format_failure_notice(goal, failing))
            ]
        if not err.is_terminal:  # A terminal redraws its lines. Anything else gets each change.
            updates += self._iter_lines()
        for key, line in updates:
            if key not in self._emitted_keys:
                self._emitted_keys.add(key)
                err.print(line)
        if should_prompt:
            raise _PromptRequired

    def _iter_lines(self) -> Iterator[tuple[object, Text]]:
        goal = self.goal
        if goal.baseline is None and goal.state is GoalState.RUNNING and not goal.is_question:
            probe_phase = (
                goal.scope.resources.authorisation and "Asking the target for its revision"
            )
            phase = goal.reason or probe_phase or "Running the checks on the base"
            if err.is_terminal or goal.reason or self._count_periods(phase):
                yield phase, make_text((phase, "dim"))
        yield from self._iter_run_lines(goal.goal, goal.progress)
        for attempt in goal.attempts:
            key = (attempt.id, attempt.state, attempt.reason)
            is_routine = attempt.state in _ROUTINE_STATES and not goal.tasks
            is_delayed = attempt.state is AttemptState.QUEUED and attempt.reason
            if err.is_terminal or is_delayed or not is_routine or self._count_periods(key):
                yield key, format_attempt(goal, attempt)
            yield from self._iter_run_lines(attempt.id, attempt.progress)

    def _iter_run_lines(
        self, owner: str, runs: Iterable[RunProgress]
    ) -> Iterator[tuple[object, Text]]:
        for run in runs:
            periods = self._count_periods(key := (owner, run.run, run.check))
            line = format_run(run) if err.is_terminal else make_text(owner) + format_run(run)
            if err.is_terminal or periods or run.idle_seconds:
                yield (key, periods, run.idle_seconds is None), line

    def _count_periods(self, key: object) -> int:
        """Return how many times `_QUIET_SECONDS` have elapsed since the first call with `key`."""
        now = time.monotonic()
        return int((now - self._first_seen.setdefault(key, now)) // _QUIET_SECONDS)


def follow_goal(goal: GoalView) -> GoalView:
    """Show a goal's progress on standard error, and return it once it ends or needs review."""
    if goal.state is not GoalState.RUNNING:
        return goal
    err.print(make_text("Goal ", (goal.goal, "bold"), f": {to_one_line(goal.objective, 100)}"))
    for line in summarize_scope(goal.scope):
        notify(f"  {line}")
    progress = _Progress(goal)
    while True:
        try:
            with Live(progress, console=err, transient=True) if err.is_terminal else nullcontext():
                ended = with_core(lambda core: core.wait(goal.goal, progress.update))
        except _PromptRequired:
            _confirm_base_failures(progress.goal)
            progress.has_prompted = True
        else:
            if err.is_terminal:
                err.print()
            return ended


def can_prompt() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def _get_required_fixes(goal: GoalView) -> list[str]:
    """Return the base's failing tests that the agent will be required to fix."""
    has_work = goal.origin or goal.revises or any(attempt.carries for attempt in goal.attempts)
    is_early = goal.state is GoalState.RUNNING and not has_work
    counts = goal.baseline.checks if goal.baseline and is_early else ()
    return list_base_failures(counts, goal.known_failing)


def _format_failure_notice(goal: GoalView, failing: list[str]) -> Iterator[Text]:
    retry_command = f"purrallel retry {goal.goal} {format_known_failing(failing)}"
    yield make_text(("The agent must make those pass. To let them keep failing:", "yellow"))
    yield make_text((f"  purrallel cancel {goal.goal} && {retry_command}", "cyan"))


def _confirm_base_failures(goal: GoalView) -> None:
    failing, answer = _get_required_fixes(goal), "y"
    if failing:
        minutes = int(ANSWER_TIMEOUT.total_seconds() / 60)
        notify(f"Nothing has been spent yet. With no answer in {minutes} minutes, it is y.")
        question = "Must the agent make those pass? y: yes, n: they may go on failing, c: cancel"
        answer = Prompt.ask(question, console=err, choices=list("ync"), default="y")
    if answer == "c":
        with_core(lambda core: core.cancel(goal.goal))
    else:
        known = ("all",) if answer == "n" else ()
        try:
            execute(AnswerAboutFailures(goal=goal.goal, known_failing=known))
        except Refused as refusal:  # The answer came too late.
            notify(str(refusal))
