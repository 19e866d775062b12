"""Putting the work of a `purrallel shell` session on branches of the user's repository."""

import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from purrallel.git import branches
from purrallel.git.git import Git
from purrallel.git.packs import lfs
from purrallel.git.user_git import read_git_env
from purrallel.models.errors import Unavailable
from purrallel.models.ids import Commit, Digest, GoalId
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.commits import messages
from purrallel.sandbox.commits.committer import Committer
from purrallel.sandbox.commits.filters import apply_clean_filters
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.workspace.capture import Captured, capture
from purrallel.sandbox.workspace.leaks import describe_secrets
from purrallel.sandbox.workspace.repository import Store
from purrallel.sandbox.workspace.side_commits import HEAD, STASH, get_stash_tree, import_commits
from purrallel.sandbox.workspace.workspace import Workspace
from purrallel.support.files import hash_file, open_atomic
from purrallel.support.text import Notify

WORKSPACE_NAME = "shell"


def create_local_store(remote: Store, directory: Path) -> Store:
    """Return a store that writes only to `directory`, so that saving work needs no board."""

    def fetch_file(digest: Digest, path: Path) -> None:
        if (directory / digest).exists():
            _copy_file(directory / digest, path)
        else:
            remote.fetch(digest, path)

    def save_file(path: Path) -> Digest:
        _copy_file(path, directory / (digest := hash_file(path)))
        return digest

    return Store(
        lambda digest: (directory / digest).exists() or remote.has(digest), fetch_file, save_file
    )


def _copy_file(source: Path, target: Path) -> None:
    with source.open("rb") as original, open_atomic(target) as copy:
        shutil.copyfileobj(original, copy)


@dataclass
class ShellWork:
    env: GoalEnvironment
    goal: GoalId
    start: Snapshot | None
    target: Git
    """The user's repository."""
    notify: Notify
    omissions: list[str] = field(default_factory=list)
    """What `save` could not put on a branch."""
    branch_count: int = 0

    @property
    def start_commit(self) -> Commit:
        return self.start.commit if self.start else self.env.terms.base.commit

    @cached_property
    def _committer(self) -> Committer:
        return Committer(self.env.repository, self.env.terms, read_git_env(self.env.terms))

    def save(self) -> tuple[Snapshot, str] | None:
        """Create a branch for the work tree, and one for each commit or stash outside of it.

        Return the work tree's snapshot and branch, or None if the work tree is unchanged.
        """
        env = self.env
        workspace = Workspace(
            env.directory / WORKSPACE_NAME, self._committer.get_staging_repository()
        )
        if (stamps := workspace.load_stamps()) is None:
            return None
        secrets = describe_secrets(env.extras)
        captured = capture(workspace, self.start_commit, stamps, env.foreign_paths, None, secrets)
        self.omissions += captured.omissions
        for leak in captured.leaks:
            self.notify(f"Redacted: {leak}.")
        try:
            tips = import_commits(env, workspace, self.start_commit)
        except Unavailable as error:
            tips = []
            self.omissions.append(f"the commits in the sandbox's .git: {error}")

        git, result = env.repository.git, None
        head = next((commit for commit, name in tips if name == HEAD), None)
        if work := self._commit_work_tree(captured, head):
            result = work, self._create_branch(work.commit, work.bundle, work.large_files)
        saved = [head] if head and work else []
        for commit, name in tips:
            if not any(git.contains_commit(other, commit) for other in saved if name != STASH):
                saved += [commit] if name != STASH else []
                branch = self._save_tip(commit, name)
                self.notify(f"Your work from {name} is on the branch {branch}.")
        return result

    def _commit_work_tree(self, captured: Captured, head: Commit | None) -> Snapshot | None:
        repository, start, parent = self.env.repository, self.start, self.start_commit
        tree = self._apply_filters(captured.tree)
        if tree == repository.git.run_text("rev-parse", f"{parent}^{{tree}}"):
            return None

        if start and start.is_draft:  # A draft is never delivered, so the change replaces it.
            parent = repository.git.run_text("rev-parse", f"{parent}^")
        logged = messages.read_commit_messages(repository.git, parent, head or self.start_commit)
        message = messages.sanitize_agent_message(
            logged, self.env.extras.secrets, self.env.terms.author
        )
        commit = self._committer.commit(tree, parent, f"{message or 'Change it by hand'}\n")
        large_files = captured.large_files.union(start.large_files if start else ())
        work = repository.store_snapshot(commit, large_files, captured.temporary_files)
        return work.model_copy(update={"is_draft": self.env.terms.commits.need_finishing})

    def _save_tip(self, commit: Commit, name: str) -> str:
        """A commit keeps its history, unless that has files that no clean filter has processed."""
        repository = self.env.repository
        if name == STASH:
            tree = self._apply_filters(get_stash_tree(self.env, commit))
            subject = repository.git.run_text("log", "-1", "--format=%s", commit)
            parent = repository.git.run_text("rev-parse", f"{commit}^")
            parent = self.start_commit if self.env.terms.commits.filters else parent
            commit = self._committer.commit(tree, parent, f"{subject}\n")
        elif self.env.terms.commits.filters:
            message = messages.read_commit_messages(repository.git, self.start_commit, commit)
            tree = self._apply_filters(f"{commit}^{{tree}}")
            commit = self._committer.commit(tree, self.start_commit, f"{message}\n")
        large_files = self.start.large_files if self.start else ()
        return self._create_branch(commit, repository.store_bundle(commit), large_files)

    def _apply_filters(self, tree: str) -> str:
        tree, refusals = apply_clean_filters(self._committer, self.start_commit, tree)
        self.omissions += refusals
        return tree

    def _create_branch(
        self, commit: Commit, bundle: Digest, large_files: tuple[Digest, ...]
    ) -> str:
        self.env.store.fetch(bundle, path := self.env.directory / "branch.bundle")
        branches.unpack_bundle(self.target, path)
        for digest in large_files:
            self.env.store.fetch(
                digest, lfs.get_object_path(lfs.get_store_directory(self.target), digest)
            )
        branches.create(self.target, branch := f"purrallel-shell/{self.goal}-{commit[:7]}", commit)
        self.branch_count += 1
        return branch
