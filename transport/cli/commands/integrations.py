"""`purrallel mcp` and `a2a`: servers through which other tools submit goals.

They run in the user's shell, because a goal takes its checkout, toolchain and keys from there.
Their libraries are slow to load, so each is imported only when its command is given.
"""

import socket
from pathlib import Path
from typing import Annotated

import typer

from purrallel.client.stack import lifecycle
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.models.errors import Unavailable
from purrallel.models.goals.goal_file import read_goal
from purrallel.models.goals.spec import GoalSpec
from purrallel.transport.cli.options import make_argument, make_option
from purrallel.transport.cli.output.terminal import notify, print_line
from purrallel.transport.cli.session import connect
from purrallel.transport.cli.submission import prepare_submission


def mcp() -> None:
    """Let an assistant submit and follow goals, over MCP. It uses standard input and output."""
    from purrallel.transport.mcp.server import create_server

    create_server(connect).run()


def a2a(
    file: Annotated[
        Path | None,
        make_argument("[GOAL.toml]", "Settings for every goal. Default: the repository's."),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65_535, metavar="N", help="A loopback port. Default: any.")
    ] = 0,
    url: Annotated[
        str | None, make_option("--url", "URL", "A proxy's address, to put on the agent card.")
    ] = None,
) -> None:
    """Let other agents submit and follow goals, over A2A."""
    example = GoalSpec(objective="Fix the failing test")
    template = read_goal(file, notify=notify) if file else example
    with prepare_submission(template):
        pass  # A mistake in the settings is now reported to the operator, and not to a caller.
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        raise Unavailable(f"Port {port} cannot be used. Choose another, with --port.") from None
    board = Settings.read().url or lifecycle.ensure_board(Home.resolve(), notify)

    from purrallel.support import logs
    from purrallel.transport.a2a.server import serve

    logs.configure("a2a")
    local_url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    print_line(local_url)
    notify(
        "A caller needs a token: `purrallel access grant NAME member --repo .`, and then "
        "`purrallel access token NAME`. Ctrl-C stops this, and leaves the goals running."
    )
    serve(listener, url or local_url, board, template)
