"""Narrow tools: operations that an agent may ask for, each validated here and not by the model."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from purrallel.gateway.exchange import Exchange, GatewayError
from purrallel.models.errors import BadInput, PurrallelError
from purrallel.support.nesting import LimitExceededError, require_small_json
from purrallel.support.text import format_first_error, format_suggestion, truncate


@dataclass(frozen=True)
class Tool:
    arguments: type[BaseModel]
    """The model of the tool's arguments, whose docstring is the tool's description."""
    call: Callable[[Any], Awaitable[object]]
    schema: Mapping[str, Any] | None = None
    """A JSON Schema, with a description, to show instead of `arguments`. `call` enforces it."""


async def serve_tools(tools: Mapping[str, Tool], exchange: Exchange, name: str) -> None:
    if exchange.method == "GET" and not name:
        await exchange.send_json(200, {"tools": [_describe_tool(*item) for item in tools.items()]})
        return

    tool = tools.get(name)
    if tool is None or exchange.method != "POST":
        hint = format_suggestion(name, tools) or f" The tools are: {', '.join(tools)}."
        raise GatewayError(404, f"There is no tool {truncate(name, 80)}.{hint}")
    try:
        require_small_json(exchange.body)
        result = await tool.call(tool.arguments.model_validate_json(exchange.body, strict=True))
    except LimitExceededError as error:
        raise GatewayError(400, f"{name} was not run. Its input {error}.") from None
    except ValidationError as error:
        raise GatewayError(400, f"{name} was not run. {format_first_error(error)}") from None
    except PurrallelError as error:
        raise GatewayError(400 if isinstance(error, BadInput) else 403, str(error)) from None
    await exchange.send_json(200, result)


def _describe_tool(name: str, tool: Tool) -> dict[str, object]:
    schema = dict(tool.schema or tool.arguments.model_json_schema())
    return {"name": name, "description": schema.pop("description"), "input_schema": schema}
