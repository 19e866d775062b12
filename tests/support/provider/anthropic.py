"""Anthropic's Messages API."""

import json

from tests.support.provider.script import ToolCall, ToolDefinition, split_in_half


def list_tools(body):
    tools = body.get("tools", [])
    return [
        ToolDefinition(tool["name"], tool["input_schema"])
        for tool in tools
        if "input_schema" in tool
    ]


def count_tool_results(body):
    contents = [message["content"] for message in body.get("messages", [])]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    return sum(block["type"] == "tool_result" for block in blocks)


def build_error(status, message):
    kinds = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
    kind = kinds.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def build_response(request, reply, usage):
    if isinstance(reply, ToolCall):
        block = {"type": "tool_use", "id": f"toolu_{request.number}"}
        block |= {"name": reply.tool.name, "input": reply.arguments}
    else:
        block = {"type": "text", "text": reply.text}
    return {
        "id": f"msg_{request.number}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model"),
        "content": [block],
        "stop_reason": "tool_use" if isinstance(reply, ToolCall) else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input,
            "cache_creation_input_tokens": usage.stored,
            "cache_read_input_tokens": usage.cached,
            "output_tokens": usage.output,
            "inference_geo": usage.region,
        },
    }


def build_events(request, reply, usage):
    message = build_response(request, reply, usage)
    (block,) = message["content"]
    if isinstance(reply, ToolCall):
        empty, chunks = block | {"input": {}}, split_in_half(json.dumps(reply.arguments))
        deltas = [{"type": "input_json_delta", "partial_json": chunk} for chunk in chunks]
    else:
        empty = block | {"text": ""}
        deltas = [{"type": "text_delta", "text": chunk} for chunk in split_in_half(reply.text)]

    start_fields = {
        "content": [],
        "stop_reason": None,
        "usage": message["usage"] | {"output_tokens": 1},
    }
    stop_fields = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    return [
        {"type": "message_start", "message": message | start_fields},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "ping"},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop_fields, "usage": {"output_tokens": usage.output}},
        {"type": "message_stop"},
    ]
