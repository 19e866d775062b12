"""OpenAI's Chat Completions API."""

import json

from tests.support.provider.script import ToolCall, ToolDefinition, split_in_half


def list_tools(body):
    functions = [tool["function"] for tool in body.get("tools", []) if "function" in tool]
    return [
        ToolDefinition(function["name"], function.get("parameters", {})) for function in functions
    ]


def count_tool_results(body):
    return sum(message["role"] == "tool" for message in body.get("messages", []))


def build_error(status, message):
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def build_response(request, reply, usage):
    if isinstance(reply, ToolCall):
        function = {"name": reply.tool.name, "arguments": json.dumps(reply.arguments)}
        call = {"id": f"call_{request.number}", "type": "function", "function": function}
        message, finish_reason = {"content": None, "tool_calls": [call]}, "tool_calls"
    else:
        message, finish_reason = {"content": reply.text}, "stop"
    return {
        "id": f"chatcmpl-{request.number}",
        "object": "chat.completion",
        "created": 1_800_000_000,
        "model": request.body.get("model"),
        "choices": [
            {
                "index": 0,
                "message": {"role": "assistant", **message},
                "finish_reason": finish_reason,
            }
        ],
        "usage": {
            "prompt_tokens": usage.read,
            "completion_tokens": usage.output,
            "total_tokens": usage.read + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        },
    }


def build_events(request, reply, usage):
    response = build_response(request, reply, usage)
    (choice,), totals = response.pop("choices"), response.pop("usage")
    if isinstance(reply, ToolCall):
        (call,) = choice["message"]["tool_calls"]
        pieces = [call | {"function": {"name": reply.tool.name, "arguments": ""}}]
        pieces += [
            {"function": {"arguments": p}} for p in split_in_half(call["function"]["arguments"])
        ]
        deltas = [{"tool_calls": [{"index": 0, **piece}]} for piece in pieces]
    else:
        deltas = [{"content": piece} for piece in split_in_half(reply.text)]

    include_usage = (request.body.get("stream_options") or {}).get("include_usage")
    chunk = (
        response | {"object": "chat.completion.chunk"} | ({"usage": None} if include_usage else {})
    )
    steps = [(delta, None) for delta in [{"role": "assistant"}, *deltas]]
    chunks = [
        chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
        for delta, finish_reason in [*steps, ({}, choice["finish_reason"])]
    ]
    return [
        *chunks,
        *([chunk | {"choices": [], "usage": totals}] if include_usage else []),
        "[DONE]",
    ]
