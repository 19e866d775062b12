"""The commands that open a follow-up goal: `revise`, `retry`, `merge` and `rollback`."""

import contextlib
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from purrallel.commands import ReviseGoal
from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput
from purrallel.models.ids import get_goal_id
from purrallel.models.views import GoalView
from purrallel.transport.cli.commands.run import Detach, Fresh, Into, run
from purrallel.transport.cli.goal_options import get_goal_fields, with_options_of
from purrallel.transport.cli.options import (
    AsJson,
    GoalName,
    GoalOrAttempt,
    build_model,
    make_argument,
)
from purrallel.transport.cli.output.terminal import notify
from purrallel.transport.cli.session import complete_goal, get_goal, with_core
from purrallel.transport.cli.submission import follow_and_exit

_BRANCH_OPTIONS = ("repo", "checks", "known_failing", "may_edit", "env", "copy", "no_sign")


@with_options_of(run)
def revise(
    context: typer.Context,
    goal: Annotated[
        str, make_argument("GOAL", "The goal's id, or its start.", autocompletion=complete_goal)
    ],
    comment: Annotated[str, make_argument("COMMENT", "What should change.")],
    detach: Detach = False,
    as_json: AsJson = False,
    **_options: object,
) -> None:
    """Ask for changes to a goal's work, as a new goal. It may be waiting, delivered or failed."""
    name = build_model(ReviseGoal, goal=get_goal_id(goal), comment=comment).goal
    changes = get_goal_fields(context, "goal", "comment")
    revised = with_core(lambda core: core.revise(name, comment, changes, notify=notify))
    follow_and_exit([revised], detach, as_json)


@with_options_of(run)
def retry(
    context: typer.Context,
    name: GoalOrAttempt,
    detach: Detach = False,
    as_json: AsJson = False,
    **_options: object,
) -> None:
    """Try a failed or blocked goal again. Work that was submitted is judged first."""
    changes = get_goal_fields(context, "name")
    retried = with_core(lambda core: core.retry(name, changes, notify=notify))
    follow_and_exit([retried], detach, as_json)


@with_options_of(run, _BRANCH_OPTIONS)
def merge(
    context: typer.Context,
    goal: Annotated[
        list[str],
        make_argument(
            "GOAL|BRANCH...", "Several are merged in order.", autocompletion=complete_goal
        ),
    ],
    into: Into = None,
    fresh: Fresh = False,
    detach: Detach = False,
    as_json: AsJson = False,
    **_options: object,
) -> None:
    """Validate a delivered goal or any branch on today's target, and merge it."""
    fields = get_goal_fields(context, "goal")
    branches = _filter_branches(goal, Path(str(fields.get("repo", "."))))
    goals = {name: get_goal(name).goal for name in goal if name not in branches}
    if not branches and fields.keys() & _BRANCH_OPTIONS:
        raise BadInput(
            "A goal is merged with its own checks. To change those, use `retry --merge`."
        )

    def start(name: str) -> GoalView:
        if name in branches:
            return with_core(lambda core: core.merge_branch(name, fields, notify=notify))
        return with_core(lambda core: core.merge(goals[name], into, fresh=fresh, notify=notify))

    follow_and_exit(
        [start(goal[0])], detach, as_json, then={e: partial(start, e) for e in goal[1:]}
    )


def rollback(
    goal: GoalName, into: Into = None, detach: Detach = False, as_json: AsJson = False
) -> None:
    """Revert a merged goal. Only the tests that it had fixed may fail again."""
    follow_and_exit(
        [with_core(lambda core: core.rollback(get_goal_id(goal), into))], detach, as_json
    )


def _filter_branches(names: list[str], directory: Path) -> set[str]:
    with contextlib.suppress(BadInput):  # Goals can be merged from outside their repository.
        git, kinds = Checkout.discover(directory).git, ("heads", "remotes")
        return {
            name for name in names for kind in kinds if git.resolve_commit(f"refs/{kind}/{name}")
        }
    return set()
