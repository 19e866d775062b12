"""A goal's delivery status, derived from the goals that merged, reverted or revised it."""

from collections.abc import Mapping
from enum import StrEnum

from purrallel.git.merge_status import MergeStatus, is_delivered_remotely, list_follow_ups
from purrallel.git.presence import Presence
from purrallel.models.results.summary import is_rollback
from purrallel.models.states import DeliveryMode, GoalState
from purrallel.models.views import GoalView


class DeliveryStatus(StrEnum):
    UNMERGED = "unmerged"
    PULL_REQUEST = "pull request"
    CLOSED = "closed"  # Its pull request was closed without a merge.
    MERGED = "merged"
    ROLLBACK_PROPOSED = "rollback proposed"  # A pull request would revert it.
    ROLLED_BACK = "rolled back"
    REVISED = "revised"


_NOT_MERGED = (DeliveryStatus.UNMERGED, DeliveryStatus.PULL_REQUEST, DeliveryStatus.CLOSED)


def get_delivery_status(
    goal: GoalView, goals: Mapping[str, GoalView], statuses: Mapping[str, MergeStatus]
) -> DeliveryStatus | None:
    """None for a goal that is still open, or that ended with nothing delivered and no revision.

    Furrboard's record decides only where `statuses` has no entry, or the target is on a remote.
    """
    recorded = _get_recorded_status(goal, goals)
    work = get_subject(goal, goals)
    if goal.state is not GoalState.DELIVERED or (status := statuses.get(work.goal)) is None:
        return recorded

    observed = {
        Presence.PRESENT: DeliveryStatus.MERGED,
        Presence.REVERTED: DeliveryStatus.ROLLED_BACK,
    }.get(status.presence)
    if is_rollback(work):  # The goal that it reverts is not among `goals`.
        return (
            recorded
            if observed is DeliveryStatus.MERGED or is_delivered_remotely(work)
            else DeliveryStatus.UNMERGED
        )
    revision = find_delivered_revision(work, goals)
    if revision and recorded is DeliveryStatus.REVISED:
        revision_status = statuses.get(revision.goal)
        is_merged_alone = revision_status and revision_status.presence is Presence.ABSENT
        is_local = not is_delivered_remotely(work)
        return observed if observed and is_merged_alone and is_local else recorded
    if is_delivered_remotely(work):
        # The remote-tracking branch may be outdated, so it can only add a later event.
        is_later = observed is DeliveryStatus.ROLLED_BACK and not _is_restored(work, goals)
        return observed if observed and (is_later or recorded in _NOT_MERGED) else recorded
    return observed or (DeliveryStatus.REVISED if revision else DeliveryStatus.UNMERGED)


def get_subject(goal: GoalView, goals: Mapping[str, GoalView]) -> GoalView:
    """Return the goal whose change `goal` is about: itself, or the one that it rolls back."""
    while is_rollback(goal) and goal.origin and goal.origin.goal in goals:
        goal = goals[goal.origin.goal]
    return goal


def find_delivered_revision(goal: GoalView, goals: Mapping[str, GoalView]) -> GoalView | None:
    """Return the first delivered goal that revises `goal`, or revises one of its merges."""
    merges = [view for view in list_follow_ups(goal, goals) if not is_rollback(view)]
    successors = (goals.get(view.revised_as or "") for view in (goal, *merges))
    revisions = (_find_delivered(view, goals) for view in successors)
    return next((view for view in revisions if view and view not in merges), None)


def _get_recorded_status(goal: GoalView, goals: Mapping[str, GoalView]) -> DeliveryStatus | None:
    if goal.state is not GoalState.DELIVERED:
        return DeliveryStatus.REVISED if goal.revised_as else None

    for follow_up in reversed(goal.sequels):
        last = _find_delivered(goals.get(follow_up.goal), goals)
        if last and last.way is not DeliveryMode.BRANCH:
            return _get_recorded_status(last, goals)
    revision = find_delivered_revision(goal, goals)
    shares_its_pull_request = revision and goal.pull_request == (revision.pull_request or "")
    if revision and (shares_its_pull_request or not is_merged(goal)):
        return DeliveryStatus.REVISED
    if is_merged(goal):
        return DeliveryStatus.ROLLED_BACK if _is_net_revert(goal, goals) else DeliveryStatus.MERGED
    if goal.pull_request_state == "closed":
        return DeliveryStatus.CLOSED
    if goal.way is DeliveryMode.PULL_REQUEST:
        return (
            DeliveryStatus.ROLLBACK_PROPOSED
            if _is_net_revert(goal, goals)
            else DeliveryStatus.PULL_REQUEST
        )
    return DeliveryStatus.UNMERGED


def _is_restored(goal: GoalView, goals: Mapping[str, GoalView]) -> bool:
    """Whether a rollback of the goal has been followed up in turn."""
    return any(
        goals[follow_up.goal].sequels
        for follow_up in goal.sequels
        if follow_up.undo and follow_up.goal in goals
    )


def is_merged(goal: GoalView) -> bool:
    """Whether Furrboard recorded a merge of this goal's own delivery. git may say otherwise."""
    reached = goal.way is DeliveryMode.MERGE or goal.pull_request_state == "merged"
    return reached and goal.state is GoalState.DELIVERED


def has_succeeded(goal: GoalView) -> bool:
    """Whether `goal` was delivered or answered, unless it is a rollback with a closed PR."""
    is_declined = is_rollback(goal) and goal.pull_request_state == "closed"
    return goal.state in (GoalState.DELIVERED, GoalState.ANSWERED) and not is_declined


def _is_net_revert(goal: GoalView, goals: Mapping[str, GoalView]) -> bool:
    """Whether the goal removes the work. The rollback of a rollback puts it back."""
    undone = goals.get(goal.origin.goal) if goal.origin else None
    return is_rollback(goal) and not (undone and _is_net_revert(undone, goals))


def _find_delivered(goal: GoalView | None, goals: Mapping[str, GoalView]) -> GoalView | None:
    """The goal, if it was delivered, or else the first of its revisions that was."""
    if goal is None or has_succeeded(goal):
        return goal
    return _find_delivered(goals.get(goal.revised_as or ""), goals)
