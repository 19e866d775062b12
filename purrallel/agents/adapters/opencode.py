"""OpenCode."""

import json
import shlex

from purrallel.agents import events
from purrallel.agents.adapter import Adapter, LaunchOptions
from purrallel.agents.events import Event, Record
from purrallel.sandbox.bridge import TOOL_PROGRAM, Launch

# For each of our providers: OpenCode's name for it, and its path on the gateway.
_PROVIDERS = {
    "anthropic": ("anthropic", "/anthropic/v1"),
    "openai": ("openai", "/openai/v1"),
    "gemini": ("google", "/gemini/v1beta"),
}
# With PROJECT_CONFIG on, OpenCode rewrites the project's settings and installs packages there.
_DISABLED_FEATURES = (
    "AUTOUPDATE",
    "MODELS_FETCH",
    "LSP_DOWNLOAD",
    "DEFAULT_PLUGINS",
    "PROJECT_CONFIG",
)
# Otherwise OpenCode fetches its plugin library at every start.
_FILES = {".config/opencode/.npmrc": "offline=true\n"}
# OpenCode prints no final result, so we do: its "stop" may only mean that it cut its context.
_FINISHED = shlex.quote(json.dumps({"type": "finished"}))


def _launch(options: LaunchOptions) -> Launch:
    name, path = _PROVIDERS[options.provider]
    provider: Record = {"options": {"baseURL": options.gateway + path, "apiKey": options.key}}
    # With a title given, it does not pay a model to make one up.
    argv = ["opencode", "run", "--format", "json", "--auto", "--title", "Purrallel"]
    if options.model:
        model = options.model.removeprefix(f"{name}/")
        provider["models"] = {model: {}}  # It refuses a model that it has not heard of.
        argv.append(f"--model={name}/{model}")

    web = "allow" if options.web else "deny"
    settings = {
        "enabled_providers": [name],
        "provider": {name: provider},
        "autoupdate": False,
        "share": "disabled",
        "snapshot": False,
        # With the project's settings off, it only reads instructions at absolute paths.
        "instructions": ["/proc/self/cwd/AGENTS.md"],
        "permission": {"webfetch": web, "websearch": web},
        "mcp": {
            **options.servers,
            "purrallel": {"type": "local", "command": [TOOL_PROGRAM, "--mcp"]},
        },
    }
    variables = {f"OPENCODE_DISABLE_{feature}": "1" for feature in _DISABLED_FEATURES}
    variables["OPENCODE_CONFIG_CONTENT"] = json.dumps(settings)
    return Launch(f"{shlex.join(argv)} && echo {_FINISHED}", variables, _FILES)


def _translate(record: Record) -> Event:
    match record:
        case {"type": "text", "part": {"text": str(text)}}:
            return events.build_message_event(text)
        case {"type": "tool_use", "part": {"tool": tool, "state": state}}:
            error = events.format_error(state["error"]) if state.get("error") else ""
            return events.build_log_event(events.format_call(tool, state.get("input")), error)
        case {"type": "finished"}:
            return events.build_success_event()
        case {"type": "error", "error": {"name": "ContextOverflowError"}}:
            return events.build_log_event(events.format_error("the context is full"))
        case {"type": "error", "error": error}:
            return events.build_failure_event(
                error.get("data", {}).get("message") or error.get("name")
            )
    return Event()


_INSTRUCTION_PATHS = (".opencode", "opencode.json", "opencode.jsonc", "AGENTS.md", "CONTEXT.md")
ADAPTER = Adapter(_launch, _translate, _INSTRUCTION_PATHS)
