"""A private work tree at one commit, with its submodules, LFS files and a `.git` of its own."""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from purrallel.git.git import Git
from purrallel.git.layout import init_repository
from purrallel.models.ids import Commit
from purrallel.sandbox.spec import Mount
from purrallel.sandbox.workspace.ignores import build_exclude_rules
from purrallel.sandbox.workspace.repository import CheckoutPlan, Repository
from purrallel.sandbox.workspace.scratch import copy_tree
from purrallel.sandbox.workspace.stamps import Stamps, collect_stamps
from purrallel.support.files import open_atomic

_OBJECTS = Path("/purrallel/objects")
_IDENTITY = "[user]\nname = Agent\nemail = agent@localhost\n"


@dataclass(frozen=True)
class Additions:
    mounts: tuple[Mount, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    replaces: tuple[Path, ...] = ()
    """Folders of the submitter's that are left out, having been installed afresh."""
    files: Mapping[str, Path] = field(default_factory=dict)
    """Files to copy into the tree, by their paths. A path that already exists is left alone."""
    setup_commands: tuple[str, ...] = ()
    """Commands that run first, and must succeed before the sandbox's own command starts."""

    def __add__(self, other: Additions) -> Additions:
        return Additions(
            self.mounts + other.mounts,
            {**self.variables, **other.variables},
            self.replaces + other.replaces,
            {**self.files, **other.files},
            self.setup_commands + other.setup_commands,
        )

    def is_unreplaced(self, path: Path) -> bool:
        return not any(map(path.is_relative_to, self.replaces))


@dataclass(frozen=True)
class Workspace:
    directory: Path
    """Holds the tree, and beside it what the sandbox must not touch."""
    repository: Repository
    additions: Additions = field(default_factory=Additions)

    @property
    def tree(self) -> Path:
        return self.directory / "tree"

    @property
    def index(self) -> Path:
        """git's index of what was checked out."""
        return self.directory / "index"

    @property
    def objects(self) -> list[Mount]:
        """The mounts of the git objects that the tree's `.git` borrows."""
        # The harness's alternates file has host paths, for which git would print errors.
        cover = Mount(self.repository.directory / "hooks", _OBJECTS / "info")
        return [Mount(self.repository.objects, _OBJECTS), cover]

    @classmethod
    def create(
        cls, directory: Path, repository: Repository, commit: Commit, foreign: Iterable[str]
    ) -> Self:
        """Check `commit` out. `foreign` are the paths where the sandbox mounts something else."""
        workspace = cls(directory, repository)
        workspace.tree.mkdir(parents=True)
        workspace._check_out(repository.plan_checkout(commit), workspace.tree, workspace.index)

        git_directory = workspace.tree / ".git"
        init_repository(git_directory, repository.base, [_OBJECTS], _IDENTITY)
        (git_directory / "refs/heads/work").write_text(f"{commit}\n")
        tags = sorted(repository.base.tags.items())
        (git_directory / "packed-refs").write_text(
            "".join(f"{v} refs/tags/{k}\n" for k, v in tags), "utf-8"
        )
        (git_directory / "info/exclude").write_text(build_exclude_rules(repository.base, foreign))
        shutil.copy2(workspace.index, git_directory / "index")
        return workspace

    @property
    def git(self) -> Git:
        """The harness's own `Git`, on this tree, with the index of the checked-out commit."""
        return self.repository.git.with_env(GIT_WORK_TREE=self.tree, GIT_INDEX_FILE=self.index)

    def with_additions(self, additions: Additions) -> Self:
        for name, source in additions.files.items():
            if self.is_free(self.tree / name):
                copy_tree(source, self.tree / name, times=False)
        return replace(self, additions=additions)

    def is_free(self, path: Path) -> bool:
        """Whether the host can make `path`, with no link or file of the commit's in the way."""
        parents = (parent for parent in path.parents if self.tree in parent.parents)
        return not os.path.lexists(path) and not any(e.is_symlink() or e.is_file() for e in parents)

    def list_untracked(self) -> list[str]:
        """Return the untracked paths. A wholly untracked directory is one entry."""
        options = ("--others", "--directory", "--no-empty-directory")
        return [name.rstrip("/") for name in self.git.run_fields("ls-files", "-z", *options)]

    def save_stamps(self) -> None:
        """Save the files' stamps, so that any worker can later detect changes."""
        with open_atomic(self.directory / "stamps.json") as file:
            file.write(json.dumps(collect_stamps(self.tree)).encode())

    def load_stamps(self) -> Stamps | None:
        path = self.directory / "stamps.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def _check_out(self, plan: CheckoutPlan, directory: Path, index: Path) -> None:
        git = self.repository.git.with_env(GIT_WORK_TREE=directory, GIT_INDEX_FILE=index)
        index.unlink(missing_ok=True)
        git.run("read-tree", "--reset", "-u", plan.commit)

        for path, digest in plan.lfs_files.items():
            self.repository.store.fetch(digest, directory / path)
            (directory / path).chmod(int(git.read_tree(plan.commit)[path].mode[-3:], 8))
        if plan.lfs_pointers:  # Or else git, which has no LFS filter here, shows them as changed.
            git.run_fields(
                "update-index", "--assume-unchanged", "-z", "--stdin", stdin=plan.lfs_pointers
            )

        for path, submodule in plan.submodules.items():
            self._check_out(submodule, directory / path, self.directory / "submodule-index")
