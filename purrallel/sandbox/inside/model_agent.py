"""The built-in agent: a loop over any OpenAI-compatible chat endpoint, with the task on stdin.

A reply counts only if it is complete and holds exactly one valid call. Any other is printed as
what it is, and is neither repaired nor executed. Each line of output is one JSON event.
"""

from __future__ import annotations

import argparse
import http.client
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Dict, NoReturn
from urllib.parse import quote, urlsplit

Json = Dict[str, Any]  # Python 3.8 cannot subscript `dict` at run time.

_MAX_OUTPUT = 8_000
_MAX_REPLY_BYTES = 8 << 20
_MAX_TOKENS = 8_192
_TIMEOUT = 900
_SYSTEM = (
    "You are a coding agent, working alone in the current directory. Every reply of yours must be "
    "exactly one tool call. Look before you edit, check your work, and then call finish."
)
_BUILTIN_TOOLS = {
    "shell": ("Run a shell command. Returns its exit code and output.", ["command"]),
    "write_file": ("Create or replace a file, with its whole content.", ["path", "content"]),
    "finish": ("End the task, once the work is done.", ["summary"]),
}
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


class TurnError(Exception):
    """A turn of the model's that gave nothing to execute."""

    kind: str


class TransportError(TurnError):
    kind = "transport_error"

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class Incomplete(TurnError):
    kind = "incomplete"


class Ineligible(TurnError):
    kind = "ineligible"


class AbortedError(Exception):
    """The run is over, and the work is not done."""


