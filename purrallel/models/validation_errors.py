"""Formatting pydantic's validation errors for the user."""

import re
from collections.abc import Callable, Mapping
from typing import TypeAliasType, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from purrallel.models.errors import BadInput
from purrallel.support.text import format_suggestion, truncate


def validate_input[M: BaseModel](
    model: type[M], data: Mapping[str, object], name: Callable[[str], str] = "The {}".format
) -> M:
    """Validate what a person typed. `name` says where a field was written, for the error."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A misspelt key also causes a "missing" error, so report it first.
        first = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        raise BadInput(format_error_detail(first, name, model)) from None


def format_error_detail(
    detail: ErrorDetails, name: Callable[[str], str], model: type[BaseModel] | None = None
) -> str:
    """Format one error of `model`. `name` maps a field's dotted path to its flag or key."""
    path = [part for part in detail["loc"] if isinstance(part, str)]
    field = name(truncate(".".join(path), 100))
    match detail["type"], detail.get("ctx", {}):
        case "extra_forbidden", _ if model:
            keys = list(_get_nested_fields(model, path[:-1]))
            hint = format_suggestion(path[-1], keys) or f" The keys are: {', '.join(keys)}."
            return f"{field} is not a known key.{hint}"
        case "missing", _:
            return f'{field} is missing. Add a line like: {path[-1]} = "…"'
        case "less_than_equal", {"le": maximum}:
            problem = f"the limit is {maximum:,.0f}{' seconds' if path == ['timeout'] else ''}"
        case "value_error", {"error": error}:
            problem = str(error)
        case "enum" | "literal_error", {"expected": expected}:
            choices = re.findall(r"'([a-z_]+)'", expected)
            hint = format_suggestion(str(detail["input"]), choices)
            return f"{field} cannot be used: it must be one of {', '.join(choices)}.{hint}"
        case "string_pattern_mismatch", _:
            problem = "start with a letter, and go on with letters, digits or _"
        case "tuple_type", _:
            strings = "it must be a string or a list of strings"
            problem = "write each as a [[tasks]] table" if path == ["tasks"] else strings
        case _:
            problem = re.sub("^Input", "it", detail["msg"])
    return f"{field} cannot be used: {problem}."


def _get_nested_fields(model: type[BaseModel], path: list[str]) -> dict[str, object]:
    """Return the annotations, by key, of the model at `path`, which may include mapping keys."""
    fields = {field.alias or key: field.annotation for key, field in model.model_fields.items()}
    if not path:
        return dict(fields)
    return _get_nested_fields(_find_model(fields.get(path[0])) or model, path[1:])


def _find_model(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    nested = (
        [annotation.__value__] if isinstance(annotation, TypeAliasType) else get_args(annotation)
    )
    return next(filter(None, map(_find_model, nested)), None)
