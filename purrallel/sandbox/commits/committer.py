"""Writing commits as the submitter's own git would."""

import contextlib
import copy
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from purrallel.git.git import GitError, build_config_env
from purrallel.git.user_git import UserGit
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import Commit
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.workspace.repository import PURRALLEL, Repository


@dataclass
class CommitError(Exception):
    """A filter, a hook or the signing program failed. `saved_work` has the work so far."""

    reason: str
    saved_work: Snapshot | None = None
    output: str = ""
    final: bool = False
    """Whether no agent can fix it."""


@dataclass(frozen=True)
class Committer:
    repository: Repository
    terms: ResolvedSpec
    variables: Mapping[str, str] = field(default_factory=dict)
    """What the submitter's git needs of their environment, from the goal's keyring."""

    @property
    def user_git(self) -> UserGit:
        shell = self.terms.shell
        defaults = {"HOME": shell.home, "PATH": os.pathsep.join(shell.path)}
        objects = self.repository.directory / "objects"
        return UserGit(Path(self.terms.checkout), self.variables or defaults, objects)

    @property
    def identity(self) -> dict[str, str]:
        """The variables that tell git who made a commit, and when."""
        author, committer = self.terms.author, self.terms.commits.committer or PURRALLEL
        return {
            "GIT_AUTHOR_NAME": author.name,
            "GIT_AUTHOR_EMAIL": author.email,
            "GIT_AUTHOR_DATE": self.terms.commits.author_date,
            "GIT_COMMITTER_NAME": committer.name,
            "GIT_COMMITTER_EMAIL": committer.email,
            "GIT_COMMITTER_DATE": self.terms.commits.committer_date,
        }

    def get_staging_repository(self) -> Repository:
        """The repository, set to take files in with the user's attributes and line endings."""
        commits, staging = self.terms.commits, copy.copy(self.repository)
        (staging.directory / "info/attributes").write_text(commits.attributes, "utf-8")
        (global_file := staging.directory / "attributes").write_text(
            commits.global_attributes, "utf-8"
        )
        values = {
            "core.attributesFile": str(global_file),
            "core.autocrlf": "input" if commits.normalises_line_ends else "false",
            "core.fileMode": str(commits.trusts_file_modes),
        }
        staging.git = staging.git.with_env(**build_config_env(values, first=0))
        return staging

    def clean_message(self, message: str) -> str:
        """Apply `commit.cleanup` to a message."""
        config = self.terms.commits.config
        if config.get("commit.cleanup") != "strip":
            return message
        comments = f"core.commentChar={config.get('core.commentchar', '#')}"
        stripped = self.repository.git.run(
            "-c", comments, "stripspace", "--strip-comments", stdin=message.encode()
        )
        return stripped.decode() or message

    def has_base(self, commit: Commit) -> bool:
        base = self.repository.base.commit
        return commit == base or self.repository.git.contains_commit(commit, base)

    def commit(self, tree: str, parent: Commit, message: str, *, sign: bool = False) -> Commit:
        """A commit on a parent that lacks the base is the merge of the two."""
        encoding = "UTF-8"
        with contextlib.suppress(LookupError, UnicodeError):  # UTF-8 can hold what another cannot.
            "".join([message, *self.identity.values()]).encode(self.terms.commits.encoding)
            encoding = self.terms.commits.encoding
        identity = {k: os.fsdecode(v.encode(encoding)) for k, v in self.identity.items()}
        parents = [
            "-p",
            parent,
            *([] if self.has_base(parent) else ["-p", self.repository.base.commit]),
        ]
        command = ("-c", f"i18n.commitEncoding={encoding}", "commit-tree", *parents, tree)
        if not sign:
            return self.repository.git.with_env(**identity).run_text(
                *command, stdin=message.encode(encoding)
            )

        if not self.variables:
            raise CommitError(
                _format_signing_error("it was not asked for from the owner's shell"), final=True
            )
        try:
            return self.user_git.run_text(
                *command, "-S", stdin=message.encode(encoding), **identity
            )
        except GitError as error:
            raise CommitError(
                _format_signing_error(error.summary), output=error.stderr, final=True
            ) from None


def _format_signing_error(reason: str) -> str:
    return f"git could not sign the commit: {reason}. Unlock the key, and use `purrallel retry`"
