"""Putting a tester's tests on a goal's base, which may have moved since they were written."""

from purrallel.models.goals.resolved_spec import AcceptedTests
from purrallel.models.ids import Commit
from purrallel.sandbox.workspace.repository import Repository
from purrallel.sandbox.workspace.three_way_merge import merge_patches


def apply_accepted_tests(repository: Repository, tests: AcceptedTests) -> tuple[Commit, list[str]]:
    """Return the base with the tests, and the files in which they conflict and so are left out."""
    base = repository.base.commit
    if tests.carry.base.commit == base:
        repository.receive(tests.carry.work)
        return tests.carry.work.commit, []

    commit, conflicts = merge_patches(repository, [tests.carry])
    if conflicts:
        entries = repository.git.read_tree(base)
        commit = repository.create_amended_commit(
            commit, {path: entries.get(path) for path in conflicts}
        )
    return commit, conflicts
