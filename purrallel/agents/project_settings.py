"""Hiding from an agent those of the repository's settings that could disable or redirect it.

The sandbox sees a filtered copy in the file's place. The work tree keeps the real one, so the
copy never gets into a candidate.
"""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.spec import Mount
from purrallel.support.json_with_comments import parse_jsonc
from purrallel.support.text import format_list
from purrallel.support.units import MIB


def mount_filtered_settings(
    env: SandboxEnvironment, tree: Path, patterns: Mapping[str, str]
) -> tuple[str, list[Mount]]:
    """Return the copies' mounts, and a line of shell that keeps them out of `git status`."""
    mounts: dict[Path, Mount] = {}
    tree, start = tree.resolve(), Path(env.terms.folder)
    for name, pattern in patterns.items():
        for directory in (start, *start.parents):
            file = Path(os.path.realpath(tree / directory / name))
            if not (file.is_relative_to(tree) and os.path.isfile(file)):  # noqa: PTH113
                continue
            with file.open("rb") as stream:
                text, dropped = filter_settings(name, stream.read(MIB), pattern)
            if dropped:
                (copy := env.directory / f"settings-{len(mounts)}").write_text(text, "utf-8")
                mounts[file] = Mount(copy, env.checkout / file.relative_to(tree), masks_file=True)
                note = (
                    f"[purrallel] The agent ignores, in {directory / name}: "
                    f"{format_list(dropped, 10)}\n"
                )
                env.control.on_output(note.encode(errors="replace"))

    hide = ["git", "update-index", "--skip-worktree", "--"]
    lines = (f"{shlex.join([*hide, str(e.target)])} 2> /dev/null\n" for e in mounts.values())
    return "".join(lines), list(mounts.values())


def filter_settings(name: str, data: bytes, pattern: str) -> tuple[str, list[str]]:
    """Return a file with only the keys whose dotted paths match, and the paths of the others."""
    is_toml = name.endswith(".toml")
    dropped: list[str] = []

    def filter_table(table: dict[str, Any], prefix: str) -> dict[str, Any]:
        allowed = {}
        for key, value in table.items():
            if re.fullmatch(pattern, prefix + key):
                allowed[key] = value
            elif not isinstance(value, dict):
                dropped.append(prefix + key)
            elif inner := filter_table(value, f"{prefix}{key}."):
                allowed[key] = inner
        return allowed

    try:
        text = data.decode("utf-8-sig")
        settings = filter_table(tomllib.loads(text) if is_toml else parse_jsonc(text), "")
    except ValueError, AttributeError, RecursionError:
        settings, dropped = {}, ["all of it, since it cannot be read"]
    return tomlkit.dumps(settings) if is_toml else json.dumps(settings), dropped
