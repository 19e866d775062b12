"""Claude Code."""

import json
import shlex

from purrallel.agents import events
from purrallel.agents.adapter import Adapter, LaunchOptions
from purrallel.agents.events import Event, Record
from purrallel.sandbox.bridge import TOOL_PROGRAM, Launch

_VARIABLES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "ENABLE_TOOL_SEARCH": "false",
    # Otherwise Claude Code may print a result, and then carry on when a background task ends.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
}
# Work in a second work tree would miss the candidate, and nothing scheduled outlives the run.
_DISALLOWED_TOOLS = ["EnterWorktree", "ExitWorktree", "CronCreate", "ScheduleWakeup", "Monitor"]
_WEB_TOOLS = ["WebSearch", "WebFetch"]
_ALLOWED_SETTINGS = (
    r"\$schema|permissions\.(allow|deny|additionalDirectories)|hooks|disableAllHooks|model"
    r"|effortLevel|alwaysThinkingEnabled|outputStyle|language|attribution|includeCoAuthoredBy"
    r"|claudeMdExcludes|respectGitignore|statusLine|enabledMcpjsonServers"
    r"|env\.(?!(?i:ANTHROPIC_|_?CLAUDE|CLOUD_ML_|VERTEX_|AWS_|OTEL_|PURRALLEL_|MCP_|API_|BUN_|LD_"
    r"|ENABLE_TOOL_SEARCH|\w*_PROXY$|(PATH|HOME|SHELL)$)).*"
)


def _launch(options: LaunchOptions) -> Launch:
    servers = {
        "mcpServers": {**options.servers, "purrallel": {"command": TOOL_PROGRAM, "args": ["--mcp"]}}
    }
    argv = ["claude", "-p", "--output-format", "stream-json", "--verbose"]
    argv += ["--dangerously-skip-permissions", "--no-session-persistence"]
    argv += ["--strict-mcp-config", f"--mcp-config={json.dumps(servers)}"]
    if options.model:
        argv.append(f"--model={options.model}")
    denied = _DISALLOWED_TOOLS if options.web else _DISALLOWED_TOOLS + _WEB_TOOLS
    argv.append(f"--disallowedTools={','.join(denied)}")

    variables = dict(_VARIABLES)
    if not options.subscription:
        variables["ANTHROPIC_BASE_URL"] = f"{options.gateway}/anthropic"
        variables["ANTHROPIC_API_KEY"] = options.key
    return Launch(f"exec {shlex.join(argv)}", variables, {})


def _translate(record: Record) -> Event:
    match record:
        case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
            return events.build_log_event(*map(_format_block, blocks))
        case {"type": "system", "subtype": "init", "model": model}:
            return events.build_log_event(f"Started, with {model}.")
        case {"type": "system", "subtype": "api_retry"}:
            return events.build_log_event(
                events.format_error(f"retrying after: {record.get('error')}")
            )
        # After an API error the subtype still says "success".
        case {"type": "result", "is_error": True}:
            errors = "; ".join(map(str, record.get("errors") or []))
            return events.build_failure_event(
                record.get("result") or errors or record.get("subtype")
            )
        case {"type": "result"}:
            return events.build_success_event(str(record.get("result") or ""))
    return Event()


def _format_block(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "tool_use" | "server_tool_use", "name": name, "input": arguments}:
            return events.format_call(name, arguments)
        case {"type": "tool_result", "is_error": True, "content": content}:
            return events.format_error(content)
    return ""


ADAPTER = Adapter(
    _launch,
    _translate,
    (".claude", ".mcp.json", "CLAUDE.md", "CLAUDE.local.md"),
    settings=dict.fromkeys(
        [".claude/settings.json", ".claude/settings.local.json"], _ALLOWED_SETTINGS
    ),
)
