"""The follow-up actions on a goal's page. Each is listed only while it applies."""

from typing import NamedTuple

from purrallel.client.stack.console_requests import Action
from purrallel.models.ids import GoalId
from purrallel.models.results.summary import get_conclusion, is_rollback
from purrallel.models.states import GoalState
from purrallel.models.views import GoalView
from purrallel.transport.console.session import ConsoleSession
from purrallel.transport.formatting.delivery_status import DeliveryStatus
from purrallel.transport.formatting.work_item import WorkItem


class FollowUpAction(NamedTuple):
    action: Action
    label: str
    goal: GoalId


def list_follow_up_actions(
    session: ConsoleSession, work_item: WorkItem, goal: GoalView
) -> list[FollowUpAction]:
    """List the actions for `goal`, or else for the current goal of its work item."""
    if not (session.may("follow-up", goal.project) and work_item.current.state.ended):
        return []
    actions = filter(
        None, [_find_action(work_item, work_item.current), _find_action(work_item, goal)]
    )
    return list({action.action: action for action in actions}.values())


def _find_action(work_item: WorkItem, goal: GoalView) -> FollowUpAction | None:
    if goal.is_question:
        return None
    if goal.state in (GoalState.FAILED, GoalState.CANCELLED):
        is_last = goal.goal == work_item.goals[-1].goal
        return (
            FollowUpAction("retry", "Retry", goal.goal)
            if is_last and not is_rollback(goal)
            else None
        )
    if get_conclusion(goal):
        return None
    subject = work_item.lead if is_rollback(goal) else goal
    status = work_item.get_status(goal)
    if status is DeliveryStatus.UNMERGED:
        return FollowUpAction("merge", "Merge", subject.goal)
    return (
        FollowUpAction("rollback", "Roll back", subject.goal)
        if status is DeliveryStatus.MERGED
        else None
    )
