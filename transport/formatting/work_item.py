"""A work item is a goal with its revisions, retries, merges and rollbacks.

The console and `purrallel show` both take its current state and its wording from here.
"""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from purrallel.git.merge_status import MergeStatus, read_merge_statuses
from purrallel.models.ids import GoalId
from purrallel.models.results.summary import (
    format_reason,
    format_rollback_command,
    get_conclusion,
    is_rollback,
    summarize_goal,
)
from purrallel.models.scope import Scope
from purrallel.models.states import DeliveryMode, GoalState
from purrallel.models.views import Cost, GoalView
from purrallel.support.text import to_one_line
from purrallel.transport.formatting.delivery_status import (
    DeliveryStatus,
    get_delivery_status,
    get_subject,
    has_succeeded,
)


@dataclass(frozen=True)
class WorkItem:
    goals: Sequence[GoalView]
    """Oldest first."""
    statuses: Mapping[str, MergeStatus] = field(default_factory=dict)
    """What git shows of each delivered goal. It is empty if no checkout can be read."""

    @classmethod
    async def load(
        cls, goal: GoalView, read: Callable[[GoalId], Awaitable[list[GoalView]]]
    ) -> WorkItem:
        """Return the work item of `goal`. `read` fetches its goals, unless it has only one."""
        goals = await read(goal.goal) if goal.story or goal.revised_as or goal.sequels else [goal]
        return cls([goal if member.goal == goal.goal else member for member in goals])

    def read_repository(self) -> WorkItem:
        """Return a copy with the checkout's merge statuses. This blocks while git runs."""
        return replace(self, statuses=read_merge_statuses(self.goals))

    @cached_property
    def current(self) -> GoalView:
        """The goal that decides the present state: one that is open, or else the last to succeed.

        `purrallel.domain.store.queries.work_items` has the same rule in SQL.
        """
        return max(
            self.goals, key=lambda e: (not e.state.ended, has_succeeded(e), _get_last_activity(e))
        )

    @property
    def lead(self) -> GoalView:
        """The goal to read first: the current one, or the one whose work it merged or reverted."""
        goal = self.current
        while goal.state.ended and goal.origin:
            goal = self._by_id[goal.origin.goal]
        return goal

    @property
    def objective(self) -> str:
        return next(member.objective for member in reversed(self.goals) if not is_rollback(member))

    @property
    def state(self) -> str:
        return self.state_of(self.current)

    @property
    def last_active(self) -> datetime:
        return max(map(_get_last_activity, self.goals))

    @property
    def cost(self) -> Cost:
        costs = [member.cost for member in self.goals]
        bounds = [member.at_most if member.unknown else member.usd for member in costs]
        unknown = any(member.unknown for member in costs)
        at_most = sum(filter(None, bounds)) if unknown and None not in bounds else None
        return Cost(usd=sum(member.usd for member in costs), unknown=unknown, at_most=at_most)

    def get_status(self, goal: GoalView) -> DeliveryStatus | None:
        return get_delivery_status(goal, self._by_id, self.statuses)

    def state_of(self, goal: GoalView) -> str:
        """Return a short label for the state or delivery status of `goal`."""
        delivery_status = self.get_status(goal)
        if goal.state is GoalState.FAILED or delivery_status is None:
            return goal.state.replace("_", " ")
        if delivery_status is DeliveryStatus.UNMERGED:
            return get_conclusion(goal) or goal.state
        return delivery_status

    def step_of(self, goal: GoalView) -> str:
        """Say what one goal was opened for."""
        if goal.origin:
            return f"Rollback from {goal.into}" if is_rollback(goal) else f"Merge into {goal.into}"
        if goal.revises:
            return "Revision" if self.request_of(goal) else "Retry"
        if goal.is_question:
            return "Question"
        return "Investigation" if goal.scope.resources.authorisation else "Goal"

    def request_of(self, goal: GoalView) -> str | None:
        """Return the first paragraph of the comment that a revision answers."""
        if not (goal.revises and goal.revises.comments):
            return None
        earlier = self._by_id.get(goal.revises.goal)
        inherited = earlier.revises.comments[-9:] if earlier and earlier.revises else ()
        is_retry = goal.revises.comments == inherited
        return None if is_retry else goal.revises.comments[-1].strip().partition("\n\n")[0]

    @property
    def where(self) -> str | None:
        """Say where the work is now. None if nothing has been delivered, or more is under way."""
        return self.get_location(self.current)

    def get_location(self, goal: GoalView) -> str | None:
        delivery_status = self.get_status(goal)
        target, subject = self.get_target(goal), get_subject(goal, self._by_id)
        if get_conclusion(goal) or delivery_status is None:
            return None
        return {
            DeliveryStatus.MERGED: f"Merged into {target}",
            DeliveryStatus.ROLLED_BACK: f"Rolled back from {target}",
            DeliveryStatus.ROLLBACK_PROPOSED: f"A pull request would roll it back from {target}",
            DeliveryStatus.PULL_REQUEST: f"In a pull request for {target}",
            DeliveryStatus.CLOSED: "Its pull request was closed without a merge",
            DeliveryStatus.UNMERGED: self._describe_unmerged(subject),
        }.get(delivery_status)

    def get_target(self, goal: GoalView) -> str:
        """Return the branch that the goal's change is merged into or rolled back from."""
        status = self.statuses.get(get_subject(goal, self._by_id).goal)
        if status and status.target and not goal.pull_request:
            return status.target
        return goal.into or "your branch"

    def has_branch(self, goal: GoalView) -> bool:
        return goal.goal not in self.statuses or self.statuses[goal.goal].has_branch

    def _describe_unmerged(self, goal: GoalView) -> str:
        has_branch = self.has_branch(goal)
        branch = f"on the branch {goal.branch}" if has_branch else f"{goal.branch} was deleted"
        if goal.way is DeliveryMode.MERGE:
            return f"No longer in {goal.into}; {branch}"
        return f"On the branch {goal.branch}" if has_branch else f"Not merged; {branch}"

    @property
    def caveats(self) -> list[str]:
        """Say what the present state leaves out."""
        last = self.goals[-1]
        note = last.pull_request_note if last.pull_request_state is None else None
        return [
            *self._describe_last_failure(),
            *self._describe_earlier_merges(),
            *filter(None, [note]),
        ]

    def summary(self, goal: GoalView) -> dict[str, list[str]]:
        """Return the summary of `goal`, with its current rollback plan."""
        parts = summarize_goal(goal)
        if "Rollback" in parts and (rollback_plan := self._get_rollback_plan(goal)):
            parts["Rollback"] = [rollback_plan]
        return parts

    def scope_of(self, goal: GoalView) -> Scope:
        """Return the scope of `goal`, with its current rollback plan."""
        as_submitted, *lasting = goal.scope.reversibility.split("; ")
        today = "; ".join([self._get_rollback_plan(goal) or as_submitted, *lasting])
        return goal.scope.model_copy(update={"reversibility": today})

    @cached_property
    def _by_id(self) -> dict[str, GoalView]:
        return {member.goal: member for member in self.goals}

    def _describe_last_failure(self) -> Iterator[str]:
        last = max(self.goals, key=_get_last_activity)
        if last is self.current or not self.current.state.ended:
            return
        step = self.step_of(last)
        step = f"Its {step[0].lower()}{step[1:]}"
        if last.state is GoalState.FAILED:
            yield f"{step} failed: {to_one_line(format_reason(last), 200)}"
        else:
            yield f"{step} was {'declined' if last.pull_request_state else 'cancelled'}"

    def _describe_earlier_merges(self) -> Iterator[str]:
        if self.get_status(self.current) not in (
            DeliveryStatus.MERGED,
            DeliveryStatus.ROLLBACK_PROPOSED,
        ):
            merged = (goal for goal in self.goals if self.get_status(goal) is DeliveryStatus.MERGED)
            with_target = (goal for goal in merged if goal.into or goal.goal in self.statuses)
            for target in dict.fromkeys(map(self.get_target, with_target)):
                yield f"What was merged earlier is still in {target}"

    def _get_rollback_plan(self, goal: GoalView) -> str | None:
        delivery_status = self.get_status(goal)
        if delivery_status is DeliveryStatus.MERGED:
            return format_rollback_command(goal)
        if delivery_status is DeliveryStatus.UNMERGED and goal.way is DeliveryMode.MERGE:
            return f"none is needed: {goal.into} no longer has it"
        if is_rollback(goal) and not goal.sequels:
            restore_hint = f"purrallel rollback {goal.goal} puts the work back"
            return restore_hint if delivery_status is DeliveryStatus.ROLLED_BACK else None
        return delivery_status and {
            DeliveryStatus.ROLLED_BACK: "none is needed: it was rolled back",
            DeliveryStatus.ROLLBACK_PROPOSED: "merge the pull request that rolls it back",
            DeliveryStatus.CLOSED: "none is needed: its pull request was closed",
            DeliveryStatus.REVISED: f"see {goal.revised_as}, which carries on from it",
        }.get(delivery_status)


def _get_last_activity(goal: GoalView) -> datetime:
    return goal.ended_at or goal.created_at
