"""Where each agent keeps its user's own configuration."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from purrallel.support.json_with_comments import parse_jsonc


@dataclass(frozen=True)
class AgentHome:
    """Each path is relative to `directory` or, after `~/`, to the user's home."""

    directory: str
    variable: str
    """The variable that overrides `directory`."""
    parts: Mapping[str, tuple[str, ...]]
    """The paths for each value of `--bring`."""
    server_settings: tuple[str, ...]
    """The files that define MCP servers."""
    servers_key: str
    endpoint_settings: tuple[str, ...]
    """The files that can select a provider's endpoint."""


def _list_parts(*instructions: str) -> dict[str, tuple[str, ...]]:
    skills = ("skills", "~/.agents/skills")
    return {"instructions": instructions, "skills": skills, "subagents": ("agents",)}


AGENT_HOMES = {
    "claude": AgentHome(
        ".claude",
        "CLAUDE_CONFIG_DIR",
        _list_parts("CLAUDE.md", "rules") | {"skills": ("skills", "commands")},
        ("~/.claude.json", ".claude.json"),
        "mcpServers",
        ("settings.json",),
    ),
    "codex": AgentHome(
        ".codex",
        "CODEX_HOME",
        _list_parts("AGENTS.md", "AGENTS.override.md"),
        ("config.toml",),
        "mcp_servers",
        ("config.toml",),
    ),
    "gemini": AgentHome(
        ".gemini",
        "",
        _list_parts("GEMINI.md"),
        ("settings.json",),
        "mcpServers",
        ("settings.json", ".env"),
    ),
    "opencode": AgentHome(
        ".config/opencode",
        "OPENCODE_CONFIG_DIR",
        _list_parts("AGENTS.md"),
        ("opencode.json", "opencode.jsonc"),
        "mcp",
        ("opencode.json", "opencode.jsonc"),
    ),
}


def resolve_path(home: AgentHome, path: str) -> tuple[Path, Path]:
    """Return `path` on this machine, and relative to a sandbox's home."""
    if path.startswith("~/"):
        return Path.home() / path[2:], Path(path[2:])
    directory = Path(os.environ.get(home.variable) or Path.home() / home.directory)
    return directory / path, Path(home.directory, path)


def read_settings(path: Path) -> dict[str, Any]:
    """Parse a TOML or JSON file. A missing or empty file has no settings."""
    try:
        text = path.read_text("utf-8-sig")
    except FileNotFoundError, NotADirectoryError:
        return {}
    settings: dict[str, Any] = (
        tomllib.loads(text) if path.suffix == ".toml" else parse_jsonc(text.strip() or "{}")
    )
    return settings