class Agent:
    def __init__(self, options: argparse.Namespace, task: str) -> None:
        self.counts = dict.fromkeys(["eligible", "ineligible", "incomplete", "transport_error"], 0)
        self._options, self._task = options, task
        self._context_limit = options.context
        self._exchanges: list[list[Json]] = []
        self._tools = {
            name: {
                "name": name,
                "description": description,
                "parameters": _build_string_schema(fields),
            }
            for name, (description, fields) in _BUILTIN_TOOLS.items()
        }

    def run(self) -> None:
        self._load_tools()
        for _ in range(self._options.turns):
            message: Json = {}
            try:
                message, finish_reason = self._request_completion()
                if message.get("content"):
                    _emit("said", text=_truncate(str(message["content"])))
                name, arguments = _parse_call(message, finish_reason, self._tools)
            except TurnError as fault:
                self._recover(fault, message)
                continue

            self.counts["eligible"] += 1
            _emit("call", tool=name, arguments={k: _truncate(str(v)) for k, v in arguments.items()})
            if name == "finish":
                return
            result = _truncate(self._execute(name, arguments))
            _emit("result", tool=name, output=result)
            self._record_exchange(message, result)
        raise AbortedError(f"it reached the limit of {self._options.turns} turns")

    def _load_tools(self) -> None:
        try:
            listed = self._request("/tools")["tools"]
        except TransportError as error:
            self._count(error, {})
            raise AbortedError(f"the gateway's tools could not be listed: {error}") from None
        for tool in listed:
            described = {"name": tool["name"], "description": tool["description"]}
            self._tools.setdefault(tool["name"], {**described, "parameters": tool["input_schema"]})

    def _request_completion(self) -> tuple[Json, object]:
        """Return the model's next message, and the reason why it ended."""
        while len(self._exchanges) > 1 and len(json.dumps(self._exchanges)) > self._context_limit:
            del self._exchanges[0]
        request = {
            "model": self._options.model,
            "messages": [
                {"role": "system", "content": _SYSTEM},
                {"role": "user", "content": self._task},
                *(message for exchange in self._exchanges for message in exchange),
            ],
            "tools": [{"type": "function", "function": tool} for tool in self._tools.values()],
            "tool_choice": "required",
            "parallel_tool_calls": False,
            "max_completion_tokens": _MAX_TOKENS,
        }
        reply = self._request("/openai/v1/chat/completions", request)
        try:
            (choice,) = reply["choices"]
            return {**choice["message"]}, choice.get("finish_reason")
        except (LookupError, TypeError, ValueError):
            raise TransportError(f"not a chat completion: {json.dumps(reply)[:300]}") from None

    def _recover(self, fault: TurnError, message: Json) -> None:
        seen = self._count(fault, message)
        status = fault.status if isinstance(fault, TransportError) else None
        if status in (400, 413) and len(self._exchanges) > 1:
            # Servers have no common way to say that the context is full.
            self._context_limit = len(json.dumps(self._exchanges)) // 2
        elif status and 400 <= status < 500 and status not in (408, 409, 429):
            raise AbortedError(str(fault))
        if seen >= self._options.faults:
            kind = fault.kind.replace("_", " ")
            raise AbortedError(
                f"it reached the limit of {seen} faults of one kind ({kind}): {fault}"
            )

        if isinstance(fault, TransportError):
            time.sleep(min(0.25 * 2 ** (seen - 1), 30))
        else:
            content = _truncate(str(message.get("content") or "(no valid call)"))
            hint = f"Nothing was executed: {fault}. Reply with exactly one valid tool call."
            self._exchanges.append(
                [{"role": "assistant", "content": content}, {"role": "user", "content": hint}]
            )

    def _count(self, fault: TurnError, message: Json) -> int:
        proposed = {"proposed": _truncate(json.dumps(message.get("tool_calls")))} if message else {}
        _emit(fault.kind, reason=_truncate(str(fault)), **proposed)
        self.counts[fault.kind] += 1
        return self.counts[fault.kind]

    def _record_exchange(self, message: Json, result: str) -> None:
        (call,) = message["tool_calls"]
        self._exchanges.append(
            [
                {"role": "assistant", "content": message.get("content"), "tool_calls": [call]},
                {"role": "tool", "tool_call_id": call.get("id"), "content": result},
            ]
        )

    def _execute(self, name: str, arguments: Json) -> str:
        try:
            if name == "shell":
                return _run_shell(arguments["command"], self._options.command_seconds)
            if name == "write_file":
                path, content = Path(arguments["path"]), arguments["content"].encode()
                path.parent.mkdir(parents=True, exist_ok=True)
                return f"Wrote {path.write_bytes(content)} bytes."
            result = self._request(f"/tools/{quote(name, safe='')}", arguments)
        except TransportError as error:
            if error.status in (401, 403):
                raise AbortedError(str(error)) from None
            refused = error.status and 400 <= error.status < 500
            return f"{'Refused' if refused else 'The outcome is unknown'}: {error}"
        except (OSError, ValueError) as error:
            return f"Failed: {error}"
        if name == "give_up":
            raise AbortedError(f"it gave up: {arguments.get('reason')}")
        return json.dumps(result, ensure_ascii=False)

    def _request(self, path: str, body: Json | None = None) -> Any:
        address = urlsplit(self._options.gateway).netloc
        connection = http.client.HTTPConnection(address, timeout=_TIMEOUT)
        key = os.environ.get("OPENAI_API_KEY", "none")
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
        try:
            if body is None:
                connection.request("GET", path, headers=headers)
            else:
                connection.request("POST", path, json.dumps(body).encode(), headers)
            reply = connection.getresponse()
            text = reply.read(_MAX_REPLY_BYTES).decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            raise TransportError(f"{type(error).__name__}: {error}") from None
        finally:
            connection.close()

        if reply.status != 200:
            raise TransportError(f"HTTP {reply.status}: {_extract_error(text)}", reply.status)
        if reply.length:
            raise TransportError(f"the body broke off, or passed {_MAX_REPLY_BYTES:,} bytes")
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise TransportError(f"the body is not JSON: {text[:300]}") from None


