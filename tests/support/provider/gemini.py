"""Google's Gemini API."""

import json
import re

from tests.support.provider.script import ToolCall, ToolDefinition, split_in_half

_EXAMPLE_VALUES = {"string": "OK", "integer": 1, "number": 1, "boolean": False, "array": []}


def list_tools(body):
    functions = [f for tool in body.get("tools", []) for f in tool.get("functionDeclarations", [])]
    return [
        ToolDefinition(
            function["name"], function.get("parametersJsonSchema") or function.get("parameters", {})
        )
        for function in functions
    ]


def count_tool_results(body):
    parts = [part for content in body.get("contents", []) for part in content["parts"]]
    return sum("functionResponse" in part for part in parts)


def build_error(status, message):
    names = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 429: "RESOURCE_EXHAUSTED"}
    name = names.get(status, "INVALID_ARGUMENT" if status < 500 else "INTERNAL")
    return {"error": {"code": status, "message": message, "status": name}}


def build_response(request, reply, usage):
    settings = request.body.get("generationConfig", {})
    if isinstance(reply, ToolCall):
        part = {"functionCall": {"name": reply.tool.name, "args": reply.arguments}}
    elif schema := settings.get("responseJsonSchema") or settings.get("responseSchema"):
        part = {"text": json.dumps(_build_example(schema))}
    else:
        part = {"text": reply.text}
    return {
        "candidates": [_build_candidate(part) | {"finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": usage.read,
            "cachedContentTokenCount": usage.cached,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.read + usage.output,
        },
        "modelVersion": re.search(r"/models/([^:]+)", request.path)[1],
        "responseId": f"response-{request.number}",
    }


def build_events(request, reply, usage):
    last = build_response(request, reply, usage)
    (part,) = last["candidates"][0]["content"]["parts"]
    if "text" not in part:
        return [last]
    start, part["text"] = split_in_half(part["text"])
    partial_usage = dict.fromkeys(["promptTokenCount", "totalTokenCount"], usage.read)
    return [
        last | {"candidates": [_build_candidate({"text": start})], "usageMetadata": partial_usage},
        last,
    ]


def _build_candidate(part):
    return {"content": {"role": "model", "parts": [part]}, "index": 0}


def _build_example(schema):
    """Build a minimal value for `schema`. Gemini CLI requests JSON when it selects a model."""
    if "enum" in schema:
        return schema["enum"][0]
    if "properties" in schema:
        return {name: _build_example(subschema) for name, subschema in schema["properties"].items()}
    return _EXAMPLE_VALUES.get(schema.get("type", "").lower())
