"""Applying work to another base, or undoing it there, by git's three-way merge.

This happens in the harness's own repository, where no merge driver, filter or hook is defined.
"""

from collections.abc import Sequence

from purrallel.git.git import GitError
from purrallel.git.merging import merge_trees
from purrallel.models.errors import PurrallelError
from purrallel.models.goals.resolved_spec import Patch
from purrallel.models.ids import Commit
from purrallel.sandbox.workspace.repository import PURRALLEL, Repository
from purrallel.support.text import format_list


class Conflict(PurrallelError):
    pass


def merge_patches_to_tree(repository: Repository, patches: Sequence[Patch]) -> str:
    commit, conflicts = merge_patches(repository, patches)
    if conflicts:
        raise Conflict(format_list(conflicts))
    return repository.git.run_text("rev-parse", f"{commit}^{{tree}}")


def merge_patches(repository: Repository, patches: Sequence[Patch]) -> tuple[Commit, list[str]]:
    """Merge the work onto the base. Return the commit, and the files with conflict markers."""
    git, head, conflicts = repository.git, repository.base.commit, []
    # The latest first: a task's work holds that of its needs, with their conflicts resolved.
    for patch in reversed(patches):
        if patch.base.commit != repository.base.commit:
            repository.add_base(patch.base)
        repository.receive(patch.work)
        old, new = [patch.base.commit], patch.work.commit
        if patch.undo:
            old, new = [new], old[0]
        elif patch.joins:
            old = git.run_text("merge-base", "--all", head, new).split()
            if old in ([head], [new]):
                head = new if old == [head] else head
                continue
        try:
            tree, unmerged = merge_trees(git, old, head, new, repository.directory.parent)
        except GitError as error:
            raise Conflict(error.summary) from None
        head = repository.commit(tree, head, "Merge", PURRALLEL, *([new] if patch.joins else []))
        conflicts += unmerged
    return head, list(dict.fromkeys(conflicts))
