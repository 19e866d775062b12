"""`purrallel clean`, `backup` and `restore`: maintenance of a stack's data."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from purrallel.client.stack import lifecycle
from purrallel.commands import ApplyRetention
from purrallel.host import binaries, processes
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.models.errors import BadInput
from purrallel.sandbox.host import Host
from purrallel.support.text import format_count
from purrallel.support.units import format_size
from purrallel.transport.cli.options import AsJson, build_model, make_argument, make_option
from purrallel.transport.cli.output.terminal import notify, print_json, print_line
from purrallel.transport.cli.session import with_core


def clean(
    period: Annotated[
        str, make_option("--older-than", "PERIOD", "The age to remove; 0 for all.")
    ] = "30d",
    as_json: AsJson = False,
) -> None:
    """Remove old goals' logs and artifacts, and unused caches. Undelivered work is kept."""
    from purrallel.sandbox import caches  # Slow to import, and only this command needs it.

    seconds = build_model(ApplyRetention, period=period).period
    removed = with_core(lambda core: core.apply_retention(seconds))
    (home := Home.resolve()).create()
    host = Host(home.root)
    cache_count = caches.trim_caches(host, seconds)
    unsaved = sorted(map(str, host.unsaved.glob("*")))
    if as_json:
        print_json(removed=removed, caches=cache_count, unsaved=unsaved)
        return
    print_line(
        f"Removed {format_count(removed.artifacts, 'artifact')} "
        f"({format_size(removed.bytes)}) of goals that ended "
        f"over {period} ago, with their logs, and {format_count(cache_count, 'unused cache')}."
    )
    for directory in unsaved:
        print_line(
            (
                f"Kept {directory}: its work could not be stored. Look at it, and delete it.",
                "yellow",
            )
        )


def backup(
    file: Annotated[Path | None, make_argument("[FILE]", "Default: purrallel-DATE.tar.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write the databases, artifacts and keys to one file. Goals keep running meanwhile."""
    path = (file or Path(f"purrallel-{datetime.now(UTC):%Y%m%d-%H%M%S}.tar")).absolute()
    if os.path.lexists(path):
        raise BadInput(f"{path} exists. Remove it, or name another file.")
    if _is_embedded():
        Home.resolve().require_state()
        lifecycle.ensure(Home.resolve(), notify)
    binaries.ensure_installed(notify)
    summary = json.loads(processes.run_subprocess("backup", str(path)))
    if as_json:
        print_json(backup=str(path), **summary)
        return
    print_line(
        f"Wrote {path} ({format_size(path.stat().st_size)}), "
        f"with {format_count(summary['goals'], 'goal')}."
    )
    notify("It holds secrets, and everyone's code. Keep it private.")
    if not (_is_embedded() or os.environ.get("PURRALLEL_LINK_DATABASE")):
        notify("The messages are left out. To include them, set PURRALLEL_LINK_DATABASE.")


def restore(
    file: Annotated[Path, make_argument("FILE", "What `backup` wrote.")], as_json: AsJson = False
) -> None:
    """Restore a backup into a new home or empty databases. Nothing is overwritten."""
    _is_embedded()
    binaries.ensure_installed(notify)
    summary = json.loads(processes.run_subprocess("restore", str(file.absolute())))
    if as_json:
        print_json(**summary)
        return
    print_line(
        f"Restored {format_count(summary['goals'], 'goal')}, as they were at {summary['at']}."
    )
    notify("Open goals continue at the next start. Issued tokens are revoked, so issue new ones.")


def _is_embedded() -> bool:
    """Return whether the data is the embedded stack's. Raise `BadInput` for a remote board."""
    if "PURRALLEL_BOARD_DATABASE" in os.environ:
        return False
    if Settings.read().url:
        raise BadInput("PURRALLEL_URL names another board. Run this beside it, with its settings.")
    return True
