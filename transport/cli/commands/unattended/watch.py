"""`purrallel watch`: from labelled issues to pull requests, and on until those are merged."""

import inspect
import time
from typing import Annotated

import typer

from purrallel.forges.hosts import connect, require_token
from purrallel.models.errors import BadInput
from purrallel.models.money import format_usd, to_micros
from purrallel.models.views import GoalView
from purrallel.support.text import format_count
from purrallel.support.units import format_duration, parse_duration
from purrallel.transport.cli.commands.run import run
from purrallel.transport.cli.goal_options import with_options_of
from purrallel.transport.cli.options import AsJson, get_given_options, make_argument, make_option
from purrallel.transport.cli.output.report import get_exit_code, print_report, report_stop
from purrallel.transport.cli.output.terminal import ExitCode, notify, out, print_json
from purrallel.transport.cli.watch.setup import (
    DAILY_BUDGET,
    NO_LIMIT,
    WatchConfig,
    build_watch_config,
)
from purrallel.transport.cli.watch.watcher import Watcher

_WATCH_OPTIONS = ("label", "once", "at_once", "daily_budget", "rounds", "interval", "as_json")
_RUN_OPTIONS = inspect.signature(run).parameters.keys() - {"issues", "merge", "detach"}


@with_options_of(run, _RUN_OPTIONS)
def watch(
    context: typer.Context,
    label: Annotated[
        str, make_option("--label", "NAME", "Work on the open issues with this label.")
    ],
    objective: Annotated[
        str | None, make_argument("[REQUEST]", "What to add to the objective of each issue's goal.")
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Make one pass, wait for its goals, and exit.")
    ] = False,
    at_once: Annotated[int, make_option("--at-once", "N", "How many goals may run at once.")] = 2,
    daily_budget: Annotated[
        str | None,
        make_option(
            "--daily-budget", "USD", f"For any 24 hours, or {NO_LIMIT}. Default: {DAILY_BUDGET}."
        ),
    ] = None,
    budget: Annotated[
        str | None, make_option("--budget", "USD", "For each goal. Default: a fifth of a day's.")
    ] = None,
    base: Annotated[str | None, make_option("--base", "BRANCH", "The same as --into.")] = None,
    rounds: Annotated[
        int, make_option("--rounds", "N", "The most revisions of a pull request.", min=0, max=100)
    ] = 3,
    interval: Annotated[
        str, make_option("--interval", "DURATION", "The time between passes.")
    ] = "1m",
    as_json: AsJson = False,
    **_options: object,
) -> None:
    """Turn labelled issues into pull requests, and answer their CI, reviews and conflicts."""
    fields, delay = (
        get_given_options(context, exclude=(*_WATCH_OPTIONS, "plan", "approve_plan")),
        _parse_interval(interval),
    )
    if context.params["plan"] or context.params["approve_plan"]:
        fields["chief"] = {"approve_plans": context.params["approve_plan"]}
    setup = build_watch_config(label, fields, at_once, daily_budget, rounds)
    notify(_format_heading(setup))
    stopped: list[GoalView] = []

    def on_stop(goal: GoalView) -> None:
        stopped.extend([goal] * once)
        if not as_json:
            print_report(goal)
            out.print()
            return
        report_stop(goal)
        if not once:
            print_json(goal)
            out.file.flush()

    with connect(setup.repository, require_token(setup.repository), _wait_for_rate_limit) as forge:
        watcher = Watcher(setup, forge, on_stop)
        try:
            watcher.run_once() if once else watcher.run_forever(delay)
        except KeyboardInterrupt:
            notify("\nStopped watching. The goals that have begun go on: see `purrallel status`.")
            raise typer.Exit(ExitCode.INTERRUPTED) from None
    if as_json:
        print_json(goals=stopped)
    elif not stopped:
        notify("No goal was begun.")
    raise typer.Exit(max([watcher.worst_error, *map(get_exit_code, stopped)]))


def _parse_interval(text: str) -> float:
    try:
        delay = parse_duration(text)
    except ValueError as error:
        raise BadInput(f"--interval cannot be used: {error}.") from None
    if not (isinstance(delay, float) and 1 <= delay <= 24 * 3600):
        raise BadInput("--interval must be from one second to one day.")
    return delay


def _format_heading(setup: WatchConfig) -> str:
    limits = [f"{format_count(setup.pace.at_once, 'goal')} at once"]
    limits += [f"{format_count(setup.rounds, 'revision')} a pull request"]
    for limit, span in [(setup.spec.budget, "a goal"), (setup.pace.daily_budget, "a day")]:
        limits += [] if limit is None else [f"{format_usd(to_micros(limit))} {span}"]
    return (
        f"Watching {setup.source} for the label {setup.label}, with {setup.spec.into} as the "
        f"target.\nAt most: {', '.join(limits)}."
    )


def _wait_for_rate_limit(delay: float) -> None:
    notify(f"The forge's rate limit is used up. Waiting {format_duration(delay)}.")
    time.sleep(delay)
