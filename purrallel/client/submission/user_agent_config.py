"""Reading what `--bring` names from the user's agent configuration, without credentials."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from purrallel.credentials.homes import (
    AGENT_HOMES,
    AgentHome,
    read_settings,
    resolve_path,
)
from purrallel.credentials.providers import list_shell_secrets
from purrallel.models.errors import BadInput
from purrallel.models.goals.spec import Criteria
from purrallel.models.keys import ImportedAgentConfig
from purrallel.support.redaction import REDACTED, redact, strip_url_credentials
from purrallel.support.text import Notify, format_list
from purrallel.support.units import MIB, format_size

MAX_BYTES, MAX_FILES = 4 * MIB, 1000
_SECRET_KEY = re.compile(r"(?i)key|token|secret|pass|credential|auth|cookie|header")
_SECRET_FILE = re.compile(
    r"(?i)\..*|.*\.(env|pem|key|p12)|id_[a-z0-9]+|(.*[._-])?(auth|credentials?|secrets?|tokens?)"
    r"(\.(json|toml|ya?ml|txt))?"
)
_OPAQUE = re.compile(r"(?<![\w-])(?=[\w-]*\d[a-z]+\d)[\w-]{24,}", re.IGNORECASE)
_SERVER_KEYS = ("type", "command", "args", "url", "httpUrl", "timeout", "startup_timeout_sec")
_TOOL_FILTERS = ("enabled_tools", "disabled_tools", "includeTools", "excludeTools")


def read_agent_configs(
    goal: Criteria, checkout: str, notify: Notify
) -> dict[str, ImportedAgentConfig]:
    if not goal.bring:
        return {}
    named = filter(None, [*goal.named_agents, goal.named_reviewer, *goal.auxiliary_agents])
    kinds = sorted({str(agent.kind) for agent in named} & AGENT_HOMES.keys())
    if not kinds:
        raise BadInput(f"--bring is for {', '.join(AGENT_HOMES)}. Name one of them with --agent.")

    names = [option.removeprefix("mcp:") for option in goal.bring if option.startswith("mcp:")]
    configs = {}
    for kind in kinds:
        known = _read_servers(AGENT_HOMES[kind], checkout) if names else {}
        configs[kind] = ImportedAgentConfig(
            files=_read_files(AGENT_HOMES[kind], goal.bring, notify),
            servers={n: _strip_credentials(n, known[n], notify) for n in names if n in known},
        )
    for name in names:
        if not any(name in config.servers for config in configs.values()):
            raise BadInput(
                f"--bring mcp:{name}: your {' or '.join(kinds)} has no MCP server of that name. "
                f"`{kinds[0]} mcp list` shows the names."
            )
    return configs


def iter_server_commands(configs: Mapping[str, ImportedAgentConfig]) -> Iterator[str]:
    """Yield the command of each server that runs in the sandbox, which needs its program."""
    for server in (item for config in configs.values() for item in config.servers.values()):
        command, arguments = server.get("command"), server.get("args")
        words = command if isinstance(command, list) else [command] if command else []
        if words:
            yield shlex.join(map(str, words + (arguments if isinstance(arguments, list) else [])))


def _read_files(home: AgentHome, bring: tuple[str, ...], notify: Notify) -> dict[str, str]:
    files, omitted, secrets = dict[str, str](), [], list_shell_secrets()
    remaining_bytes = MAX_BYTES
    for part in (name for name in bring if name in home.parts):
        pairs = (pair for path in home.parts[part] for pair in _walk(*resolve_path(home, path)))
        listed = list(islice(pairs, MAX_FILES + 1))
        if not listed:
            notify(f"--bring {part}: you have none in ~/{home.directory}.")
        for source, target in listed:
            if (text := _read_text(source)) is None:
                omitted.append(str(source))
                continue
            remaining_bytes -= len(text)
            if remaining_bytes < 0 or len(listed) > MAX_FILES:
                raise BadInput(
                    f"--bring {part} is over the limit of {MAX_FILES:,} files or "
                    f"{format_size(MAX_BYTES)}. Leave it out, or commit what the project needs."
                )
            files[str(target)] = redact(text, secrets)
    if omitted:
        notify(
            f"--bring leaves out what may be a credential or is not text: {format_list(omitted)}."
        )
    return files


def _walk(source: Path, target: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the files at or under `source`. Links are followed, as dotfile managers need."""
    if os.path.isfile(source):  # noqa: PTH113 (never raises)
        yield source, target
    seen = set()
    for top, directories, names in os.walk(source, followlinks=True):
        seen.add(os.path.realpath(top))
        directories[:] = [
            name
            for name in sorted(directories)
            if not re.fullmatch(r"\..*|node_modules|__pycache__", name)
            and os.path.realpath(Path(top, name)) not in seen
        ]
        for file in (Path(top, name) for name in sorted(names)):
            yield file, target / file.relative_to(source)


