"""Running the user's commit hooks, by making the commit again with `git commit` in a sandbox."""

import os
import posixpath
import re
import shlex
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from purrallel.ecosystems.shell_parser import parse_calls
from purrallel.git.git import TreeEntry, build_config_env
from purrallel.models.ids import Commit
from purrallel.sandbox.commits.committer import CommitError, Committer
from purrallel.sandbox.commits.filters import apply_clean_filters
from purrallel.sandbox.commits.messages import MAX_MESSAGE_LENGTH
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.spec import Access, ExitStatus, Mount
from purrallel.sandbox.toolchain.workspaces import create_agent_workspace
from purrallel.sandbox.workspace.capture import capture
from purrallel.sandbox.workspace.outbox import OUTBOX, Outbox
from purrallel.sandbox.workspace.workspace import Additions, Workspace
from purrallel.support.redaction import redact
from purrallel.support.text import to_one_line
from purrallel.support.units import MIB

_SETTINGS = re.compile(
    r"(.*/)?(\.husky/.*|\.pre-commit-config\.ya?ml|prek\.toml|\.?lefthook[\w.-]*|\.lefthook/.*"
    r"|\.(commitlint|lintstaged|husky)rc[\w.]*|(commitlint|lint-staged)\.config\.\w+|\.gitlint"
    r"|\.overcommit\.yml)"
)
_COMMAND_IN_YAML = re.compile(r"""(?m)^[ \t-]*(?:entry|run):[ \t]*["']?(.*?)["']?$""")
_SCRIPT = f"""\
command -v git > /dev/null || {{ echo 'The sandbox has no git to run the hooks with.'; exit 127; }}
git commit --quiet --allow-empty --file {OUTBOX}/message || exit
git log -1 --format=%B > {OUTBOX}/message
git diff --name-only --no-renames -z "$1" HEAD -- > {OUTBOX}/staged"""


@dataclass(frozen=True)
class _HookResult:
    exit_status: ExitStatus
    message: str
    edits: Mapping[str, TreeEntry | None]
    """The files that the hooks staged, or if they refused, those that they rewrote."""


def run_hooks(
    env: GoalEnvironment, committer: Committer, tree: str, parent: Commit, message: str
) -> tuple[str, str]:
    """Return the tree and the message as the hooks leave them, or raise `NotCommitted`.

    A hook that rewrites files and refuses, as formatters do, is run once more on the result.
    """
    for _ in range(2):
        result = _run(env, committer, tree, parent, message)
        if result.edits:
            edited = committer.repository.write_tree(tree, result.edits)
            tree, refusals = apply_clean_filters(committer, tree, edited)
            if refusals:
                raise CommitError(f"a commit hook rewrote a file, but {refusals[0]}")
        if not (result.exit_status.code or result.exit_status.exceeded_cap):
            return tree, redact(result.message, env.extras.secrets).strip() or message
        if not result.edits:
            break

    exit_status = result.exit_status
    last = exit_status.exceeded_cap or to_one_line(
        exit_status.output.strip().rpartition("\n")[2], 200
    )
    reason = f"the project's commit hooks refused it{last and f': {last}'}"
    raise CommitError(reason, output=exit_status.output)


def _run(
    env: GoalEnvironment, committer: Committer, tree: str, parent: Commit, message: str
) -> _HookResult:
    repository, commits = committer.get_staging_repository(), committer.terms.commits
    base_entries = _get_base_hook_entries(env, tree)
    staged = committer.commit(repository.write_tree(tree, base_entries), parent, message)
    workspace = _with_hooks(
        env, create_agent_workspace(env, f"hooks-{uuid.uuid4().hex[:8]}", staged)
    )
    (workspace.tree / ".git/refs/heads/work").write_text(f"{parent}\n")
    workspace.save_stamps()
    outbox = Outbox.from_workspace(workspace)
    (outbox.directory / "message").write_text(message, "utf-8")

    config = commits.config | {"core.hooksPath": str(env.checkout / commits.hooks_folder)}
    config |= {"user.name": committer.terms.author.name, "user.email": committer.terms.author.email}
    variables, mounts = committer.identity | build_config_env(config, first=0), [outbox.mount]
    if (store := env.terms.shell.hook_store) and env.can_mount(Path(store)):
        variables["PRE_COMMIT_HOME"] = store
        mounts.append(Mount(Path(store), Path(store), Access.OVERLAY))
    exit_status = env.run(
        shlex.join(["/bin/sh", "-c", _SCRIPT, "hooks", staged]),
        workspace,
        timeout=env.terms.scope.duration,
        variables=variables,
        mounts=mounts,
    )

    stamps = workspace.load_stamps() or {}
    captured = capture(
        replace(workspace, repository=repository), staged, stamps, env.foreign_paths, None
    )
    before, after = repository.git.read_tree(staged), repository.git.read_tree(captured.tree)
    paths = os.fsdecode(outbox.read("staged", MIB)).split("\0")[:-1]
    if exit_status.code:  # Only the change's own files, which is what a person would add again.
        paths = repository.git.run_fields("diff-tree", "-r", "-z", "--name-only", parent, staged)
    edits = {
        p: after.get(p) for p in paths if p not in base_entries and after.get(p) != before.get(p)
    }
    return _HookResult(exit_status, outbox.read_text("message", 8 * MAX_MESSAGE_LENGTH), edits)


def _with_hooks(env: GoalEnvironment, workspace: Workspace) -> Workspace:
    """Copy in the hooks that git does not track."""
    files: dict[str, Path] = {}
    for path, digest in env.terms.commits.hook_files.items():
        env.store.fetch(digest, source := workspace.directory / f"hook-{len(files)}")
        source.chmod(0o755)
        files[path] = source
    return workspace.with_additions(workspace.additions + Additions(files=files))


def _get_base_hook_entries(env: GoalEnvironment, tree: str) -> dict[str, TreeEntry | None]:
    """Return the base's version of each changed hook, hook setting, and script that those run."""
    git, commits = env.repository.git, env.terms.commits
    base, current = git.read_tree(env.terms.base.commit), git.read_tree(tree)

    def is_hook_file(path: str) -> bool:
        return path.startswith(f"{commits.hooks_folder}/") or bool(_SETTINGS.fullmatch(path))

    blobs = git.read_small_blobs((e.object for path, e in base.items() if is_hook_file(path)), MIB)
    texts = [data.decode(errors="replace") for data in blobs.values()]
    commands = [*texts, *(command for text in texts for command in _COMMAND_IN_YAML.findall(text))]
    scripts = set(commits.hook_scripts) | {
        posixpath.normpath(posixpath.join(call.directory, word))
        for command in commands
        for call in parse_calls(command)
        for word in filter(None, (call.program, call.script))
    }
    changed = (path for path in base.keys() | current.keys() if base.get(path) != current.get(path))
    return {
        path: base.get(path)
        for path in changed
        if is_hook_file(path) or path in scripts & base.keys()
    }
