"""Reading from a repository whether a branch has a change. Nothing is written.

Ancestry alone misses a squash, a rebase and a cherry-pick, and counts a reverted commit as merged.
So the changed files are followed through the branch's history, and compared by content.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from purrallel.git.file_changes import FileChange, Lines
from purrallel.git.git import Git, TreeEntry, encode_lines
from purrallel.models.ids import Commit
from purrallel.support.units import MIB

MAX_COMMIT_COUNT = 1000
"""How many of a branch's commits after a change are read. The branch's tip always is."""
MAX_COMPARED_VERSIONS = 20
"""How many of a file's first versions, and of its last, are compared by line and not by id."""
MAX_BLOB_SIZE = MIB
MAX_CACHE_SIZE = 10_000


class Presence(StrEnum):
    PRESENT = "present"  # Later commits may have edited it.
    REVERTED = "reverted"  # The branch's history has it, and later commits undid all of it.
    ABSENT = "absent"


class CommitRange(NamedTuple):
    """The change from `base` to `commit`. Without `base`, that is the change of `commit` alone."""

    commit: Commit
    base: Commit | None = None


class FileDiff(NamedTuple):
    old: TreeEntry | None
    new: TreeEntry | None
    renamed_to: str | None = None


type TreeDiff = Mapping[str, FileDiff]
type Timeline = dict[int, TreeEntry | None]
"""A file's versions, by the index of the commit that made each."""

_cache: dict[tuple[CommitRange, Commit], Presence] = {}
"""Commit ids determine the result, so it never expires."""


def find_changes(
    git: Git, changes: Collection[CommitRange], tip: Commit
) -> dict[CommitRange, Presence]:
    """Return the presence in `tip` of each change. Those whose commits are missing are left out."""
    results = {change: Presence.PRESENT for change in changes if change.commit == tip}
    results |= {change: hit for change in changes if (hit := _cache.get((change, tip)))}
    if pending := [change for change in dict.fromkeys(changes) if change not in results]:
        computed = _compare_with_history(git.with_env(GIT_NO_LAZY_FETCH="1"), pending, tip)
        if len(_cache) > MAX_CACHE_SIZE:
            _cache.clear()
        _cache.update({(change, tip): presence for change, presence in computed.items()})
        results |= computed
    return results


def find_change(git: Git, change: CommitRange, tip: Commit) -> Presence:
    return find_changes(git, [change], tip).get(change, Presence.ABSENT)


def list_missing_commits(git: Git, base: Commit, tip: Commit) -> list[Commit]:
    """Return the commits in the history of `base` whose changes `tip` lacks, oldest first."""
    if (
        output := git.try_run("rev-list", "--reverse", "--no-merges", base, f"^{tip}", "--")
    ) is None:
        return [base]
    if not (commits := output.split()):
        return []
    merge_base = git.try_run("merge-base", base, tip)
    if merge_base and find_change(git, CommitRange(base, merge_base), tip) is Presence.PRESENT:
        return []
    presences = find_changes(git, [CommitRange(sha) for sha in commits[:MAX_COMMIT_COUNT]], tip)
    return [sha for sha in commits if presences.get(CommitRange(sha)) is not Presence.PRESENT]


def _compare_with_history(
    git: Git, changes: Sequence[CommitRange], tip: Commit
) -> dict[CommitRange, Presence]:
    existing = _list_commits(git, (sha for change in changes for sha in change if sha), "--no-walk")
    changes = [change for change in changes if existing.issuperset(filter(None, change))]
    if not changes:
        return {}
    unreachable = _list_commits(git, [*(change.commit for change in changes), f"^{tip}"])
    tip_tree, diffs = git.read_tree(tip), _read_diffs(git, changes, "--no-renames")

    results, start_commits = {}, {}
    for change, diff in diffs.items():
        is_ancestor = change.commit not in unreachable
        matches = [tip_tree.get(path) == file.new for path, file in diff.items()]
        if all(matches) or (is_ancestor and any(matches)):
            results[change] = Presence.PRESENT
        else:
            start_commits[change] = change.commit if is_ancestor else change.base or change.commit

    histories = {start: _list_history(git, start, tip) for start in set(start_commits.values())}
    commit_diffs = _read_diffs(git, {step for log in histories.values() for step in log}, "-M")
    timelines = {}
    for change, start in start_commits.items():
        history = [commit_diffs[step] for step in histories[start]]
        timelines[change] = {
            path: _build_timeline(path, diffs[change], history, tip_tree) for path in diffs[change]
        }

    blob_ids = {
        blob_id
        for change, files in timelines.items()
        for path, timeline in files.items()
        for blob_id in _select_blobs(diffs[change][path], timeline)
    }
    blobs = git.read_small_blobs(blob_ids, MAX_BLOB_SIZE)
    for change, files in timelines.items():
        is_ancestor = change.commit not in unreachable
        results[change] = _replay_history(diffs[change], files, blobs, is_ancestor=is_ancestor)
    return results