def _read_text(path: Path) -> str | None:
    try:
        names = (path.name, path.resolve().name)
        if any(map(_SECRET_FILE.fullmatch, names)) or not path.is_file():
            return None
        path.name.encode()
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1).decode()
    except OSError, UnicodeError, RuntimeError:
        return None


def _read_servers(home: AgentHome, checkout: str) -> dict[str, Any]:
    servers: dict[str, Any] = {}
    for path in (resolve_path(home, name)[0] for name in home.server_settings):
        try:
            settings = read_settings(path)
            for scope in (settings, settings.get("projects", {}).get(checkout, {})):
                servers |= {k: dict(v) for k, v in scope.get(home.servers_key, {}).items()}
        except OSError, ValueError, AttributeError, TypeError, RecursionError:
            raise BadInput(
                f"--bring cannot read the MCP servers in {path}. Fix its syntax."
            ) from None
    return servers


def _strip_credentials(name: str, server: dict[str, Any], notify: Notify) -> dict[str, Any]:
    """Return the command or URL of `server`, and its non-secret variables."""
    result = {key: _redact_setting(server[key]) for key in _SERVER_KEYS if key in server}
    result |= {key: server[key] for key in _TOOL_FILTERS if key in server}
    omitted = [key for key in result if result[key] != server[key]]
    omitted += [key for key in server if _SECRET_KEY.search(key)]
    for key in ("env", "environment"):
        if isinstance(given := server.get(key), dict):
            plain = {k: v for k, v in given.items() if _is_plain(k, str(v))}
            result[key] = plain
            omitted += given.keys() - plain.keys()

    if omitted:
        notify(
            f"The MCP server {name} comes without the credentials in: "
            f"{format_list(sorted(omitted))}. "
            "A variable that the agent may read can be given with --env NAME."
        )
    if url := result.get("url") or result.get("httpUrl"):
        notify(f"The MCP server {name} needs --allow-host {urlsplit(str(url)).hostname}")
    return result


def _is_plain(name: str, value: str) -> bool:
    short = re.fullmatch(r"[\w.-]{0,12}|[a-z_-]+|/[\w./-]*", value)
    return bool(short) and not _SECRET_KEY.search(name)


def _redact_setting(setting: Any) -> Any:
    """Redact what looks like a key, and the value of each option whose name sounds like one."""
    if isinstance(setting, list):
        previous = ["", *map(str, setting)]
        follows = (re.fullmatch(r"-H|-[^=]+", word) for word in previous)
        secret = (match and (match[0] == "-H" or _SECRET_KEY.search(match[0])) for match in follows)
        return [
            REDACTED if s else _redact_setting(e) for e, s in zip(setting, secret, strict=False)
        ]
    if not isinstance(setting, str):
        return setting
    text = redact(strip_url_credentials(setting), list_shell_secrets())
    name, equals, _value = text.partition("=")
    if equals and _SECRET_KEY.search(name):
        return f"{name}={REDACTED}"
    return text if text.startswith("/") else _OPAQUE.sub(REDACTED, text)
