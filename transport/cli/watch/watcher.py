"""The loop of `purrallel watch`: passes over the forge, and waiting for goals in between."""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial

from purrallel.forges.api import ForgeError
from purrallel.forges.forge import Forge
from purrallel.models.errors import BadInput, Code, PurrallelError, Refused, Unavailable
from purrallel.models.states import GoalState
from purrallel.models.views import GoalView, WatchState
from purrallel.support.text import to_one_line
from purrallel.support.units import format_duration
from purrallel.transport.cli.output.terminal import ExitCode, notify, print_error
from purrallel.transport.cli.session import get_goal, with_core
from purrallel.transport.cli.watch import issues
from purrallel.transport.cli.watch.poll import CommitPairs, PollContext
from purrallel.transport.cli.watch.pull_requests import PullRequestTracker, format_pull_subject
from purrallel.transport.cli.watch.setup import WatchConfig

_GOAL_POLL_INTERVAL, _CLOSED_POLL_INTERVAL, _COMMENT_TIMEOUT = 1, 3600, 120  # Seconds.
_NO_CAPACITY_CODES = (Code.NO_SLOT, Code.NOT_YET)

Step = Callable[[PollContext], GoalView | None]
"""Looks at one issue or pull request, and returns any goal that it opens."""


@dataclass
class Watcher:
    setup: WatchConfig
    forge: Forge
    on_stop: Callable[[GoalView], None]
    """Called when a goal ends or needs review."""
    worst_error: ExitCode = ExitCode.DELIVERED
    _running: set[str] = field(default_factory=set)
    _waiting: dict[str, str] = field(default_factory=dict)
    """The issues and pull requests that wait for capacity, each with the reason."""
    _changed: set[str] = field(default_factory=set)
    """The goals whose issue may be due a new comment."""
    _notified: set[str] = field(default_factory=set)
    _clean_merges: CommitPairs = field(default_factory=dict)
    _next_closed_poll: float = 0

    def run_once(self) -> None:
        """Make one pass and wait for its goals, starting deferred ones as capacity frees up."""
        self._poll()
        while self._running:
            if self._poll_stopped_goals() and self._waiting:
                self._poll(only=set(self._waiting))
        for subject, reason in self._waiting.items():
            notify(f"{subject.capitalize()} is left for a later pass: {reason}")
        deadline = time.monotonic() + _COMMENT_TIMEOUT
        for name in self._changed:
            while (
                any(effect.due for effect in get_goal(name).effects) and time.monotonic() < deadline
            ):
                time.sleep(0.2)

    def run_forever(self, interval: float) -> None:
        while True:
            next_pass = time.monotonic() + interval
            try:
                self._poll()
                self._changed.clear()
                while time.monotonic() < next_pass:
                    if self._poll_stopped_goals() and self._waiting:
                        self._poll(only=set(self._waiting))
            except Unavailable as error:
                if isinstance(error, ForgeError) and error.status == 401:
                    raise
                print_error(f"{error} Trying again in {format_duration(interval)}.")
                time.sleep(interval)

    def _poll(self, only: Collection[str] | None = None) -> None:
        poll = PollContext(
            self.setup,
            self.forge,
            self._fetch_state(),
            can_write=cache(self.forge.can_write),
            fetch_tip=cache(self.setup.remotes.fetch_target),
            clean_merges=self._clean_merges,
            notify_once=self._notify_once,
        )
        self._waiting.clear()
        for subject, step in self._iter_steps(poll.state):
            if (only is None or subject in only) and self._run_step(subject, partial(step, poll)):
                poll = replace(poll, state=self._fetch_state())
        if self._waiting:  # Another watcher may have used the capacity meanwhile.
            self._fetch_state()

    def _fetch_state(self) -> WatchState:
        state = with_core(lambda core: core.get_watch_state(self.setup.project, self.setup.source))
        # An earlier watcher may have been killed while its goals were running.
        self._running |= {e.goal for e in state.triggered if e.state is GoalState.RUNNING}
        return state

    def _iter_steps(self, state: WatchState) -> Iterator[tuple[str, Step]]:
        """Pull requests come first, so that work is finished before more is begun."""
        with_closed = time.monotonic() >= self._next_closed_poll
        if with_closed:
            self._next_closed_poll = time.monotonic() + _CLOSED_POLL_INTERVAL
        repo_prefix = f"{self.setup.repository.repository}/".lower()
        for goal in state.pull_requests:
            is_this_repo = f"/{repo_prefix}" in (goal.pull_request or "").lower()
            if is_this_repo and (with_closed or goal.pull_request_state is None):
                self._changed.add(goal.goal)
                yield format_pull_subject(goal), partial(_process_pull, goal)
        if not (labelled := self.forge.list_labelled_issues(self.setup.label)):
            self._notify_once(f"No open issue has the label {self.setup.label}.")
        for issue in labelled:
            yield (
                issues.format_issue_subject(issue.number),
                partial(issues.submit_issue, number=issue.number),
            )

    def _run_step(self, subject: str, step: Callable[[], GoalView | None]) -> bool:
        """Run `step`, isolating its errors from other steps. Return whether a goal was opened."""
        try:
            goal = step()
        except PurrallelError as error:
            code = error.code if isinstance(error, Refused) else None
            if code in _NO_CAPACITY_CODES:
                self._waiting[subject] = str(error)
                self._notify_once(
                    f"{subject.capitalize()} has to wait: {error}", key=subject + code
                )
            elif isinstance(error, ForgeError) and error.status in (401, 429):
                raise
            elif code != Code.CONFLICT:  # That is another watcher, which was quicker.
                self._report_failure(subject, error)
            return code == Code.CONFLICT
        if goal:
            self._running.add(goal.goal)
            request = goal.revises.comments[-1] if goal.revises and goal.revises.comments else None
            headline = to_one_line((request or goal.objective).partition("\n")[0], 100)
            notify(f"{subject.capitalize()} has the goal {goal.goal}: {headline}")
        return goal is not None

    def _report_failure(self, subject: str, error: PurrallelError) -> None:
        code = ExitCode.BAD_INPUT if isinstance(error, BadInput | Refused) else ExitCode.ENVIRONMENT
        self.worst_error = max(self.worst_error, code)
        self._notify_once(
            f"{subject.capitalize()} could not be worked on. {error}", emit=print_error
        )

    def _poll_stopped_goals(self) -> bool:
        """Sleep for one interval, report each stopped goal, and return whether there was one."""
        time.sleep(_GOAL_POLL_INTERVAL)
        goals = map(get_goal, sorted(self._running))
        stopped = [view for view in goals if view.state is not GoalState.RUNNING]
        for goal in stopped:
            self._running.remove(goal.goal)
            self._changed.add(goal.goal)
            self.on_stop(goal)
        return bool(stopped)

    def _notify_once(self, text: str, key: str = "", emit: Callable[[str], None] = notify) -> None:
        if (key or text) not in self._notified:
            self._notified.add(key or text)
            emit(text)


def _process_pull(goal: GoalView, poll: PollContext) -> GoalView | None:
    return PullRequestTracker(poll, goal).process()
