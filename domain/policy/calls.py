"""Turning a tool call into a proposal. Invalid arguments are refused, and never repaired."""

from collections.abc import Mapping
from typing import Any

from purrallel.domain.policy.cedar import PolicyRequest
from purrallel.models.errors import BadInput
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import derive_project_id
from purrallel.models.results.effects import MAX_TEXT_LENGTH, CreateArtifact, ToolCall
from purrallel.models.states import Risk
from purrallel.support.model import to_canonical_json
from purrallel.support.text import format_suggestion, to_one_line

CREATE_ARTIFACT = "create_artifact"


def get_tool_schemas(spec: ResolvedSpec) -> dict[str, dict[str, Any]]:
    """Return the JSON Schema, with a description, of each of the goal's tools that has effects."""
    own = {
        "description": "Leave the user a text, outside the repository. An id is written once.",
        "type": "object",
        "properties": {
            "id": {"type": "string", "enum": list(spec.artifacts)},
            "text": {"type": "string", "minLength": 1, "maxLength": MAX_TEXT_LENGTH},
        },
        "required": ["id", "text"],
        "additionalProperties": False,
    }
    return ({CREATE_ARTIFACT: own} if spec.artifacts else {}) | {
        name: {**tool.arguments, "description": tool.description}
        for name, tool in spec.tools.items()
    }


def build_proposal(
    spec: ResolvedSpec, name: str, arguments: Mapping[str, Any]
) -> CreateArtifact | ToolCall:
    offered = get_tool_schemas(spec)
    if name not in offered:
        raise BadInput(
            f"There is no tool {to_one_line(name, 80)}.{format_suggestion(name, offered)}"
        )
    if message := _find_argument_error(offered[name], arguments, bounded=name != CREATE_ARTIFACT):
        raise BadInput(f"{name} was not run. {to_one_line(message, 300)}")

    if name == CREATE_ARTIFACT:
        return CreateArtifact.model_validate(arguments)
    tool = spec.tools[name]
    return ToolCall(
        tool=name,
        arguments=dict(arguments),
        repeatable=tool.idempotent or tool.reads_only,
        observable=tool.observe is not None,
    )


def build_policy_request(spec: ResolvedSpec, name: str, account: str) -> PolicyRequest:
    tool = spec.tools.get(name)
    reads_only = tool is not None and tool.reads_only
    context = {
        "tool": name,
        "reads_only": reads_only,
        "reversible": tool is None or reads_only or tool.undo is not None,
        "hosts": list(tool.hosts) if tool else [],
    }
    risk = Risk.R1 if tool is None else Risk.R0 if reads_only else Risk.R2
    action = "call_tool" if tool else CREATE_ARTIFACT
    return PolicyRequest(account, action, derive_project_id(spec.checkout), context, risk)


def _find_argument_error(
    schema: dict[str, Any], arguments: Mapping[str, Any], *, bounded: bool
) -> str | None:
    import jsonschema  # Imported here, so that the board and the workers start sooner.
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        if bounded and len(to_canonical_json(arguments)) > MAX_TEXT_LENGTH:
            return f"Its arguments are over the limit of {MAX_TEXT_LENGTH:,} characters."
        # With an empty registry, no schema can make the board fetch an address.
        validator = jsonschema.Draft202012Validator(schema, registry=Registry())
        error = jsonschema.exceptions.best_match(validator.iter_errors(arguments))
    except (ValueError, RecursionError, Unresolvable) as problem:
        return f"Its arguments cannot be checked: {problem}"
    if error is None:
        return None
    location = ".".join(map(str, error.absolute_path)) or "its arguments"
    if error.validator == "maxLength":  # Its own message would repeat the whole text.
        return f"{location}: the limit is {error.validator_value} characters"
    return f"{location}: {error.message}"
