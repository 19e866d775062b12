"""Loads work items, with the merge status from each project's checkout."""

import asyncio
from collections.abc import Collection, Sequence

from purrallel.domain.store.queries.projects import list_projects
from purrallel.git.merge_status import MergeStatus, read_merge_statuses
from purrallel.models.ids import GoalId
from purrallel.models.views import GoalView
from purrallel.transport.console.session import ConsoleSession
from purrallel.transport.formatting.work_item import WorkItem


async def load_work_item(session: ConsoleSession, goal: GoalView) -> WorkItem:
    (work_item,) = await load_work_items(session, [goal])
    return work_item


async def load_work_items(session: ConsoleSession, goals: Sequence[GoalView]) -> list[WorkItem]:
    """Return each goal's work item. A checkout is read once for all of them."""
    groups = [(await WorkItem.load(goal, session.read.get_work_item)).goals for goal in goals]
    statuses = await _read_statuses(session, [goal for group in groups for goal in group])
    return [WorkItem(group, statuses) for group in groups]


async def load_work_items_by_root(
    session: ConsoleSession, root_ids: Collection[GoalId]
) -> dict[GoalId, WorkItem]:
    """Return the work items whose first goals are `root_ids`, in that order."""
    groups = await session.read.load_work_items(root_ids)
    statuses = await _read_statuses(session, [goal for goals in groups.values() for goal in goals])
    return {root_id: WorkItem(goals, statuses) for root_id, goals in groups.items()}


async def _read_statuses(
    session: ConsoleSession, goals: Collection[GoalView]
) -> dict[str, MergeStatus]:
    """A member can register any directory, so read only those that an owner worked in."""
    board = session.read.board
    if board.cluster or not any(goal.commit for goal in goals):
        return {}
    projects = await board.read(list_projects, session.read.identity)
    readable = {project.id for project in projects if project.shell}
    return await asyncio.to_thread(
        read_merge_statuses, [goal for goal in goals if goal.project in readable]
    )
