"""What a merge of a delivered goal has to apply, given the present tip of its target."""

from dataclasses import dataclass

from purrallel.git.git import Git
from purrallel.git.merge_status import GoalsById, find_goals, list_deliveries
from purrallel.git.prerequisites import Prerequisite, find_prerequisites, read_prerequisites
from purrallel.git.presence import CommitRange, Presence, find_change
from purrallel.models.errors import BadInput
from purrallel.models.ids import Commit
from purrallel.models.states import DeliveryMode, GoalState
from purrallel.models.views import GoalView


@dataclass(frozen=True)
class MergeTarget:
    git: Git
    branch: str
    tip: Commit

    def find_goal(self, goal: GoalView, work_item: GoalsById) -> tuple[Presence, GoalView]:
        return find_goals(self.git, [goal], work_item, self.tip)[goal.goal]

    def has_goal(self, goal: GoalView, work_item: GoalsById) -> bool:
        return self.find_goal(goal, work_item)[0] is Presence.PRESENT

    def find_unmerged_range(
        self, goal: GoalView, work_item: GoalsById, edited_tip: Commit | None
    ) -> CommitRange | None:
        """Return the part of the goal's branch that the target lacks, or None if it has it all.

        `edited_tip` is the tip of that branch, if a person has committed on it.
        """
        if edited_tip is None:
            if self.has_goal(goal, work_item) or goal.commit is None:
                return None
            return CommitRange(
                goal.commit, self._find_merged_ancestor(goal.commit, goal, work_item)
            )

        for merge in list_deliveries(goal, work_item):
            is_same_work = merge.origin and merge.origin.carry.work.commit == edited_tip
            if is_same_work and self.has_goal(merge, work_item):
                return None
        start = self._find_start(goal, work_item, edited_tip)
        change = CommitRange(edited_tip, start)
        return None if find_change(self.git, change, self.tip) is Presence.PRESENT else change

    def find_prerequisites(self, change: CommitRange) -> list[Prerequisite]:
        return find_prerequisites(self.git, change.base or change.commit, self.tip)

    def find_reverted_base(self, goal: GoalView) -> Prerequisite | None:
        """Return the goal's base commit, if another goal made it and the target has reverted it."""
        if find_change(self.git, CommitRange(goal.base), self.tip) is not Presence.REVERTED:
            return None
        return next((item for item in read_prerequisites(self.git, [goal.base]) if item.goal), None)

    def has_later_version(self, prerequisite: Prerequisite, work_item: GoalsById) -> bool:
        """Return whether the target has a repaired or revised version of `prerequisite`."""
        if (goal := work_item.get(prerequisite.goal or "")) is None:
            return False
        later = (item for item in work_item.values() if item.created_at >= goal.created_at)
        versions = [item for item in later if item.origin is None]
        presences = find_goals(self.git, versions, work_item, self.tip).values()
        return any(presence is Presence.PRESENT for presence, _ in presences)

    def find_fork(self, branch: str, commit: Commit) -> Commit:
        """Return where `branch`, at `commit`, left the target. Raise if it adds nothing to that."""
        fork = self._find_merge_base(branch, commit)
        presence = find_change(
            self.git, CommitRange(commit, None if fork == commit else fork), self.tip
        )
        if fork == commit and presence is Presence.REVERTED:
            raise BadInput(
                f"{self.branch} has merged {branch}, and has reverted {commit[:7]} since. Merge "
                "its goal by id, or `git revert` that revert."
            )
        if fork == commit or presence is Presence.PRESENT:
            raise BadInput(
                f"{self.branch} already has all of {branch}, so there is nothing to merge."
            )
        return fork

    def _find_merge_base(self, branch: str | None, commit: Commit) -> Commit:
        if (merge_base := self.git.try_run("merge-base", self.tip, commit)) is None:
            raise BadInput(f"{branch} has no history in common with {self.branch}.")
        return merge_base

    def _find_start(self, goal: GoalView, work_item: GoalsById, edited_tip: Commit) -> Commit:
        """Return the commit after which an edited branch has work that the target may lack."""
        git, merge_base = self.git, self._find_merge_base(goal.branch, edited_tip)
        if not git.contains_commit(edited_tip, goal.base):
            return merge_base
        is_reverted = git.contains_commit(merge_base, goal.commit or "") and not self.has_goal(
            goal, work_item
        )
        if is_reverted or git.contains_commit(goal.base, merge_base):
            return self._find_merged_ancestor(edited_tip, goal, work_item)
        return merge_base

    def _find_merged_ancestor(self, commit: Commit, goal: GoalView, work_item: GoalsById) -> Commit:
        """Return the latest earlier version under `commit` that is merged, or else the base.

        Applying that version a second time would conflict with its first copy.
        """
        for earlier in reversed(list(work_item.values())):
            is_version = earlier.state is GoalState.DELIVERED and earlier.base == goal.base
            if (
                is_version
                and earlier.commit
                and earlier.commit != commit
                and self.git.contains_commit(commit, earlier.commit)
                and self.has_goal(earlier, work_item)
            ):
                return earlier.commit
        return goal.base


def was_unmerged_at_start(
    prerequisite: Prerequisite, work_item: GoalsById, dependent: GoalView
) -> bool:
    """Return whether `dependent` started from the branch of `prerequisite`, before any merge."""
    if (
        goal := work_item.get(prerequisite.goal or "")
    ) is None or goal.way is not DeliveryMode.BRANCH:
        return False
    deliveries = list_deliveries(goal, work_item)
    return not any(
        e.way is DeliveryMode.MERGE and e.created_at < dependent.created_at for e in deliveries
    )
