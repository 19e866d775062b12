"""Importing the commits that a user made in a sandbox: on branches, detached, or as stashes."""

import shlex
import uuid
from pathlib import Path

from purrallel.models.errors import Unavailable
from purrallel.models.ids import Commit
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.spec import Mount
from purrallel.sandbox.workspace.outbox import OUTBOX, Outbox
from purrallel.sandbox.workspace.workspace import Workspace
from purrallel.support.text import to_one_line
from purrallel.support.units import MIB

HEAD, STASH = "HEAD", "git stash"
_TREE = Path("/purrallel/user")
_EXPORT_TIMEOUT = 600
# A commit on a detached HEAD that was left again is named only by the reflog.
_EXPORT_SCRIPT = rf"""
set -e; cd {_TREE}
{{
  git for-each-ref --format='%(objectname) %(refname:short)' refs/heads refs/tags
  if git rev-parse -q --verify refs/stash >/dev/null; then
    git log -g --format='%H {STASH}' refs/stash --
  fi
  if git rev-parse -q --verify HEAD >/dev/null; then
    echo "$(git rev-parse HEAD) {HEAD}"
    git log -g --format=%gs HEAD -- |
      sed -nE 's/^checkout: moving from ([0-9a-f]{{40,64}}) to .*/\1 a detached HEAD/p'
  fi
}} > {OUTBOX}/tips
{{ cut -d' ' -f1 {OUTBOX}/tips; echo "^$1"; }} | git pack-objects -q --revs --stdout > {OUTBOX}/pack
"""


def import_commits(
    env: SandboxEnvironment, workspace: Workspace, start: Commit
) -> list[tuple[Commit, str]]:
    """Copy the workspace's commits into `env.repository`. Return each new tip with its name.

    Only a sandbox reads the workspace's `.git`, whose settings could run a program.
    """
    if not (workspace.tree / ".git/logs").exists():
        return []
    reader = Workspace(env.directory / f"reader-{uuid.uuid4().hex[:8]}", env.repository)
    outbox = Outbox.from_workspace(reader)
    command = shlex.join(["/bin/sh", "-c", _EXPORT_SCRIPT, "export", start])
    mounts = [Mount(workspace.tree, _TREE), outbox.mount]
    result = env.run(command, reader, timeout=_EXPORT_TIMEOUT, variables={}, mounts=mounts)
    if result.code or result.exceeded_cap:
        raise Unavailable(result.exceeded_cap or to_one_line(result.output, 300))

    git = env.repository.git
    with (outbox.directory / "pack").open("rb") as pack:
        git.run("unpack-objects", "-q", "--strict", stdin=pack)
    new_commits = []
    for line in outbox.read_text("tips", MIB).splitlines():
        object_id, _, name = line.partition(" ")
        if (commit := git.resolve_commit(object_id)) and not git.contains_commit(start, commit):
            new_commits.append((commit, name))
    return new_commits


def get_stash_tree(env: SandboxEnvironment, stash: Commit) -> str:
    """Return the tree of a stash, with the untracked files that its third parent holds."""
    git = env.repository.git
    untracked = git.resolve_commit(f"{stash}^3")
    return env.repository.write_tree(stash, git.read_tree(untracked) if untracked else {})
