"""The paths that a candidate changes, and whether it can be reverted."""

import hashlib
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from purrallel.git.git import GitError
from purrallel.models.results.evidence import CheckRuns, Footprint, Outcome
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.validation.analyses.secrets import find_secrets
from purrallel.validation.rules import paths as kinds
from purrallel.validation.rules.outcomes import filter_by_outcome, get_outcomes, normalize_test_id

_MAX_PATHS, _MAX_NAMED = 2000, 20


def compute_footprint(
    env: SandboxEnvironment, work: Snapshot, results: Sequence[CheckRuns]
) -> Footprint:
    ends = (work.base, work.commit)
    files = env.repository.git.run_fields(
        "diff-tree", "-r", "-z", "--name-only", "--no-renames", *ends
    )
    directories = (
        str(directory) for file in files for directory in PurePosixPath(file).parents[:-1]
    )
    paths = list(dict.fromkeys([*directories, *files]))

    def filter_files(kind: re.Pattern[str]) -> tuple[str, ...]:
        return tuple(filter(kind.search, files))[:_MAX_NAMED]

    return Footprint(
        paths=tuple(paths[:_MAX_PATHS]),
        complete=len(paths) <= _MAX_PATHS,
        ci=filter_files(kinds.CI),
        migrations=filter_files(kinds.MIGRATIONS),
        policy=filter_files(kinds.POLICY),
        dropped=tuple(test for runs in results for test in _find_dropped_tests(runs))[:_MAX_NAMED],
        secrets=find_secrets(env, work),
        revertible=_is_revertible(env, work),
        patch=_compute_patch_id(env, work),
    )


def _find_dropped_tests(runs: CheckRuns) -> Iterable[str]:
    """Return the tests that pass only in the regression run, except for renumbered cases."""
    if runs.own is None:
        return ()
    held = filter_by_outcome(get_outcomes(runs.baseline, runs.held), Outcome.PASSED)
    own = filter_by_outcome(get_outcomes(runs.baseline, runs.own), Outcome.PASSED)
    fewer, passing = (
        Counter(map(normalize_test_id, held)) - Counter(map(normalize_test_id, own)),
        set(own),
    )
    return (test for test in held if test not in passing and normalize_test_id(test) in fewer)


def _is_revertible(env: SandboxEnvironment, work: Snapshot) -> bool:
    env.store.fetch(work.diff, diff := env.directory / "stored.diff")
    git = env.repository.create_index(work.commit)
    try:
        git.run("apply", "--cached", "--reverse", "--whitespace=nowarn", diff)
    except GitError:
        return False
    return git.run_text("write-tree") == git.run_text("rev-parse", f"{work.base}^{{tree}}")


def _compute_patch_id(env: SandboxEnvironment, work: Snapshot) -> str:
    """A digest of the edits alone. Unlike `git patch-id`, it does not ignore white space."""
    digest = hashlib.sha256()
    with tempfile.TemporaryFile(dir=env.directory) as patch:
        options = ("-p", "-U0", "--binary", "--no-renames")
        env.repository.git.run("diff-tree", *options, work.base, work.commit, stdout=patch)
        patch.seek(0)
        for line in patch:
            digest.update(b"@@" if line.startswith((b"@@", b"index ")) else line)
    return digest.hexdigest()
