"""Codex."""

import shlex

import tomlkit

from purrallel.agents import events
from purrallel.agents.adapter import Adapter, LaunchOptions
from purrallel.agents.events import Event, Record
from purrallel.sandbox.bridge import TOOL_PROGRAM, Launch

_ALLOWED_SETTINGS = (
    r"model|model_(reasoning_\w+|verbosity|instructions_file)|personality|developer_instructions"
    r"|project_doc_\w+|compact_prompt|hooks|agents|skills|tool_output_token_limit"
    r"|mcp_servers\.(?!purrallel\.)[^.]+\.(?!required$).*"
)


def _launch(options: LaunchOptions) -> Launch:
    forwarded = {"env_vars": list(options.env_names)}
    settings = {
        "model_provider": "purrallel",
        "web_search": "live" if options.web else "disabled",
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
        "features": {"plugins": False, "apps": False},
        "model_providers": {
            "purrallel": {
                "name": "Azure" if options.azure else "Purrallel",  # Codex adapts to that name.
                "base_url": f"{options.gateway}/openai/v1",
                "env_key": "OPENAI_API_KEY",
                "wire_api": "responses",
            }
        },
        "mcp_servers": {
            **{
                name: server | forwarded if "command" in server else server
                for name, server in options.servers.items()
            },
            "purrallel": {"command": TOOL_PROGRAM, "args": ["--mcp"], "required": True},
        },
    }
    argv = ["codex", "exec", "--json", "--ephemeral", "--skip-git-repo-check"]
    argv.append("--dangerously-bypass-approvals-and-sandbox")
    if options.model:
        argv.append(f"--model={options.model}")
    return Launch(
        f"exec {shlex.join(argv)} -",
        {"OPENAI_API_KEY": options.key},
        {".codex/config.toml": tomlkit.dumps(settings)},
    )


def _translate(record: Record) -> Event:
    match record:
        case {"type": "item.started", "item": item}:
            return events.build_log_event(_format_started(item))
        case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
            return events.build_message_event(text)
        case {"type": "item.completed", "item": item}:
            return events.build_log_event(_format_completed(item))
        case {"type": "error", "message": message}:  # It may yet retry, and succeed.
            return events.build_log_event(events.format_error(message))
        case {"type": "turn.failed"}:
            return events.build_failure_event((record.get("error") or {}).get("message"))
        case {"type": "turn.completed"}:
            return events.build_success_event()
    return Event()


def _format_started(item: object) -> str:
    match item:
        case {"type": "command_execution", "command": command}:
            return events.format_call("shell", command)
        case {"type": "mcp_tool_call", "tool": tool, "arguments": arguments}:
            return events.format_call(tool, arguments)
    return ""


def _format_completed(item: object) -> str:
    match item:
        case {"type": "file_change", "changes": changes}:
            return events.format_call("edit", ", ".join(change["path"] for change in changes))
        case {"type": "web_search", "query": query}:
            return events.format_call("web_search", query)
        case {"type": "command_execution", "exit_code": code, "aggregated_output": output} if code:
            return events.format_error(f"exit {code}: {output[-300:]}")
        case {"type": "error", "message": message} | {"error": {"message": message}}:
            return events.format_error(message)
    return ""


ADAPTER = Adapter(
    _launch,
    _translate,
    (".codex", ".agents", "AGENTS.md", "AGENTS.override.md"),
    settings={".codex/config.toml": _ALLOWED_SETTINGS},
)
