"""`purrallel show`, `logs`, `diff` and `fetch`: reading a goal's state, output and work."""

import contextlib
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from purrallel.client import fetching
from purrallel.client.core import Core
from purrallel.git import branches
from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput
from purrallel.models.remotes import is_remote
from purrallel.models.snapshots import Snapshot
from purrallel.models.states import GoalState
from purrallel.models.views import AttemptView, GoalView, LogChunk
from purrallel.support.text import format_suggestion
from purrallel.transport.cli.options import AsJson, GoalName, GoalOrAttempt, make_option
from purrallel.transport.cli.output.lines import format_baseline
from purrallel.transport.cli.output.report import format_diff_line, print_report
from purrallel.transport.cli.output.terminal import notify, out, print_json, print_line
from purrallel.transport.cli.session import get_goal, read_artifact, with_core


def show(goal: GoalName, as_json: AsJson = False) -> None:
    """Show a goal's state, its evidence and its full scope."""
    view = get_goal(goal)
    if not as_json and view.baseline:
        out.print(*format_baseline(view, with_skipped=True), "", sep="\n")
    print_report(view, as_json, in_full=True)


def logs(
    name: GoalOrAttempt,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more output.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the output of a goal's agents and checks."""
    chunks, source = _iter_log_chunks(name, follow), None
    if as_json:
        log_chunks = list(chunks)
        print_json(get_goal(name), logs=log_chunks)
        return
    for chunk in chunks:
        if chunk.source != source:
            print_line("\n" if source else "", (f"==> {chunk.source} <==", "bold"))
        source = chunk.source
        print(chunk.text, end="", flush=True)  # The board has already made escapes harmless.


def _iter_log_chunks(name: str, follow: bool) -> Iterator[LogChunk]:
    position = 0
    while True:
        goal = get_goal(name)
        only = resolve_attempt(goal, name)
        while page := with_core(partial(Core.logs, goal=goal.goal, after=position)):
            position = page[-1].position
            yield from (chunk for chunk in page if only is None or chunk.source == only.id)
        if not follow or goal.state is not GoalState.RUNNING or (only and only.ended_at):
            return
        time.sleep(0.25)


def diff(name: GoalOrAttempt, as_json: AsJson = False) -> None:
    """Print a goal's change. Piped, it is a patch against the base that `git apply` takes."""
    goal = get_goal(name)
    attempt, work = _get_work(goal, name)
    if attempt.id != goal.chosen:
        notify(f"This is the work of {attempt.id}, which is {attempt.state.replace('_', ' ')}.")

    patch = read_artifact(goal, work.diff)
    if as_json:
        print_json(goal, diff=patch.decode(errors="replace"))
    elif sys.stdout.isatty():
        for line in patch.decode(errors="replace").removesuffix("\n").split("\n"):
            out.print(format_diff_line(line))
    else:
        sys.stdout.buffer.write(patch)
        sys.stdout.flush()


def fetch(
    name: GoalOrAttempt,
    repo: Annotated[
        Path | None, make_option("--repo", "DIR", "Fetch into another repository.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Put an attempt's work on a local branch, delivered or not. This accepts nothing."""
    goal = get_goal(name)
    attempt, work = _get_work(goal, name)
    git = (Checkout.discover(repo) if repo else _find_checkout(goal)).git
    with_core(lambda core: fetching.import_with_base(core, goal, work, git, notify))
    branches.create(git, branch := f"purrallel-attempt/{attempt.id}", work.commit)

    if as_json:
        print_json(goal, fetched={"branch": branch, "commit": work.commit})
    else:
        location = "" if str(git.directory) == goal.repo else f", in {git.directory}"
        print_line(f"{branch} is at {work.commit[:7]}{location}.")


def _find_checkout(goal: GoalView) -> Checkout:
    """Return the goal's checkout, or the current directory's if it is remote or deleted."""
    with contextlib.suppress(BadInput):
        if not is_remote(goal.repo):
            return Checkout.discover(Path(goal.repo))
    return Checkout.discover(Path())


def resolve_attempt(goal: GoalView, name: str) -> AttemptView | None:
    attempt = goal.get_attempt(name)
    if attempt is None and name != goal.goal:
        hint = format_suggestion(name, [goal.goal, *(other.id for other in goal.attempts)])
        raise BadInput(f"There is no attempt {name}.{hint} See `purrallel show {goal.goal}`.")
    return attempt


def _get_work(goal: GoalView, name: str) -> tuple[AttemptView, Snapshot]:
    attempt = resolve_attempt(goal, name) or goal.result
    if attempt is None or attempt.work is None:
        raise BadInput(f"{name} has no stored change. See `purrallel show {goal.goal}`.")
    return attempt, attempt.work
