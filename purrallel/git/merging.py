"""git's three-way merge, with no work tree and no change to any ref."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from purrallel.git.git import Git, GitError


def merge_trees(
    git: Git, bases: Sequence[str], ours: str, theirs: str, scratch: Path | None = None
) -> tuple[str, list[str]]:
    """Return the merged tree, and its files that conflict, which have git's markers in them."""
    with tempfile.TemporaryDirectory(prefix="purrallel-", dir=scratch) as directory:
        # git needs a work tree, but takes a missing file for an unchanged one.
        (empty := Path(directory, "tree")).mkdir()
        git_directory = git.run_text("rev-parse", "--absolute-git-dir")
        git = git.with_env(
            GIT_DIR=git_directory, GIT_WORK_TREE=empty, GIT_INDEX_FILE=Path(directory, "index")
        )
        git, paths = git.with_directory(empty), []
        git.run("read-tree", ours)
        try:
            git.run(
                "-c", "core.sparseCheckout=false", "merge-recursive", *bases, "--", ours, theirs
            )
        except GitError:
            unmerged = git.run_fields("ls-files", "-z", "--unmerged")
            if not (paths := list(dict.fromkeys(line.partition("\t")[2] for line in unmerged))):
                raise
            options = ("--add", "--remove", "--replace", "-z", "--stdin")
            git.run_fields("update-index", *options, stdin=paths)
        return git.run_text("write-tree"), paths


def find_conflict_markers(git: Git, tree: str, paths: Sequence[str]) -> list[str]:
    """Return those of `paths` that have conflict markers in this tree or commit."""
    grep = ("grep", "-qE", "^(<{7}|>{7}) ")
    return [path for path in paths if git.try_run(*grep, f"{tree}:{path}") is not None]
