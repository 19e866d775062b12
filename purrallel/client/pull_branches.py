"""Preparing a revision of a goal whose pull request is open, so that it can be pushed on top.

Others may have pushed to the pull request, and its target may have moved. Nothing on the forge is
ever rewritten: work that was not pushed is moved on top of what was, and a target that conflicts is
merged in.
"""

import asyncio
from dataclasses import dataclass, field
from typing import NamedTuple

from purrallel.client.artifacts import Artifacts
from purrallel.client.submission.follow_up_specs import find_edited_tip, get_checkout
from purrallel.forges.git_access import Remotes
from purrallel.forges.hosts import connect, require_token
from purrallel.git import branches, local_changes
from purrallel.git.git import Git
from purrallel.git.merging import find_conflict_markers, merge_trees
from purrallel.git.packs.packing import upload_base
from purrallel.models.errors import BadInput, Unavailable
from purrallel.models.goals.forge import Pull, PullState, parse_pull_number
from purrallel.models.goals.resolved_spec import PullHead, ResolvedSpec
from purrallel.models.ids import Commit
from purrallel.models.snapshots import Base, Snapshot
from purrallel.models.views import GoalView
from purrallel.support.text import Notify, format_list


class PullUpdate(NamedTuple):
    """The fields of `ReviseGoal` that put a revision on the same pull request."""

    terms: ResolvedSpec
    work: Snapshot
    pull: PullHead


def fetch_pull(goal: GoalView, spec: ResolvedSpec) -> Pull | None:
    """Ask the forge about the goal's pull request, if it has one."""
    if not (goal.pull_request and spec.forge):
        return None
    with connect(spec.forge, require_token(spec.forge)) as forge:
        return forge.get_pull(parse_pull_number(goal.pull_request))


def is_pull_outdated(goal: GoalView, spec: ResolvedSpec) -> bool:
    """Whether a revision's pull request has changed so that the revision cannot be pushed."""
    if not (goal.revises and goal.revises.pull and (pull := fetch_pull(goal, spec))):
        return False
    if pull.state is not PullState.OPEN:
        return True
    head = _get_remotes(spec).fetch_branch(goal.revises.pull.branch)
    return head not in (goal.revises.pull.head, goal.commit)


def list_target_conflicts(goal: GoalView, spec: ResolvedSpec) -> list[str]:
    """Return the files in which the goal's open pull request conflicts with its target."""
    pull = fetch_pull(goal, spec)
    if pull is None or pull.state is not PullState.OPEN:
        return []
    remotes = _get_remotes(spec)
    head, tip = _fetch_head(remotes, pull), remotes.fetch_target(pull.target)
    return merge_trees(remotes.git, _find_merge_bases(remotes.git, head, tip), head, tip)[1]


async def prepare_pull_update(
    artifacts: Artifacts,
    goal: GoalView,
    old: ResolvedSpec,
    new: ResolvedSpec,
    notify: Notify,
    override: Snapshot | None = None,
) -> PullUpdate | None:
    """Return the start of a revision with the spec `new`, or None for a new pull request.

    `override` replaces the goal's own work.
    """
    destinations = [(spec.forge, spec.remote, spec.into, spec.base.commit) for spec in (old, new)]
    pull = (
        await asyncio.to_thread(fetch_pull, goal, old)
        if destinations[0] == destinations[1]
        else None
    )
    if pull is None:
        return None
    if pull.state is not PullState.OPEN:
        notify(f"{pull.url} is {pull.state}, so this gets a pull request of its own.")
        return None

    checkout, prior_work = (
        get_checkout(new),
        override or (goal.result.work if goal.result else None),
    )
    if prior_work:
        await branches.import_snapshot(artifacts, checkout.git, prior_work)
    start = await asyncio.to_thread(_compute_start, goal, new, pull, prior_work, notify)
    if start.conflicts and not new.runs_agents:
        raise BadInput(
            f"It conflicts in {format_list(start.conflicts)}. Name an agent to resolve that."
        )

    work = await local_changes.upload(
        artifacts, checkout, start.base, start.commit, has_history=True
    )
    if prior_work and start.commit == prior_work.commit and start.base == prior_work.base:
        work = prior_work
    elif start.commit != start.parent:
        summary = prior_work.agent_summary if prior_work else ""
        work = work.model_copy(update={"agent_summary": summary, "is_draft": True})
    base = await _pack_base(artifacts, checkout.git, start, new)
    head = PullHead(head=start.head, parent=start.parent, conflicts=tuple(start.conflicts))
    return PullUpdate(new.model_copy(update={"base": base, "into": pull.target}), work, head)


@dataclass
class _StartPoint:
    head: Commit
    """The tip of the pull request's branch on the forge."""
    parent: Commit
    """The last commit that stays as it is."""
    commit: Commit
    """All of the work so far."""
    base: Commit
    conflicts: list[str] = field(default_factory=list)