@dataclass
class _FileState:
    change: FileChange
    inverse: FileChange
    is_applied: bool
    lines: Lines

    def advance_to(self, lines: Lines) -> None:
        """A version that neither applies nor undoes the change leaves `is_applied` as it is."""
        if (self.inverse if self.is_applied else self.change).is_applied(self.lines, lines):
            self.is_applied = not self.is_applied
        self.lines = lines


def _replay_history(
    diff: TreeDiff,
    timelines: Mapping[str, Timeline],
    blobs: Mapping[str, bytes],
    *,
    is_ancestor: bool,
) -> Presence:
    @cache
    def split_lines(entry: TreeEntry | None) -> Lines:
        if entry is None:
            return ()
        content = blobs.get(entry.object, entry.object.encode())
        return (b"\0file", b"\0" + entry.mode.encode(), *content.split(b"\n"))

    states = {}
    for path, file in diff.items():
        old, new = split_lines(file.old), split_lines(file.new)
        initial = new if is_ancestor else old
        states[path] = _FileState(FileChange(old, new), FileChange(new, old), is_ancestor, initial)

    presence = Presence.PRESENT if is_ancestor else Presence.ABSENT
    for index in sorted({index for timeline in timelines.values() for index in timeline}):
        for path, timeline in timelines.items():
            if index in timeline:
                states[path].advance_to(split_lines(timeline[index]))
        applied_count = sum(state.is_applied for state in states.values())
        if applied_count == len(states):
            presence = Presence.PRESENT
        elif applied_count == 0 and presence is Presence.PRESENT:
            presence = Presence.REVERTED
    return presence


def _build_timeline(
    path: str, change: TreeDiff, history: Sequence[TreeDiff], tip_tree: Mapping[str, TreeEntry]
) -> Timeline:
    """Follow `path` through `history`, and through renames other than those of `change` itself."""
    timeline = {}
    for index, diff in enumerate(history):
        if file := diff.get(path):
            if file.renamed_to and file.renamed_to not in change:
                path = file.renamed_to
            timeline[index] = diff[path].new
    return timeline | {len(history): tip_tree.get(path)}


def _select_blobs(file: FileDiff, timeline: Timeline) -> list[str]:
    """Return the ids of the blobs to compare by line. There are none if the ids alone decide."""
    versions = [entry for entry in timeline.values() if entry not in (file.old, file.new)]
    selected = [*versions[:MAX_COMPARED_VERSIONS], *versions[-MAX_COMPARED_VERSIONS:]]
    return [entry.object for entry in (file.old, file.new, *selected) if entry and versions]


def _list_commits(git: Git, revisions: Iterable[str], *options: str) -> set[Commit]:
    arguments = ("rev-list", *options, "--ignore-missing", "--stdin")
    return set(git.run_text(*arguments, stdin=encode_lines(revisions)).split())


def _list_history(git: Git, start: Commit, tip: Commit) -> list[CommitRange]:
    """Return the first-parent commits of `tip` that `start` lacks, oldest first."""
    if start == tip:
        return []
    output = git.run_text(
        "rev-list", "--first-parent", "--parents", "--reverse", tip, f"^{start}", "--"
    )
    return [CommitRange(*line.split()[:2]) for line in output.splitlines()[:MAX_COMMIT_COUNT]]


def _read_diffs(
    git: Git, changes: Collection[CommitRange], rename_option: str
) -> dict[CommitRange, TreeDiff]:
    if not changes:
        return {}
    request = encode_lines(" ".join(filter(None, change)) for change in changes)
    options = ("--stdin", "--always", "--root", "-r", "-z", "--raw", rename_option)
    fields = iter(git.run_text("diff-tree", *options, stdin=request).split("\0")[:-1])
    diffs: list[dict[str, FileDiff]] = []
    for field in fields:
        if not field.startswith(":"):  # The commit id that starts each diff.
            diffs.append({})
            continue
        old_mode, new_mode, old_id, new_id, status = field[1:].split()
        old = TreeEntry(old_mode, old_id) if int(old_mode) else None
        new = TreeEntry(new_mode, new_id) if int(new_mode) else None
        path = next(fields)
        if status.startswith("R"):
            new_path = next(fields)
            diffs[-1] |= {path: FileDiff(old, None, new_path), new_path: FileDiff(None, new)}
        else:
            diffs[-1][path] = FileDiff(old, new)
    return dict(zip(changes, diffs, strict=True))
