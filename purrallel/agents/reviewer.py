"""Running a reviewing agent on a read-only copy of a candidate, which cannot instruct it."""

import os
import subprocess
from pathlib import Path, PurePosixPath

from purrallel.agents.adapters import ADAPTERS
from purrallel.agents.launcher import GatewayLink
from purrallel.agents.run import AgentInput, run_agent
from purrallel.ecosystems.shell_parser import parse_calls
from purrallel.models.agents import Agent
from purrallel.models.ids import Commit
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.spec import ExitStatus
from purrallel.sandbox.toolchain.workspaces import create_agent_workspace

CHANGE = Path("/purrallel/task/change.diff")
_INSTRUCTION_PATHS = {name for adapter in ADAPTERS.values() for name in adapter.instruction_paths}


def run_reviewer(
    env: GoalEnvironment, commit: Commit, agent: Agent, link: GatewayLink, brief: AgentInput
) -> ExitStatus:
    workspace = create_agent_workspace(env, "review", _restore_instructions(env, commit, agent))
    subprocess.run(["chmod", "-R", "a-w", workspace.tree], check=True)
    return run_agent(env, workspace, agent, link, brief)


def _restore_instructions(env: GoalEnvironment, commit: Commit, agent: Agent) -> Commit:
    """Restore the base's agent instructions and reviewer script. The diff still shows edits."""
    spec, repository = env.terms, env.repository
    scripts = {
        os.path.relpath(PurePosixPath(spec.checkout, call.directory, word), spec.checkout)
        for call in parse_calls(agent.label, spec.folder)
        for word in filter(None, (call.program, call.script))
    }
    base, candidate = repository.git.read_tree(spec.base.commit), repository.git.read_tree(commit)
    restored = {
        path: base.get(path)
        for path in base.keys() | candidate.keys()
        if base.get(path) != candidate.get(path)
        and (path in scripts or not _INSTRUCTION_PATHS.isdisjoint(path.split("/")))
    }
    return repository.create_amended_commit(commit, restored) if restored else commit
