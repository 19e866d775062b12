"""`purrallel status` and `prune`: a repository's goals, and the branches that they leave."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import typer

from purrallel.client.stack import lifecycle
from purrallel.client.submission.clusters import get_project_path
from purrallel.git.checkout import Checkout
from purrallel.git.git import Git
from purrallel.git.merge_status import (
    GoalsById,
    MergeStatus,
    is_delivered_remotely,
    read_branch_tips,
    read_merge_statuses,
)
from purrallel.git.presence import Presence
from purrallel.host import disk_usage
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.models.errors import BadInput, Unavailable
from purrallel.models.ids import derive_project_id
from purrallel.models.results.effects import EffectState, MoveRef
from purrallel.models.results.summary import format_effect_state, get_conclusion
from purrallel.models.states import GoalState
from purrallel.models.views import GoalView
from purrallel.support.text import format_count, to_one_line
from purrallel.support.units import format_size
from purrallel.transport.cli.commands.admin.stack import get_services, print_services
from purrallel.transport.cli.options import AsJson, make_option
from purrallel.transport.cli.output.lines import format_attempt, format_elapsed, get_colour
from purrallel.transport.cli.output.terminal import make_text, notify, out, print_json, print_line
from purrallel.transport.cli.session import with_core
from purrallel.transport.formatting.delivery_status import (
    DeliveryStatus,
    find_delivered_revision,
    get_delivery_status,
    is_merged,
)
from purrallel.transport.formatting.scope import format_cost

_MAX_GOALS = 1000
_PRUNABLE_STATUSES = (
    DeliveryStatus.MERGED,
    DeliveryStatus.ROLLBACK_PROPOSED,
    DeliveryStatus.ROLLED_BACK,
    DeliveryStatus.REVISED,
)


def status(
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Goals to list.")] = 100,
    every: Annotated[bool, typer.Option("--all", help="List every repository's goals.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the services, the home's size, and this repository's goals. This starts nothing."""
    home, checkout = Home.resolve(), None
    with contextlib.suppress(BadInput):
        checkout = None if as_json else Checkout.discover(Path())
    project = derive_project_id(get_project_path(checkout)) if checkout and not every else None

    goals, problem = [], None
    if not (lifecycle.get_running_state(home) or Settings.read().url):
        problem = "The stack is not running, so no goals are listed. Start it with `purrallel up`."
    else:
        try:
            goals = with_core(lambda core: asyncio.wait_for(core.goals(limit, project=project), 10))
        except TimeoutError:
            problem = "Furrboard does not answer. Try `purrallel doctor`."
        except Unavailable as error:
            problem = str(error)

    used = disk_usage.measure_home(home.root)
    if as_json:
        print_json(goals=goals, services=get_services(home), home={"path": str(home.root), **used})
    else:
        print_services(home)
        parts = (
            f"artifacts {format_size(used['artifact_bytes'])}, "
            f"caches {format_size(used['cache_bytes'])}"
        )
        print_line(
            f"{'home':<10}{format_size(used['bytes'])} in {home.root} ", (f"({parts})", "dim")
        )
        _print_goals(goals, _get_delivery_statuses(goals, checkout))
    empty_message = (
        "No goals in this repository; --all lists the others." if project else "No goals yet."
    )
    if problem or not goals:
        notify(problem or f'{empty_message} Try `purrallel demo`, or `purrallel run "OBJECTIVE"`.')


