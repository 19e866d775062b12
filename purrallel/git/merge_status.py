"""Whether a goal is merged or rolled back, read from git.

Furrboard records what Purrallel did to a branch, but not what a person did to it afterwards.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from purrallel.git.checkout import Checkout
from purrallel.git.git import Git, GitError
from purrallel.git.presence import CommitRange, Presence, find_changes
from purrallel.models.errors import BadInput
from purrallel.models.ids import Commit
from purrallel.models.remotes import is_remote
from purrallel.models.results.summary import is_rollback
from purrallel.models.states import DeliveryMode, GoalState
from purrallel.models.views import GoalView

type GoalsById = Mapping[str, GoalView]


class MergeStatus(NamedTuple):
    presence: Presence
    target: str | None = None
    """The branch in which the goal's change is present or reverted."""
    has_branch: bool = True
    """Whether the goal's own branch still exists."""


def list_follow_ups(goal: GoalView, goals: GoalsById) -> list[GoalView]:
    """Return the goals that merge or roll back `goal`, at any depth, oldest first.

    That includes the retries of a merge, but not its revisions, which are other changes.
    """

    def walk(parent: GoalView) -> Iterator[GoalView]:
        for follow_up in parent.sequels:
            child = goals.get(follow_up.goal)
            while child and (child.origin or _is_retried_merge(child, goals)):
                yield child
                yield from () if follow_up.undo else walk(child)
                child = goals.get(child.revised_as or "")

    return sorted(walk(goal), key=lambda follow_up: follow_up.created_at)


def list_deliveries(goal: GoalView, goals: GoalsById) -> list[GoalView]:
    """Return the delivered merges of `goal`, newest first, and then `goal` itself."""
    merges = [item for item in reversed(list_follow_ups(goal, goals)) if not is_rollback(item)]
    return [item for item in (*merges, goal) if item.state is GoalState.DELIVERED and item.commit]


def find_goals(
    git: Git, subjects: Collection[GoalView], goals: GoalsById, tip: Commit
) -> dict[str, tuple[Presence, GoalView]]:
    """Return the presence in `tip` of each subject, with the delivery that decides it.

    A merge may have rebased or repaired the change, so the newest delivery that `tip` has decides.
    """
    deliveries = {subject.goal: list_deliveries(subject, goals) for subject in subjects}
    ranges: dict[str, CommitRange] = {
        delivery.goal: CommitRange(delivery.commit, delivery.base)
        for group in deliveries.values()
        for delivery in group
        if delivery.commit
    }
    presences = find_changes(git, ranges.values(), tip)
    if collected := [name for name, change in ranges.items() if change not in presences]:
        copies = _find_by_trailer(git, collected, tip)
        ranges |= copies
        presences |= find_changes(git, copies.values(), tip)

    results: dict[str, tuple[Presence, GoalView]] = {}
    for subject in subjects:
        pairs = ((presences.get(ranges[item.goal]), item) for item in deliveries[subject.goal])
        matches = ((state, item) for state, item in pairs if state and state is not Presence.ABSENT)
        results[subject.goal] = next(matches, (Presence.ABSENT, subject))
    return results


def read_merge_statuses(
    goals: Collection[GoalView], clone: Checkout | None = None
) -> dict[str, MergeStatus]:
    """Return the status of each delivered goal whose repository can be read.

    A cluster's goal has no checkout of its own, and is read from `clone`.
    """
    by_id: GoalsById = {goal.goal: goal for goal in goals}
    by_repository = defaultdict(list)
    for goal in goals:
        if goal.state is GoalState.DELIVERED and goal.commit:
            by_repository[goal.repo].append(goal)

    statuses: dict[str, MergeStatus] = {}
    for repository, subjects in by_repository.items():
        with suppress(BadInput, GitError):
            if checkout := clone if is_remote(repository) else Checkout.discover(Path(repository)):
                statuses |= _read_checkout(checkout, subjects, by_id)
    return statuses


def read_branch_tips(git: Git) -> dict[str, Commit]:
    """Return the tip of each local and remote-tracking branch, by the full name of its ref."""
    listing = ("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/remotes")
    return dict(line.rsplit(" ", 1) for line in git.run_text(*listing).split("\n") if line)


def is_delivered_remotely(goal: GoalView) -> bool:
    """Whether the goal's target is on a remote, of which a checkout may have an outdated copy."""
    return goal.way is DeliveryMode.PULL_REQUEST or is_remote(goal.repo)


def _read_checkout(
    checkout: Checkout, subjects: Sequence[GoalView], goals: GoalsById
) -> dict[str, MergeStatus]:
    git = checkout.git
    tips = read_branch_tips(git)
    defaults = [name.removeprefix("origin/") for name in checkout.list_default_branches()]
    statuses: dict[str, MergeStatus] = {}
    targets: dict[str, list[str]] = {}
    for goal in subjects:
        has_branch = is_remote(goal.repo) or f"refs/heads/{goal.branch}" in tips
        statuses[goal.goal] = MergeStatus(Presence.ABSENT, has_branch=has_branch)
        targets[goal.goal] = [ref for ref in _list_targets(goal, goals, defaults) if ref in tips]

    # The first of a goal's targets that has its change decides. Each round tries the next target.
    while pending := [goal for goal in subjects if targets[goal.goal]]:
        by_ref = defaultdict(list)
        for goal in pending:
            by_ref[targets[goal.goal].pop(0)].append(goal)
        for ref, group in by_ref.items():
            for name, (presence, _) in find_goals(git, group, goals, tips[ref]).items():
                if presence is not Presence.ABSENT:
                    branch = ref.split("/", 2)[2]
                    statuses[name] = statuses[name]._replace(presence=presence, target=branch)
                    targets[name].clear()
    return statuses


def _list_targets(goal: GoalView, goals: GoalsById, default_branches: Sequence[str]) -> list[str]:
    """Return the refs that may have the goal's change, starting with its most recent target."""
    relatives = [*reversed(list_follow_ups(goal, goals)), goal]
    if revision := goals.get(goal.revised_as or ""):  # A merge of its revision includes it.
        relatives += list_deliveries(revision, goals)
    names = [*(item.into for item in relatives if item.into), *default_branches]
    prefixes = ["refs/heads/", "refs/remotes/origin/"]
    if is_delivered_remotely(relatives[0]):
        prefixes.reverse()
    return list(dict.fromkeys(prefix + name for name in names for prefix in prefixes))


def _is_retried_merge(goal: GoalView, goals: GoalsById) -> bool:
    earlier = goals.get(goal.revises.goal) if goal.revises else None
    if not (goal.revises and earlier and goal.way is DeliveryMode.MERGE):
        return False
    return goal.revises.comments == (earlier.revises.comments[-9:] if earlier.revises else ())


def _find_by_trailer(git: Git, names: Collection[str], tip: Commit) -> dict[str, CommitRange]:
    """Find squashed or rebased copies of goals whose own commits were garbage-collected."""
    options = ("--no-merges", "--reverse", "--grep=Purrallel-Goal: ", "--format=%x00%B")
    copies = {}
    # Each field is a message, followed by the header line that names the next commit.
    for header, message in pairwise(git.run_text("rev-list", *options, tip, "--").split("\0")):
        trailers = {line.strip() for line in message.split("\n")}
        for name in names:
            if f"Purrallel-Goal: {name}" in trailers:
                copies[name] = CommitRange(header.split()[-1])
    return copies
