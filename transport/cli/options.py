"""The arguments and options that several commands share, and validation of what was typed."""

import re
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from pydantic import BaseModel

from purrallel.client.submission.clusters import get_project_path
from purrallel.commands import AddProject
from purrallel.git.checkout import Checkout
from purrallel.models.ids import ProjectId, derive_project_id
from purrallel.models.validation_errors import validate_input
from purrallel.transport.cli.session import complete_goal, execute, expand_goal_prefix

_ARGUMENTS = {"objective", "comment", "account", "role", "model", "period", "effect", "text"}
_REPEATED = re.compile(r"(fallback|path|check|agent|agent_cmd|allow_host|hidden_\w+)s")
"""The fields that are lists. The flag of each is singular, and is repeated."""


def make_option(flag: str, metavar: str, help_text: str, **kwargs: Any) -> typer.models.OptionInfo:
    return cast(
        typer.models.OptionInfo, typer.Option(flag, metavar=metavar, help=help_text, **kwargs)
    )


def make_argument(name: str, help_text: str = "", **kwargs: Any) -> typer.models.ArgumentInfo:
    return cast(typer.models.ArgumentInfo, typer.Argument(metavar=name, help=help_text, **kwargs))


GOAL_ID_HOOKS: dict[str, Any] = {"autocompletion": complete_goal, "callback": expand_goal_prefix}
"""For a parameter that takes the id of a goal, an attempt or an effect, or its goal's prefix."""
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
GoalName = Annotated[str, make_argument("GOAL", "The goal's id, or its start.", **GOAL_ID_HOOKS)]
GoalOrAttempt = Annotated[
    str, make_argument("GOAL", "A goal's id, or an attempt's.", **GOAL_ID_HOOKS)
]
Reason = Annotated[str, make_option("--reason", "TEXT", "The reason, which is recorded.")]
RepoOption = Annotated[Path | None, make_option("--repo", "DIR", "The project, by its repository.")]
ProjectOption = Annotated[str | None, make_option("--project", "ID", "The project, by its id.")]


def get_given_options(context: typer.Context, exclude: tuple[str, ...]) -> dict[str, object]:
    """Return the parameters that the user gave, by name, except for those in `exclude`."""
    given = {k: v for k, v in context.params.items() if v not in (None, ()) and v is not False}
    return {name: value for name, value in given.items() if name not in exclude}


def to_flag(key: str) -> str:
    """Return the flag or argument that sets the model field `key`, for an error message."""
    if key in _ARGUMENTS or not key:
        return f"The {key or 'command'}"
    return "--" + (key[:-1] if _REPEATED.fullmatch(key) else key).replace("_", "-")


def build_model[M: BaseModel](kind: type[M], **fields: object) -> M:
    """Validate a model. An error names the flag that was at fault."""
    return validate_input(kind, fields, to_flag)


def resolve_project(repo: Path | None, project: str | None) -> ProjectId | None:
    """Return the project that `--repo` or `--project` names. A new repository is registered."""
    if repo is None:
        return ProjectId(project) if project else None
    checkout = get_project_path(Checkout.discover(repo))
    execute(AddProject(checkout=checkout))
    return derive_project_id(checkout)
