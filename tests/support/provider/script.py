"""The steps of a script, and how each becomes a reply for the agent that is asking."""

import json
import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Shell:
    """Run a command, with whichever shell tool the agent has."""

    command: str


@dataclass(frozen=True)
class Tool:
    """Call a tool, under whatever prefix the agent gave it."""

    name: str
    arguments: dict = field(default_factory=dict)


@dataclass(frozen=True)
class TextReply:
    """End the conversation."""

    text: str


@dataclass(frozen=True)
class ErrorReply:
    """Respond with an error, on every retry too."""

    status: int
    message: str
    headers: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)
    """The error's fields other than `message`."""
    after: int | None = None
    """With a number, the status is 200, and the error follows that many of the stream's events."""


@dataclass(frozen=True)
class Usage:
    """The tokens of each reply. `input` leaves `cached` out, and `output` includes `reasoning`."""

    input: int = 1200
    cached: int = 300
    output: int = 80
    reasoning: int = 20
    stored: int = 0
    """Input that is written to the cache, which `input` also leaves out."""
    region: str | None = None

    @property
    def read(self):
        return self.input + self.cached + self.stored

    def count(self, _body):
        return self.read

    def of(self, _body):
        return self


@dataclass(frozen=True)
class ToolDefinition:
    """A tool that a request lists."""

    name: str
    schema: dict
    namespace: str | None = None
    runs_code: bool = False
    """It takes JavaScript, which calls the other tools. Codex gives its newer models only this."""


@dataclass(frozen=True)
class ToolCall:
    tool: ToolDefinition
    arguments: dict | str


_SHELLS = {"Bash", "bash", "shell", "shell_command", "exec_command", "run_shell_command"}


def get_next_reply(script, tools, result_count):
    """Return the reply after `result_count` tool results. A request with no `tools` is
    auxiliary."""
    if not tools:
        return TextReply("OK")
    step = script[result_count] if result_count < len(script) else TextReply("Done.")
    tools_by_name = {tool.name: tool for tool in tools}
    code_tool = next((tool for tool in tools if tool.runs_code), None)

    match step:
        case Shell(command) if code_tool:
            return ToolCall(
                code_tool,
                _render_js_call("exec_command", {"cmd": command, "yield_time_ms": 30_000}),
            )
        case Tool(name, arguments) if code_tool:
            return ToolCall(code_tool, _render_js_call(f"mcp__purrallel__{name}", arguments))
        case Shell(command):
            for tool in tools:
                if tool.name in _SHELLS:
                    return ToolCall(tool, _build_shell_arguments(tool.schema, command))
        case Tool(name, arguments):
            for tool in tools:
                if re.fullmatch(rf"(.*purrallel_+)?{re.escape(name)}", tool.name):
                    return ToolCall(tool, arguments)
        case TextReply(text) if "finish" in tools_by_name:
            return ToolCall(tools_by_name["finish"], {"summary": text})
        case _:
            return step
    return ErrorReply(
        400, f"The script has {step}, and the request offers only {sorted(tools_by_name)}."
    )


def _render_js_call(tool, arguments):
    return f"text(await tools.{tool}({json.dumps(arguments)}));"


def _build_shell_arguments(schema, command):
    name = "cmd" if "cmd" in schema["properties"] else "command"
    is_argv = schema["properties"][name].get("type") == "array"
    others = dict.fromkeys(schema.get("required", []), "A scripted command")
    return others | {name: ["sh", "-c", command] if is_argv else command}


def split_in_half(text):
    """Split `text` into two stream chunks."""
    return [text[: len(text) // 2], text[len(text) // 2 :]]
