"""`purrallel schedule`: listing, pausing, resuming and removing recurring goals."""

import os
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from purrallel.commands import PauseSchedule, RemoveSchedule
from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput
from purrallel.models.goals.schedules import Schedule
from purrallel.models.goals.spec import GoalSpec
from purrallel.support.text import format_list, format_suggestion, to_one_line
from purrallel.transport.cli.options import AsJson, make_argument
from purrallel.transport.cli.output.terminal import notify, print_json, print_line
from purrallel.transport.cli.session import execute, with_core

schedule = typer.Typer()

Name = Annotated[str, make_argument("SCHEDULE", "The schedule's id, or its start.")]


@schedule.callback(invoke_without_command=True)
def schedules(context: typer.Context, as_json: AsJson = False) -> None:
    """List, pause, resume or remove recurring goals."""
    if context.invoked_subcommand is None:
        list_schedules(as_json)


@schedule.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List the schedules, each with its next run and its last."""
    entries = with_core(lambda core: core.schedules())
    if as_json:
        print_json(schedules=entries)
        return
    for entry in entries:
        _print_schedule(entry, as_json)
    if not entries:
        notify('There are no schedules. Put schedule = "weekly" in a goal file, and `submit` it.')


@schedule.command()
def pause(name: Name, as_json: AsJson = False) -> None:
    """Open no further goal until it is resumed. A goal that is open goes on."""
    execute(PauseSchedule(schedule=_resolve_schedule(name).id, paused=True))
    _print_schedule(_resolve_schedule(name), as_json)


@schedule.command()
def resume(name: Name, as_json: AsJson = False) -> None:
    """Let a paused schedule go on, from its next run."""
    execute(PauseSchedule(schedule=_resolve_schedule(name).id, paused=False))
    _print_schedule(_resolve_schedule(name), as_json)


@schedule.command()
def remove(name: Name, as_json: AsJson = False) -> None:
    """Delete a schedule, and the keys that were kept for it. Its goals stay."""
    execute(RemoveSchedule(schedule=(schedule_id := _resolve_schedule(name).id)))
    if as_json:
        print_json(removed=schedule_id)
    else:
        print_line(f"Removed {schedule_id}.")


def save_schedule(spec: GoalSpec, file: Path, as_json: bool) -> None:
    """Save the schedule of a goal file that was passed to `submit`."""
    path, root = file.resolve(), Checkout.discover(spec.repo).root
    name = path.relative_to(root) if path.is_relative_to(root) else path
    text = os.fsencode(name).decode(errors="backslashreplace")
    saved = with_core(lambda core: core.schedule(spec, text, notify=notify))
    _print_schedule(saved, as_json)
    notify(f"It runs while Purrallel is up. To end it: purrallel schedule remove {saved.id}")


def _resolve_schedule(prefix: str) -> Schedule:
    known = {entry.id: entry for entry in with_core(lambda core: core.schedules())}
    names = [prefix] if prefix in known else [e for e in known if prefix and e.startswith(prefix)]
    if names[1:]:
        raise BadInput(
            f"Several schedules begin with {prefix}: {format_list(names)}. Type more of the id."
        )
    if not names:
        hint = format_suggestion(prefix, known) or " `purrallel schedule` lists them."
        raise BadInput(f"There is no schedule {to_one_line(prefix, 80)}.{hint}")
    return known[names[0]]


def _print_schedule(entry: Schedule, as_json: bool) -> None:
    if as_json:
        print_json(schedule=entry)
        return
    status = (
        ("paused", "yellow")
        if entry.paused
        else (f"next {_format_local_time(entry.next_at)}", "green")
    )
    print_line((entry.id, "bold"), f"  {to_one_line(entry.when, 100)}  ", status)
    print_line(f"  {to_one_line(entry.objective, 100)}")
    print_line((f"  from {entry.file}, on the branch {entry.branch}", "dim"))
    if entry.last_goal:
        print_line(f"  last goal: {entry.last_goal}")
    if entry.skipped and entry.last_at:
        print_line(
            (f"  skipped {_format_local_time(entry.last_at)}: ", "yellow"),
            to_one_line(entry.skipped, 500),
        )


def _format_local_time(timestamp: datetime) -> str:
    return f"{timestamp.astimezone():%a %Y-%m-%d %H:%M %Z}"