def _parse_call(message: Json, finish_reason: object, tools: dict[str, Json]) -> tuple[str, Json]:
    if finish_reason not in ("tool_calls", "stop"):
        raise Incomplete(f"the reply ended with finish_reason {json.dumps(finish_reason)}")
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list):
        raise Ineligible("its tool calls are not a list")
    if len(calls) != 1:
        raise Ineligible(f"the reply holds {len(calls)} tool calls")
    try:
        name, written = calls[0]["function"]["name"], calls[0]["function"]["arguments"]
        if name not in tools:
            raise Ineligible(f"there is no tool named {json.dumps(name)}")
        arguments = json.loads(
            written, object_pairs_hook=_reject_duplicates, parse_constant=_reject_constant
        )
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise Ineligible(f"the call is malformed: {error}") from None
    _validate(arguments, {**tools[name]["parameters"], "type": "object"}, "arguments")
    return name, arguments


def _reject_duplicates(pairs: list[tuple[str, Any]]) -> Json:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a field is given twice")
    return fields


def _reject_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


def _validate(value: Any, schema: Json, location: str) -> None:
    """Check types, choices and fields. The gateway holds its own tools to their whole schema."""
    expected = schema.get("type", list(_TYPES))
    names = expected if isinstance(expected, list) else [expected]
    if not any(type(value) in _TYPES.get(name, ()) for name in names):
        raise Ineligible(f"{location} must be of type {' or '.join(names)}")
    if "enum" in schema and value not in schema["enum"]:
        raise Ineligible(f"{location} must be one of {json.dumps(schema['enum'])}")

    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        for index, item in enumerate(value):
            _validate(item, schema["items"], f"{location}[{index}]")
    if isinstance(value, dict) and "type" in schema:
        known = schema.get("properties", {})
        for field in schema.get("required", []):
            if field not in value:
                raise Ineligible(f"{location} lacks the field {field}")
        for field, item in value.items():
            if isinstance(known.get(field), dict):
                _validate(item, known[field], f"{location}.{field}")
            elif not (known.get(field) or schema.get("additionalProperties")):
                raise Ineligible(f"{location} has an unknown field, {field}")


def _build_string_schema(fields: list[str]) -> Json:
    return {
        "type": "object",
        "properties": {field: {"type": "string"} for field in fields},
        "required": fields,
        "additionalProperties": False,
    }


def _run_shell(command: str, seconds: float) -> str:
    # A file and not a pipe, which a server left in the background would keep open.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            ["/bin/sh", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            status = f"Exit code {process.wait(seconds)}."
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            status = f"Stopped at the limit of {seconds:g} s."

        size = os.fstat(output.fileno()).st_size
        start = os.pread(output.fileno(), _MAX_OUTPUT, 0)
        end = os.pread(output.fileno(), _MAX_OUTPUT, max(len(start), size - _MAX_OUTPUT))
    return f"{status}\n{(start + end).decode(errors='replace')}"


def _extract_error(body: str) -> str:
    try:
        return _truncate(str(json.loads(body)["error"]["message"]))
    except (LookupError, TypeError, ValueError, RecursionError):
        return body[:300]


def _truncate(text: str) -> str:
    if len(text) <= _MAX_OUTPUT:
        return text
    half = _MAX_OUTPUT // 2 - 50
    return f"{text[:half]}\n[cut to {_MAX_OUTPUT:,} characters]\n{text[-half:]}"


def _emit(event: str, **fields: object) -> None:
    print(json.dumps({"event": event, **fields}), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateway", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--faults", type=int, default=8, help="of each kind")
    parser.add_argument("--context", type=int, default=96_000, help="characters, beside the task")
    parser.add_argument("--command-seconds", type=float, default=600)
    agent = Agent(parser.parse_args(), sys.stdin.buffer.read().decode(errors="replace"))

    failure = None
    try:
        agent.run()
    except AbortedError as error:
        failure = _truncate(str(error))
    _emit("summary", failure=failure, **agent.counts)
    return 1 if failure else 0


if __name__ == "__main__":
    sys.exit(main())
