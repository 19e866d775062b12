"""`purrallel demo`: the real stack, sandbox and validation, with scripts in place of agents."""

import importlib
import os
import sys
from pathlib import Path
from typing import Annotated

from purrallel.host.home import Home
from purrallel.models.errors import BadInput
from purrallel.support.text import format_suggestion, to_one_line
from purrallel.transport.cli.options import make_argument
from purrallel.transport.cli.output.terminal import print_line

DEMOS = ("bills", "effects", "team", "investigation")


def demo(name: Annotated[str, make_argument("[NAME]", ", ".join(DEMOS))] = "bills") -> None:
    """Watch a demo whose agents are scripts. It needs no API key."""
    if name not in DEMOS:
        hint = format_suggestion(name, DEMOS) or f" The demos are: {', '.join(DEMOS)}."
        raise BadInput(f"There is no demo {to_one_line(name, 80)}.{hint}")
    # A check must find the pytest that was installed with Purrallel.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    print_line("The agents in this demo are shell scripts, not models. Everything else is real.")
    importlib.import_module(f"purrallel.transport.cli.demos.{name}").run_demo()

    ui = Home.resolve().require_state().get_temporal_ui_url()
    print_line("\nEach attempt is a workflow in the Temporal UI: ", (ui, "cyan"))
    print_line("To sign in to it and to the console, run `purrallel ui`.")
    print_line("The stack keeps running. Stop it with `purrallel down`.")
