"""OpenAI's Responses API."""

import json

from tests.support.provider import chat
from tests.support.provider.script import ToolCall, ToolDefinition, split_in_half

build_error = chat.build_error


def build_error_event(body):
    return {"type": "response.failed", "response": {"status": "failed", "usage": None, **body}}


def list_tools(body):
    added = [item for item in _get_input_items(body) if item.get("type") == "additional_tools"]
    return _flatten_tools(
        [tool for source in [body, *added] for tool in source.get("tools", [])], None
    )


def _get_input_items(body):
    return body["input"] if isinstance(body.get("input"), list) else []


def _flatten_tools(tools, namespace):
    definitions = []
    for tool in tools:
        if tool["type"] == "namespace":
            definitions += _flatten_tools(tool["tools"], tool["name"])
        elif tool["type"] == "function":
            definitions.append(ToolDefinition(tool["name"], tool.get("parameters", {}), namespace))
        elif tool["type"] == "custom" and tool["name"] == "exec":
            definitions.append(ToolDefinition("exec", {}, namespace, runs_code=True))
    return definitions


def count_tool_results(body):
    return sum(item.get("type", "").endswith("_call_output") for item in _get_input_items(body))


def build_response(request, reply, usage):
    if isinstance(reply, ToolCall):
        item = {"id": f"fc_{request.number}", "call_id": f"call_{request.number}"}
        item["name"] = reply.tool.name
        if reply.tool.runs_code:
            item |= {"type": "custom_tool_call", "input": reply.arguments}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(reply.arguments)}
        item |= {"namespace": reply.tool.namespace} if reply.tool.namespace else {}
    else:
        item = {"type": "message", "id": f"msg_{request.number}", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": reply.text, "annotations": []}]
    return {
        "id": f"resp_{request.number}",
        "object": "response",
        "created_at": 1_800_000_000,
        "status": "completed",
        "model": request.body.get("model"),
        "output": [item | {"status": "completed"}],
        "usage": {
            "input_tokens": usage.read,
            "input_tokens_details": {
                "cached_tokens": usage.cached,
                "cache_write_tokens": usage.stored,
            },
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.read + usage.output,
        },
    }


def build_events(request, reply, usage):
    response = build_response(request, reply, usage)
    (item,) = response["output"]
    if isinstance(reply, ToolCall):
        field = "input" if reply.tool.runs_code else "arguments"
        empty, stem = item | {field: ""}, f"{item['type']}_{field}"
        middle = [(f"{stem}.delta", {"delta": piece}) for piece in split_in_half(item[field])]
        middle.append((f"{stem}.done", {field: item[field]}))
    else:
        empty, (part,), at = item | {"content": []}, item["content"], {"content_index": 0}
        middle = [
            ("content_part.added", at | {"part": part | {"text": ""}}),
            *(("output_text.delta", at | {"delta": piece}) for piece in split_in_half(reply.text)),
            ("output_text.done", at | {"text": reply.text}),
            ("content_part.done", at | {"part": part}),
        ]

    events = [
        (
            "created",
            {"response": response | {"status": "in_progress", "output": [], "usage": None}},
        ),
        ("output_item.added", {"output_index": 0, "item": empty | {"status": "in_progress"}}),
        *((kind, {"item_id": item["id"], "output_index": 0, **rest}) for kind, rest in middle),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": response}),
    ]
    return [
        {"type": f"response.{kind}", "sequence_number": number, **rest}
        for number, (kind, rest) in enumerate(events)
    ]
