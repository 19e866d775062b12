"""An adapter starts one kind of agent, and reads its output. It does no I/O."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from purrallel.agents.events import Event, Record, build_log_event
from purrallel.sandbox.bridge import Launch


@dataclass(frozen=True)
class LaunchOptions:
    gateway: str
    key: str
    """A placeholder. The gateway puts the real key in its place."""
    model: str | None
    provider: str
    """The provider that this run uses: `anthropic`, `openai` or `gemini`."""
    python: str
    home: str
    web: bool
    """Whether the provider's own web tools may be on."""
    subscription: bool
    """Whether Claude Code has the user's own token, and talks to its vendor with that."""
    azure: bool = False
    """Whether the provider is Azure OpenAI."""
    servers: Mapping[str, Record] = field(default_factory=dict)
    """The user's own MCP servers, in the agent's format."""
    env_names: tuple[str, ...] = ()
    """The names of the variables from `--env`, which those servers are to see."""


@dataclass(frozen=True)
class Adapter:
    launch: Callable[[LaunchOptions], Launch]
    translate: Callable[[Record], Event]
    """Turns one of the agent's JSON lines into an event. It may raise on an unexpected shape."""
    instruction_paths: tuple[str, ...] = ()
    """The files and directories from which the agent takes instructions, hooks or servers."""
    tag: str = "type"
    """The field that marks a JSON line as the agent's own. Any other line is shown as text."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """For each of a repository's settings files, a pattern for the dotted keys that still hold."""

    def parse_line(self, line: str) -> Event:
        """Never raises, since whatever runs in the sandbox can print anything."""
        try:
            record = json.loads(line)
            if isinstance(record, dict) and isinstance(record.get(self.tag), str):
                return self.translate(record)
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            pass
        return build_log_event(line)
