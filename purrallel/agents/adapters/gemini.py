"""Gemini CLI."""

import json
import shlex

from purrallel.agents import events
from purrallel.agents.adapter import Adapter, LaunchOptions
from purrallel.agents.events import Event, Record
from purrallel.sandbox.bridge import TOOL_PROGRAM, Launch

_NO_WEB = """\
[[rule]]
toolName = ["google_web_search", "web_fetch"]
decision = "deny"
priority = 999
"""
# It reads the repository's `.env`, but only for the variables that are not set yet.
_PINNED = dict.fromkeys(
    ["GEMINI_SANDBOX", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_GCA"], "false"
)
_PINNED |= {"GOOGLE_GENAI_API_VERSION": "v1beta", "GEMINI_TELEMETRY_ENABLED": "false"}
_ALLOWED_SETTINGS = (
    r"\$schema|context|hooks|hooksConfig|skills|agents|ui|model\.name|tools\.(exclude|allowed)"
    r"|mcpServers\.(?!purrallel(\.|$)).*"
)


def _launch(options: LaunchOptions) -> Launch:
    forwarded = {name: f"${name}" for name in options.env_names}
    servers = {
        name: server | {"env": forwarded | server.get("env", {})}
        for name, server in options.servers.items()
    }
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "mcpServers": {**servers, "purrallel": {"command": TOOL_PROGRAM, "args": ["--mcp"]}},
    }
    argv = ["gemini", "--yolo", "--skip-trust", "--output-format", "stream-json"]
    if options.model:
        argv.append(f"--model={options.model}")
    variables = {
        "GOOGLE_GEMINI_BASE_URL": f"{options.gateway}/gemini",
        "GEMINI_API_KEY": options.key,
        # It would start itself again, with a heap sized for the machine and not the sandbox.
        "GEMINI_CLI_NO_RELAUNCH": "true",
        **_PINNED,
    }
    files = {".gemini/settings.json": json.dumps(settings)}
    if not options.web:
        files[".gemini/policies/purrallel.toml"] = _NO_WEB
    return Launch(f"exec {shlex.join(argv)}", variables, files)


def _translate(record: Record) -> Event:
    match record:
        case {"type": "init", "model": model}:
            return events.build_log_event(f"Started, with {model}.")
        case {"type": "message", "role": "assistant", "content": str(text)}:
            return events.build_message_event(text, end="")
        case {"type": "tool_use", "tool_name": tool}:
            return events.build_log_event(events.format_call(tool, record.get("parameters")))
        case {"type": "tool_result", "error": {"message": message}}:
            return events.build_log_event(events.format_error(message))
        case {"type": "error", "message": message}:
            return events.build_log_event(events.format_error(message))
        case {"type": "result", "status": "success"}:
            return events.build_success_event()
        case {"type": "result"}:
            return events.build_failure_event((record.get("error") or {}).get("message"))
    return Event()


ADAPTER = Adapter(
    _launch,
    _translate,
    (".gemini", ".env", "GEMINI.md"),
    settings={".gemini/settings.json": _ALLOWED_SETTINGS},
)
