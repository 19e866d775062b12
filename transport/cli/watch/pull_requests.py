"""Following one pull request: revising it when that is called for, and recording how it ends."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from purrallel.client import pull_branches
from purrallel.commands import RecordPullRequest
from purrallel.models.errors import Refused
from purrallel.models.goals.forge import Comment, Pull, PullState, parse_pull_number
from purrallel.models.goals.spec import TESTS_FIRST
from purrallel.models.goals.triggers import PullRequestEnd, Trigger
from purrallel.models.money import MILLION
from purrallel.models.states import GoalState
from purrallel.models.views import GoalView
from purrallel.support.text import format_count
from purrallel.transport.cli.output.terminal import notify
from purrallel.transport.cli.session import execute, with_core
from purrallel.transport.cli.watch import feedback
from purrallel.transport.cli.watch.feedback import Feedback
from purrallel.transport.cli.watch.poll import PollContext

_END_STATES: dict[PullState, PullRequestEnd] = {
    PullState.MERGED: "merged",
    PullState.CLOSED: "closed",
}
_INHERITED_OPTIONS = {
    "objective",
    "message",
    "chief",
    *TESTS_FIRST,
    "checks",
    "hidden_checks",
    "hidden_files",
}
"""The options of `watch` that do not apply to a revision, which keeps its goal's own."""
_INHERITED_OPTIONS |= {"repo", "base", "into", "pr", "draft"}


def format_pull_subject(goal: GoalView) -> str:
    return f"pull request {parse_pull_number(goal.pull_request or '')}"