def _compute_start(
    goal: GoalView, spec: ResolvedSpec, pull: Pull, prior_work: Snapshot | None, notify: Notify
) -> _StartPoint:
    remotes = _get_remotes(spec)
    git, head, tip = remotes.git, _fetch_head(remotes, pull), remotes.fetch_target(pull.target)
    earlier = goal.revises.pull if goal.revises else None
    pushed = goal.commit if goal.decision or not earlier else earlier.head
    assert pushed is not None
    if head != pushed:
        notify(f"Someone has pushed to {pull.branch}. Their commits stay, and are validated too.")

    # Commits that are to stay as they are, and then all of the work that the goal has left.
    preserved = goal.revises.parent if goal.revises and not goal.decision else None
    if edited := find_edited_tip(goal, spec):
        notify(f"{goal.branch} has commits of yours, which are included.")
    preserved = edited or preserved or pushed
    local_tip = edited or (prior_work.commit if prior_work else preserved)

    start = _StartPoint(head, head, head, spec.base.commit)
    if git.contains_commit(head, pushed) and git.contains_commit(
        local_tip, head
    ):  # Nobody has added to it, or taken away.
        start.commit, start.parent = (
            local_tip,
            preserved if git.contains_commit(preserved, head) else head,
        )
    elif local_tip != pushed and not git.contains_commit(head, local_tip):
        _move_onto_head(git, start, local_tip, pushed)
    marked = goal.revises.conflicts if goal.revises else ()
    start.conflicts = sorted({*start.conflicts, *find_conflict_markers(git, start.commit, marked)})

    bases = _find_merge_bases(git, start.commit, tip)
    tree, conflicts = merge_trees(git, bases, start.commit, tip)
    if conflicts:
        notify(
            f"It conflicts with {pull.target} in {format_list(conflicts)}, so that is merged in."
        )
        message = f"Merge {pull.target} into {pull.branch}"
        start.commit, start.base = _create_commit(git, tree, message, start.commit, tip), tip
        start.conflicts = sorted({*start.conflicts, *conflicts})
    elif not (
        git.contains_commit(start.commit, start.base) and git.contains_commit(start.base, bases[0])
    ):
        start.base = bases[0]  # Someone has merged the target in, or rebased the branch.
    return start


def _move_onto_head(git: Git, start: _StartPoint, local_tip: Commit, pushed: Commit) -> None:
    """Make one commit, on top of the pull request's head, of what `own` adds to `pushed`."""
    shared = _find_merge_bases(git, local_tip, start.head)[0]
    since = shared if git.contains_commit(shared, pushed) else pushed
    tree, start.conflicts = merge_trees(git, [since], start.head, local_tip)
    message = git.run_text(
        "log", "--reverse", "--first-parent", "--format=%B", f"{since}..{local_tip}", "--"
    )
    # If `own` has merged the target in, then so must this commit.
    has_merged = git.contains_commit(local_tip, start.base) and not git.contains_commit(
        since, start.base
    )
    start.commit = _create_commit(git, tree, message, start.head, *[start.base] * has_merged)


async def _pack_base(
    artifacts: Artifacts, git: Git, start: _StartPoint, spec: ResolvedSpec
) -> Base:
    """Pack the base, with each earlier commit of the target from which the branch leads off."""
    listed = git.run_text("rev-list", "--boundary", start.commit, f"^{start.base}", "--").split()
    boundaries = [line[1:] for line in listed if line[0] == "-" and line[1:] != start.base]
    if start.base == spec.base.commit and not boundaries:
        return spec.base
    return await upload_base(artifacts, git, start.base, spec, also=boundaries)


def _get_remotes(spec: ResolvedSpec) -> Remotes:
    assert spec.forge is not None
    git = get_checkout(spec).git
    return Remotes.from_token(git, spec.forge, spec.remote, require_token(spec.forge))


def _fetch_head(remotes: Remotes, pull: Pull) -> Commit:
    if (head := remotes.fetch_branch(pull.branch)) is None:
        raise Unavailable(
            f"Branch '{pull.branch}' of {pull.url} does not exist on the remote. "
            "Push it again, or close the pull request."
        )
    return head


def _find_merge_bases(git: Git, one: Commit, other: Commit) -> list[Commit]:
    if not (output := git.try_run("merge-base", "--all", one, other)):
        raise BadInput(
            f"{one[:7]} and {other[:7]} have no history in common. "
            "In a shallow clone, run `git fetch --unshallow`."
        )
    return output.split()


def _create_commit(git: Git, tree: str, message: str, *parents: Commit) -> Commit:
    """Make a commit that is never delivered: the proposer commits its files again."""
    options = (word for parent in parents for word in ("-p", parent))
    command = ("commit-tree", "--no-gpg-sign", *options, tree)
    return git.with_env(**local_changes.IDENTITY).run_text(
        *command, stdin=message.encode(errors="replace")
    )
