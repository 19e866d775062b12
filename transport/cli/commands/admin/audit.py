"""`purrallel audit`: reading the audit log, checking it, and retention."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from purrallel.client.core import Core
from purrallel.commands import ApplyRetention
from purrallel.models.views import AuditEvent
from purrallel.support.files import open_atomic
from purrallel.support.text import format_count
from purrallel.support.units import format_size
from purrallel.transport.cli.commands.verify import Keys, get_trusted_keys, read_signed
from purrallel.transport.cli.options import (
    GOAL_ID_HOOKS,
    AsJson,
    build_model,
    make_argument,
    make_option,
)
from purrallel.transport.cli.output.terminal import notify, print_json, print_line
from purrallel.transport.cli.session import get_goal, with_core
from purrallel.transport.formatting.events import get_event_name

audit = typer.Typer(help="List the audit log, verify it, or apply a retention period.")

GoalFilter = Annotated[
    str | None, make_option("--goal", "GOAL", "Only this goal's events.", **GOAL_ID_HOOKS)
]
After = Annotated[int, typer.Option(metavar="N", min=0, help="Start after this position.")]


@audit.callback(invoke_without_command=True)
def _list_by_default(
    context: typer.Context, goal: GoalFilter = None, after: After = 0, as_json: AsJson = False
) -> None:
    if context.invoked_subcommand is None:
        list_events(goal, after, as_json)


@audit.command("list")
def list_events(goal: GoalFilter = None, after: After = 0, as_json: AsJson = False) -> None:
    """List who gave which command, oldest first. --json adds the arguments and the hashes."""
    events = _iter_events(goal and get_goal(goal).goal, after)
    if as_json:
        print_json(events=list(events))
        return
    for event in events:
        prefix = f"{event.position:>6}  {event.at.astimezone():%Y-%m-%d %H:%M:%S}  "
        print_line(
            (prefix, "dim"), f"{event.account:<10}  {get_event_name(event):<22} {event.goal or ''}"
        )


def _iter_events(goal: str | None, after: int) -> Iterator[AuditEvent]:
    while page := with_core(partial(Core.audit, after=after, goal=goal)):
        yield from page
        after = page[-1].position


@audit.command()
def verify(
    head: Annotated[Path | None, make_option("--head", "FILE", "Also check a saved head.")] = None,
    save: Annotated[
        Path | None, make_option("--save", "FILE", "Save the current head here.")
    ] = None,
    keys: Keys = None,
    as_json: AsJson = False,
) -> None:
    """Check the log's hash chain, up to its signed head. The head is its latest event."""
    from purrallel.audit import verify_log  # Imported here, since it is slow to load.

    saved_heads = [read_signed(head)] if head else []
    latest = with_core(Core.get_audit_head)
    length = with_core(
        lambda core: verify_log(core, [*saved_heads, latest], keys=get_trusted_keys(keys))
    )
    if save:
        with open_atomic(save) as file:
            file.write(latest)
    if as_json:
        print_json(verified=True, events=length)
    else:
        print_line(
            ("Verified", "bold green"), f": {format_count(length, 'event')}, up to the signed head."
        )


@audit.command()
def retain(
    period: Annotated[str, make_argument("PERIOD", "Like 90d.")], as_json: AsJson = False
) -> None:
    """Remove the logs and artifacts of goals that ended over PERIOD ago."""
    seconds = build_model(ApplyRetention, period=period).period
    removed = with_core(lambda core: core.apply_retention(seconds))
    if as_json:
        print_json(removed=removed)
        return
    print_line(
        f"Removed old logs, and {format_count(removed.artifacts, 'artifact')} "
        f"({format_size(removed.bytes)})."
    )
    notify("The audit log, checkpoints, decisions and undelivered work are kept.")
