"""Which version of an agent is installed, found without running it."""

import json
import os
import shutil
from importlib.metadata import version
from pathlib import Path

from purrallel.models.agents import KINDS, Agent
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.sandbox.toolchain.discovery import get_shell
from purrallel.support.files import hash_file


def get_agent_version(agent: Agent, spec: ResolvedSpec) -> str | None:
    """Return None for a command, and for an agent that is part of a container image."""
    if agent.kind is None:
        return None
    package = KINDS[agent.kind].package
    if package is None:
        return f"purrallel {version('purrallel')}"
    path = os.pathsep.join(get_shell(spec).path)
    executable = not spec.image and shutil.which(agent.kind, path=path)
    if not executable:
        return None

    program = Path(executable).resolve()
    for directory in program.parents[:4]:
        try:
            manifest = json.loads((directory / "package.json").read_bytes())
            return f"{manifest['name']} {manifest['version']}"
        except OSError, ValueError, KeyError, TypeError:
            continue
    return f"sha256:{hash_file(program)}"