@dataclass(frozen=True)
class PullRequestTracker:
    poll: PollContext
    goal: GoalView
    """The pull request's latest goal."""

    def process(self) -> GoalView | None:
        """Return the revision that was opened, if one was."""
        goal, end = self.goal, _END_STATES.get(self._pull.state)
        if end != goal.pull_request_state:
            self._record_state(end)
        if end or goal.state in (GoalState.RUNNING, GoalState.AWAITING_APPROVAL):
            return None
        if goal.state is GoalState.BLOCKED:
            return self._retry_on_new_head() if self._has_external_push() else None
        return self._revise()

    @cached_property
    def _pull(self) -> Pull:
        return self.poll.forge.get_pull(parse_pull_number(self.goal.pull_request or ""))

    @cached_property
    def _goals(self) -> list[GoalView]:
        """The goals of this pull request, oldest first."""
        goals = with_core(lambda core: core.list_related_goals(self.goal.goal))
        return [view for view in goals if view.pull_request == self.goal.pull_request]

    @cached_property
    def _rounds(self) -> list[Trigger]:
        return [
            triggered.trigger for triggered in self.poll.find_goals(format_pull_subject(self.goal))
        ]

    def _record_state(self, end: PullRequestEnd | None) -> None:
        if end and self.goal.trigger and not self.goal.state.ended:
            # It was just accepted, and will find the pull request ended.
            with suppress(Refused):
                with_core(lambda core: core.cancel(self.goal.goal))
        for view in self._goals:  # The latest comes last, so that a restart finishes this.
            execute(RecordPullRequest(goal=view.goal, state=end))
        notify(f"{self._pull.url} is {end or 'open again'}: {self.goal.goal}")

    def _has_external_push(self) -> bool:
        """Whether an external push blocks the revision from updating the pull request."""
        start_pull = self.goal.revises and self.goal.revises.pull
        return bool(start_pull and self._pull.head not in (None, start_pull.head, self.goal.commit))

    def _retry_on_new_head(self) -> GoalView | None:
        if not self._has_rounds_left():
            return None
        goal, options = self.goal.goal, self._build_options()
        trigger, pace = self._build_trigger(()), self.poll.setup.pace
        return with_core(
            lambda core: core.retry(goal, options, notify=notify, trigger=trigger, pace=pace)
        )

    def _revise(self) -> GoalView | None:
        unanswered = self._iter_new_feedback()
        if (first := next(unanswered, None)) is None or not self._has_rounds_left():
            return None
        goal, options = self.goal.goal, self._build_options()
        comment, answers = feedback.build_request([first, *unanswered])
        more = {"trigger": self._build_trigger(answers), "pace": self.poll.setup.pace}
        return with_core(lambda core: core.revise(goal, comment, options, notify=notify, **more))

    def _iter_new_feedback(self) -> Iterator[Feedback]:
        """Yield what no revision has been asked about. Nothing is fetched before it is needed."""
        forge, pull = self.poll.forge, self._pull
        answered = {name for trigger in self._rounds for name in trigger.answers}
        for comment in feedback.filter_change_requests(forge.list_feedback(pull.number)):
            if feedback.get_comment_id(comment) not in answered and self._is_actionable(comment):
                yield feedback.from_comment(comment)
        if pull.head is None or self._is_head_stale():
            return

        if feedback.get_conflict_id(pull.head) not in answered and (
            files := self._find_conflicts()
        ):
            yield feedback.from_conflict(pull.head, pull.target, files)
        for check in forge.list_failing_checks(pull.head):
            if feedback.get_check_id(pull.head, check) not in answered:
                yield feedback.from_check(pull.head, check, forge.read_log)

    def _find_conflicts(self) -> list[str]:
        """Ask git, since a forge works this out only some time after a push."""
        pull, clean_merges = self._pull, self.poll.clean_merges
        commits = (pull.head, self.poll.fetch_tip(pull.target))
        if clean_merges.get(pull.number) == commits:
            return []
        spec = with_core(lambda core: core.terms(self.goal.goal))
        if not (files := pull_branches.list_target_conflicts(self.goal, spec)):
            clean_merges[pull.number] = commits
        return files

    def _is_head_stale(self) -> bool:
        """Whether the forge still shows the head from before the latest revision was pushed."""
        start_pull = self.goal.revises and self.goal.revises.pull
        is_pushed = self.goal.state is GoalState.DELIVERED
        return bool(
            start_pull and is_pushed and self._pull.head == start_pull.head != self.goal.commit
        )

    def _is_actionable(self, comment: Comment) -> bool:
        """Whether the author has write access, and no manual revision is newer than `comment`."""
        if not self.poll.can_write(comment.author):
            self.poll.notify_once(
                f"{comment.author} has no write access, so what they say on {self._pull.url} "
                "starts nothing."
            )
            return False
        manual = (view for view in self._goals[1:] if view.trigger is None)
        return not any(comment.at < view.created_at for view in manual)

    def _has_rounds_left(self) -> bool:
        if len(self._rounds) < (max_rounds := self.poll.setup.rounds):
            return True
        note = (
            f"The pull request needs more work, "
            f"and the limit of {format_count(max_rounds, 'revision')} is "
            f"reached. Raise --rounds, or use `purrallel revise {self.goal.goal}`."
        )
        if self.goal.pull_request_note != note:
            execute(RecordPullRequest(goal=self.goal.goal, note=note))
        self.poll.notify_once(f"{self._pull.url}: {note}")
        return False

    def _build_trigger(self, answers: tuple[str, ...]) -> Trigger:
        origin = {"source": self.poll.setup.source, "subject": format_pull_subject(self.goal)}
        return Trigger(**origin, round=len(self._rounds) + 1, answers=answers)

    def _build_options(self) -> dict[str, object]:
        """Return the options for a revision. Raise `Refused` if there is no capacity for it."""
        setup, goal_budget = self.poll.setup, self.goal.scope.volume.budget
        budgets = [
            setup.spec.budget,
            None if goal_budget is None else Decimal(goal_budget) / MILLION,
        ]
        budget = min((limit for limit in budgets if limit is not None), default=None)
        budget = setup.spec.budget if "budget" in setup.options else budget
        self.poll.require_capacity(budget)
        return {k: v for k, v in setup.options.items() if k not in _INHERITED_OPTIONS} | {
            "budget": budget
        }
