"""`purrallel policy`: reading and setting a project's Cedar rules."""

from pathlib import Path
from typing import Annotated

import typer

from purrallel.commands import SetPolicy
from purrallel.models.errors import BadInput
from purrallel.models.goals.goal_file import read_text
from purrallel.support.text import escape_unprintable
from purrallel.transport.cli.options import (
    AsJson,
    ProjectOption,
    RepoOption,
    build_model,
    make_argument,
    resolve_project,
)
from purrallel.transport.cli.output.terminal import notify, print_json
from purrallel.transport.cli.session import execute, with_core


def policy(
    file: Annotated[
        Path | None, make_argument("[FILE]", "Cedar rules to set for the project.")
    ] = None,
    repo: RepoOption = None,
    project: ProjectOption = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the defaults.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a project's policy, or set its rules. A rule replaces the default with its @id."""
    if file and reset:
        raise BadInput("Give a file or --reset, and not both.")
    text = read_text(file, notify) if file else "" if reset else None

    name = resolve_project(repo or (None if project else Path()), project)
    assert name is not None
    if text is not None:
        execute(build_model(SetPolicy, project=name, text=text))

    current = with_core(lambda core: core.policy(name))
    if as_json:
        print_json(policy=current)
    elif text is not None:
        notify(f"The policy is now {current.digest[:12]}. It applies to all work not yet accepted.")
    else:
        project_rules = (
            current.project
            and f"\n// The project's own rules:\n\n{escape_unprintable(current.project)}"
        )
        print(current.defaults + (project_rules or ""), end="")
