"""Renders each exception as an error page with a readable message."""

import json
import re
from collections.abc import Mapping
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from purrallel.models.errors import BadInput, Code, Refused
from purrallel.support.text import format_suggestion, to_one_line
from purrallel.transport.api.errors import to_error_response
from purrallel.transport.console.rendering import render


def render_error_page(error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = BadInput(_format_validation_error(error.errors()[0]))
    elif isinstance(error, HTTPException) and error.status_code in (404, 405):
        error = Refused(Code.NOT_FOUND, "The console has no page at this address.")
    response = to_error_response(error)
    return render("error.html", response.status_code, **json.loads(bytes(response.body)))


def _format_validation_error(detail: Mapping[str, Any]) -> str:
    location, name = (*detail["loc"], "content")[:2]
    is_form = location == "body"
    problem, limits = "is not of the right kind.", detail.get("ctx", {})
    match detail["type"]:
        case "missing":
            problem = "is missing."
        case "enum" | "literal_error":
            choices = re.findall(r"'(\w+)'", limits["expected"])
            hint = format_suggestion(str(detail["input"]), choices)
            problem = f"must be one of {', '.join(choices)}.{hint}"
        case "greater_than_equal":
            problem = f"must be at least {limits['ge']:,}."
        case "less_than_equal":
            problem = f"must be at most {limits['le']:,}."
        case "less_than" | "int_parsing_size":
            problem = "is too large."
        case "string_too_long":
            problem = f"must be at most {limits['max_length']:,} characters long."
        case "int_parsing":
            problem = "must be a whole number."
        case "bool_parsing":
            problem = "must be true or false."
        case "value_error":
            problem = f"cannot be used: {to_one_line(str(limits['error']), 200).rstrip('.')}."
    step = " Reload the page, and try again." if is_form else ""
    return (
        f'"{to_one_line(str(name), 80)}" in this {"form" if is_form else "address"} {problem}{step}'
    )