def prune(
    repo: Annotated[
        Path, make_option("--repo", "DIR", "The repository. Default: this directory.")
    ] = Path(),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete Purrallel's branches whose work is merged, rolled back or revised."""
    checkout = Checkout.discover(repo)
    git, project = checkout.git, derive_project_id(get_project_path(checkout))
    goals = with_core(lambda core: core.goals(_MAX_GOALS, project=project))
    statuses = read_merge_statuses(goals, checkout)
    by_id: GoalsById = {goal.goal: goal for goal in goals}
    outcomes = {name: get_delivery_status(goal, by_id, statuses) for name, goal in by_id.items()}
    in_use, tips = (
        git.run_text("worktree", "list", "--porcelain").split("\n"),
        read_branch_tips(git),
    )

    deleted, skipped = {}, {}
    for goal in goals:
        if outcomes[goal.goal] not in _PRUNABLE_STATUSES and not is_merged(goal):
            continue
        blocker = _find_prune_blocker(git, goal, by_id, statuses)
        for branch, commit in _iter_branches(goal):
            if (ref := f"refs/heads/{branch}") not in tips:
                continue
            if tips[ref] != commit:
                skipped[branch] = "it has a commit of yours"
            elif f"branch {ref}" in in_use:
                skipped[branch] = "it is checked out"
            elif blocker:
                skipped[branch] = blocker
            else:
                if not dry_run:  # git refuses if the branch has moved meanwhile.
                    git.run("update-ref", "-d", ref, commit)
                deleted[branch] = f"{outcomes[goal.goal]}; it was at {commit[:7]}"

    if as_json:
        print_json(deleted=list(deleted), kept=skipped, dry_run=dry_run)
        return
    for branch, reason in deleted.items():
        print_line(f"{'Would delete' if dry_run else 'Deleted'} {branch} ", (f"({reason})", "dim"))
    for branch, reason in skipped.items():
        print_line((f"Kept {branch}: {reason}", "yellow"))
    if not (deleted or skipped):
        print_line(f"There is nothing to prune among {format_count(len(goals), 'goal')}.")


def _iter_branches(goal: GoalView) -> Iterator[tuple[str, str]]:
    """Yield each branch that Purrallel may have created for `goal`, with its initial commit."""
    for effect in goal.effects:
        proposal = effect.proposal
        if (
            isinstance(proposal, MoveRef)
            and proposal.old is None
            and effect.state is EffectState.DONE
        ):
            yield proposal.branch, proposal.new
    for attempt in goal.attempts:
        if attempt.work:
            yield f"purrallel-attempt/{attempt.id}", attempt.work.commit


def _find_prune_blocker(
    git: Git, goal: GoalView, goals: GoalsById, statuses: Mapping[str, MergeStatus]
) -> str | None:
    """Return None only if git shows the goal's change in a target, or its revision on a branch."""
    status = statuses.get(goal.goal)
    if status and status.presence is not Presence.ABSENT:
        return None
    if (revision := find_delivered_revision(goal, goals)) is None:
        if goal.state is not GoalState.DELIVERED:
            return "no revision of it has been delivered"
        hint = "; try `git fetch`" if is_delivered_remotely(goal) else ""
        return f"{goal.into or 'its target'} does not have its change{hint}"
    is_on_branch = git.contains_commit(f"refs/heads/{revision.branch}", revision.commit or "")
    if is_on_branch or not _find_prune_blocker(git, revision, goals, statuses):
        return None
    return f"its revision {revision.goal} is neither merged nor on its branch"


def _get_delivery_statuses(
    goals: list[GoalView], checkout: Checkout | None
) -> dict[str, DeliveryStatus | None]:
    statuses = read_merge_statuses(goals, checkout)
    by_id: GoalsById = {goal.goal: goal for goal in goals}
    return {name: get_delivery_status(goal, by_id, statuses) for name, goal in by_id.items()}


def _print_goals(goals: list[GoalView], outcomes: dict[str, DeliveryStatus | None]) -> None:
    # A merge or a rollback that has happened shows in the line of the goal that it was for.
    goals = [
        view
        for view in goals
        if not (view.origin and view.origin.goal in outcomes and view.state is GoalState.DELIVERED)
    ]
    if goals:
        print_line()
    for goal in goals:
        state = get_conclusion(goal) or outcomes[goal.goal] or goal.state.replace("_", " ")
        is_past = outcomes[goal.goal] in (
            DeliveryStatus.ROLLED_BACK,
            DeliveryStatus.REVISED,
            DeliveryStatus.CLOSED,
        )
        print_line(
            f"{goal.goal:<{max(len(view.goal) for view in goals)}}  ",
            (f"{state:<18}", "dim" if is_past else get_colour(goal.state)),
            (f"{format_elapsed(goal.created_at, goal.ended_at):>6}  ", "dim"),
            f"{format_cost(goal.cost):>8}  ",
            to_one_line(goal.objective, 60),
        )
        if goal.reason and goal.baseline is None and not goal.ended_at:
            print_line((f"  {goal.reason}", "dim"))
        if goal.to_review:
            print_line(
                (f"  sampled for review: read it, then `purrallel approve {goal.goal}`", "yellow")
            )
        for effect in goal.effects:
            if (state := format_effect_state(effect)) in ("unknown", "awaits approval"):
                print_line((f"  {effect.id}  {state}: {effect.proposal}", "yellow"))
        for attempt in goal.attempts:
            if attempt.ended_at is None or attempt.holds_slot:
                out.print(make_text("  ") + format_attempt(goal, attempt))
