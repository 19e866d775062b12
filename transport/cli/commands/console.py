"""`purrallel ui` and `stats`: an overview of all goals, in a browser or in the terminal."""

import os
import sys
import webbrowser
from typing import Annotated

import typer
from rich.table import Table

from purrallel.client.stack.console_requests import ForwardedShell, list_key_names
from purrallel.models.results.stats import Stats
from purrallel.support.text import format_count, format_list, to_one_line
from purrallel.transport.cli.commands.show import resolve_attempt
from purrallel.transport.cli.options import GOAL_ID_HOOKS, AsJson, make_argument
from purrallel.transport.cli.output.terminal import make_text, notify, out, print_json, print_line
from purrallel.transport.cli.session import get_goal, with_core
from purrallel.transport.formatting.scope import format_cost
from purrallel.transport.formatting.statistics import format_figures

_MAX_AGENTS = 20


def ui(
    name: Annotated[
        str | None, make_argument("[GOAL]", "The goal or attempt to open.", **GOAL_ID_HOOKS)
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the link, as well as printing it.")] = True,
    keys: Annotated[
        bool, typer.Option(help="Let goals that you start there use this shell's keys.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """Open the console in a browser. It prints a sign-in link that works once."""
    page = ""
    if name is not None:
        page = f"{'attempts' if resolve_attempt(get_goal(name), name) else 'goals'}/{name}"
    shell = ForwardedShell.from_environment() if keys else ForwardedShell()
    url = with_core(lambda core: core.create_console_link(page, shell=shell))
    if as_json:
        print_json(url=url)
        return
    print_line(url)
    opened = browser and _has_desktop() and webbrowser.open(url)
    notify(f"{'Opened' if opened else 'Open it'} in a browser. It works once, within ten minutes.")
    if names := list_key_names(shell.variables):
        notify(
            f"Goals that you start there use this shell's {format_list(names)}. If not: --no-keys"
        )


def _has_desktop() -> bool:
    """Without a desktop, `webbrowser` would start a text browser and use up the one-time link."""
    display_variables = os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}
    return sys.stdout.isatty() and (sys.platform != "linux" or bool(display_variables))


def stats(
    days: Annotated[
        int | None, typer.Option(min=1, max=36_500, metavar="N", help="Count only the last N days.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show how fast, costly and reliable the agents have been."""
    report = with_core(lambda core: core.get_stats(days))
    if as_json:
        print_json(**report.model_dump(mode="json"))
        return
    if not report.goals:
        notify('No goals to count. Try `purrallel demo`, or `purrallel run "OBJECTIVE"`.')
        return

    print_line(
        (format_count(report.goals, "goal"), "bold"),
        f": {report.delivered:,} delivered, {report.failed:,} failed, ",
        f"{format_cost(report.cost)} spent",
    )
    for name, value, note in format_figures(report):
        print_line(f"  {name:<19}", (f"{value:<8}", "bold"), (f"  {note}", "dim"))
    if report.by_agent:
        out.print("", _build_agent_table(report), sep="\n", soft_wrap=False)
    if len(report.by_agent) > _MAX_AGENTS:
        notify(f"and {format_count(len(report.by_agent) - _MAX_AGENTS, 'more agent')}: add --json")


def _build_agent_table(report: Stats) -> Table:
    table = Table("Agent", box=None, pad_edge=False, collapse_padding=True)
    totals = ("Goals", "Delivered", "Spent")
    for name in (*totals, "Evidence", "Each", "Rework", "People", "Failed", "Undone"):
        table.add_column(name, justify="right", no_wrap=True)
    busiest = sorted(report.by_agent.items(), key=lambda item: -item[1].goals)
    for agent, figures in busiest[:_MAX_AGENTS]:
        values = (value for _, value, _ in format_figures(figures))
        counts = f"{figures.goals:,}", f"{figures.delivered:,}"
        table.add_row(
            make_text(to_one_line(agent, 40)), *counts, format_cost(figures.cost), *values
        )
    return table
