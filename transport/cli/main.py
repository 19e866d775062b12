"""The table of commands, and the one place where errors become exit codes."""

import gc
import importlib.metadata
import json
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from purrallel.host.home import Home
from purrallel.models.errors import BadInput, Code, NotVerified, PurrallelError, Refused
from purrallel.support.termination import install_termination_handlers
from purrallel.transport.cli import session
from purrallel.transport.cli.output.help import make_group_class
from purrallel.transport.cli.output.terminal import ExitCode, print_error

# Each heading of `--help`, in order, with its modules in `commands/` and the commands of each.
COMMANDS = {
    "Everyday work": {
        "run": "run wait",
        "follow_up": "revise retry merge",
        "check": "check",
        "ask": "ask",
        "show": "show diff logs",
        "decide": "approve reject cancel",
        "backlog": "status",
        "console": "ui",
    },
    "Getting started": {"demo": "demo", "init": "init", "admin.doctor": "doctor"},
    "More on goals": {
        "run": "submit",
        "follow_up": "rollback",
        "shell": "shell",
        "backlog": "prune",
        "show": "fetch",
    },
    "Work that starts by itself": {"unattended.watch": "watch", "unattended.schedules": "schedule"},
    "Guiding agents": {
        "messages": "say listen",
        "knowledge": "knowledge",
        "team": "mandate handoff",
    },
    "Evidence and statistics": {
        "verify": "verify export",
        "admin.audit": "audit",
        "console": "stats",
    },
    "Effects outside Purrallel": {"effects": "effects observe settle"},
    "Security investigations": {"investigations": "authorisation report"},
    "Serving other tools": {"integrations": "mcp a2a"},
    "Rules, limits and accounts": {
        "admin.policy": "policy",
        "admin.limits": "limit price attest",
        "admin.access": "access",
    },
    "The stack and clusters": {
        "admin.stack": "up down",
        "admin.maintenance": "clean backup restore",
        "admin.cluster": "worker serve trust",
    },
}
_EXIT_CODES = "0 delivered, 1 not achieved, 2 bad input, 3 needs review, 4 environment"


def build_app(command_name: str | None = None) -> typer.Typer:
    """Build the application. To start faster, import only `command_name` if it is a command."""
    modules = {
        name: module
        for rows in COMMANDS.values()
        for module, names in rows.items()
        for name in names.split()
    }
    headings = {heading: " ".join(rows.values()).split() for heading, rows in COMMANDS.items()}

    app = typer.Typer(
        cls=make_group_class(headings),
        help="Hand work to coding agents, walk away, and come back to a validated branch.",
        epilog=f"Exit codes: {_EXIT_CODES}.",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_define_global_options)
    for name in [command_name] if command_name and command_name in modules else modules:
        command = getattr(
            importlib.import_module(f"purrallel.transport.cli.commands.{modules[name]}"), name
        )
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, cls=make_group_class())
        else:
            app.command()(command)
    return app


def _print_version(requested: bool) -> None:
    if requested:
        print(f"purrallel {importlib.metadata.version('purrallel')}")
        raise typer.Exit


def _define_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    install_termination_handlers()
    try:
        app = build_app(sys.argv[1] if sys.argv[1:] else None)
        gc.freeze()
        gc.enable()
        with session.exit_stack:
            app(prog_name="purrallel")
    except Refused as refusal:
        _fail(
            str(refusal),
            ExitCode.NOT_ACHIEVED if refusal.code == Code.TOO_LATE else ExitCode.BAD_INPUT,
        )
    except NotVerified as error:
        _fail(str(error), ExitCode.NOT_ACHIEVED)
    except BadInput as error:
        _fail(str(error), ExitCode.BAD_INPUT)
    except PurrallelError as error:
        _fail(str(error), ExitCode.ENVIRONMENT)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except OSError as error:
        _fail(f"{error}. Check that path, and its permissions.", ExitCode.ENVIRONMENT)
    except Exception as error:
        _fail(f"Purrallel has a bug: {error!r}. {_log_crash(error)}", ExitCode.ENVIRONMENT)


def _fail(message: str, code: ExitCode) -> NoReturn:
    print_error(message)
    if "--json" in sys.argv:
        print(json.dumps({"error": message}))
    sys.exit(code)


def _log_crash(error: Exception) -> str:
    import structlog  # Imported here, since it is slow and only a crash needs it.

    from purrallel.support import logs

    home = Home.resolve()
    home.create()
    with home.get_log_path("cli").open("a") as file:
        logs.configure("cli", file)
        structlog.get_logger().error("command_failed", exc_info=error)
    return f"Please report it, with the end of {home.get_log_path('cli')}."
