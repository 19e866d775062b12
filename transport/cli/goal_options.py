"""Adds `run`'s options to the follow-up commands."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

import typer

from purrallel.models.goals.spec import GoalSpec
from purrallel.transport.cli.options import get_given_options, to_flag

_NOT_FIELDS = ("issues", "plan", "approve_plan", "detach", "as_json")


def with_options_of[F: Callable[..., Any]](
    source: Callable[..., Any], names: Collection[str] = ()
) -> Callable[[F], F]:
    """Add these options of `source`, or else all that set a field of a goal, to a command."""

    def add(command: F) -> F:
        declared = inspect.signature(command).parameters
        inherited = [
            parameter
            for name, parameter in inspect.signature(source).parameters.items()
            if name not in declared
            if (name in names if names else name not in (*_NOT_FIELDS, "objective", "repo"))
        ]
        parameters = [
            *(
                parameter
                for parameter in declared.values()
                if parameter.kind is not parameter.VAR_KEYWORD
            ),
            *inherited,
        ]
        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return add


def get_goal_fields(context: typer.Context, *exclude: str) -> dict[str, object]:
    """Return the fields of a goal that were given as options. An error names the option."""
    fields = get_given_options(context, exclude=(*_NOT_FIELDS, *exclude))
    GoalSpec.parse({"objective": "…"} | fields, to_flag)
    return fields
