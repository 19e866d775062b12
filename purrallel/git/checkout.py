"""The user's checkout, which is only ever read here."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from purrallel.git.git import Git, GitError, build_config_env
from purrallel.models.errors import BadInput
from purrallel.models.ids import Commit
from purrallel.support.text import format_suggestion, to_one_line


@dataclass(frozen=True)
class Checkout:
    root: Path
    subdirectory: str
    """The user's working directory relative to `root`, or ""."""
    bare: bool = False

    @classmethod
    def discover(cls, path: Path) -> Self:
        if not os.path.isdir(path := path.expanduser()):  # noqa: PTH112 (never raises)
            raise BadInput(f"{path} is not a directory. Give the repository's path with --repo.")
        path = path.resolve()
        git = Git(path)
        try:
            bare = git.run_text("rev-parse", "--is-bare-repository") == "true"
            root = Path(
                git.run_text("rev-parse", "--absolute-git-dir" if bare else "--show-toplevel")
            )
        except GitError as error:
            if "not a git repository" not in error.stderr:
                raise BadInput(f"git cannot use {path}: {error.stderr}") from None
            raise BadInput(
                f"{path} is not a git repository. Go to one, name one with --repo, "
                "or run `git init` and commit."
            ) from None
        inside = not bare and root in path.parents
        return cls(root, str(path.relative_to(root)) if inside else "", bare)

    @property
    def git(self) -> Git:
        return Git(self.root)

    def resolve(self, base: str, label: str = "base") -> Commit:
        if commit := self.git.resolve_commit(base):
            return commit
        if base == "HEAD":
            raise BadInput(f"{self.root} has no commits yet. Commit the files, and try again.")
        refs = self.git.run_text("for-each-ref", "--format=%(refname:short)").splitlines()
        hint = format_suggestion(base, refs) or " Name a branch, a tag or a commit."
        raise BadInput(f"The {label} {base} is not a commit in {self.root}.{hint}")

    def list_default_branches(self) -> list[str]:
        """Return the default branch here and on `origin`, either of which may be the newer one."""
        origin_head = self.git.try_run("symbolic-ref", "--short", "refs/remotes/origin/HEAD") or ""
        defaults = [
            origin_head.removeprefix("origin/"),
            self.git.try_run("config", "init.defaultBranch"),
        ]
        for name in filter(None, [*defaults, "main", "master", "trunk"]):
            refs = {name: f"refs/heads/{name}", f"origin/{name}": f"refs/remotes/origin/{name}"}
            if existing := [short for short, ref in refs.items() if self.git.resolve_commit(ref)]:
                return existing
        return []

    def get_remote_url(self, name: str) -> str:
        """Return the URL of the remote with this name."""
        if (url := self.git.try_run("config", f"remote.{name}.url")) is None:
            hint = (
                format_suggestion(name, self.git.run_text("remote").split())
                or " Add it, or name one."
            )
            raise BadInput(f"There is no remote {to_one_line(name, 80)} to push to.{hint}")
        return url

    def list_uncommitted(self) -> list[str]:
        if self.bare:
            return []
        # Without its filters git may list a file too many, but it writes nothing.
        keys = (
            self.git.try_run("config", "--name-only", "--get-regexp", r"^filter\.") or ""
        ).split()
        git = self.git.with_env(**build_config_env(dict.fromkeys(keys, "")))
        options = ("--porcelain", "-z", "--no-renames", "-unormal", "--ignore-submodules=dirty")
        return [line[3:] for line in git.run_fields("status", *options)]

    def list_ignored(self) -> list[str]:
        """Return the ignored files. A fully ignored directory is listed as one entry."""
        options = ("--others", "--ignored", "--exclude-standard", "--directory")
        return [] if self.bare else self.git.run_fields("ls-files", "-z", *options)

    def read_private_ignores(self) -> str:
        """The ignore rules in the user's own git settings, and in `.git/info/exclude`."""
        config_home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        files = [
            self.git.try_run("config", "--path", "core.excludesFile") or config_home / "git/ignore",
            self.git.run_text("rev-parse", "--git-path", "info/exclude"),
        ]
        paths = [self.root / file for file in files if os.access(self.root / file, os.R_OK)]
        texts = [path.read_text("utf-8-sig", "replace") for path in paths if path.is_file()]
        return "\n".join(texts).replace("\0", "")
