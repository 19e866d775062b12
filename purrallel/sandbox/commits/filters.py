"""Passing changed files through the user's clean filters, such as one that encrypts.

A filter runs outside the sandbox, where its key is. Sandboxes only ever get a file as it is stored.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from purrallel.git.git import Git, GitError, TreeEntry
from purrallel.sandbox.commits.committer import Committer

_NO_FILTER = ("unspecified", "unset", "set", "lfs")  # LFS files are stored when they are captured.
_ENCRYPTS = re.compile(r"(?i)crypt|secret|sops|vault|gpg|pgp|ssl|strongbox|cipher|\b(age|enc)\b")


class _FilterError(Exception):
    pass


def apply_clean_filters(
    committer: Committer, old: str, new: str, done: Sequence[str] = ()
) -> tuple[str, list[str]]:
    """Filter the files in which the tree `new` differs from `old`, and return the result.

    A file that cannot be filtered is left as in `old`, and the list says why. The files that were
    under the same filter in a commit of `done` have been through it already.
    """
    repository, commits = committer.get_staging_repository(), committer.terms.commits
    before, after = repository.git.read_tree(old), repository.git.read_tree(new)
    base = repository.base.commit
    listed = (*after, *repository.git.read_tree(base))
    private = commits.attributes or commits.global_attributes
    if not (private or any(path.endswith(".gitattributes") for path in listed)):
        return new, []

    changed = [
        p for p, e in after.items() if e.mode.startswith("100") and _is_changed(before, p, e)
    ]
    # An agent may put more files under a filter, and can take none out of one.
    filters = dict(_iter_filters(repository.create_index(new), changed))
    filters |= _iter_filters(repository.create_index(base), changed)
    for commit in done if filters else ():
        filters = dict(
            filters.items() - set(_iter_filters(repository.create_index(commit), changed))
        )
    if not filters:
        return new, []

    stored = {
        (name, before[p].object) for p, name in _iter_filters(repository.create_index(old), before)
    }
    entries, refusals = dict[str, TreeEntry | None](), []
    for path, name in filters.items():
        if (name, after[path].object) in stored:  # It was only moved or copied.
            continue
        old_entry = before.get(path)
        try:
            earlier = old_entry.object if old_entry and (name, old_entry.object) in stored else None
            blob = _clean(committer, name, path, after[path].object, earlier)
            entries[path] = TreeEntry(after[path].mode, blob)
        except _FilterError as error:
            entries[path] = old_entry
            refusals.append(f"{path} is under the git filter {name}, {error}")
    return repository.write_tree(new, entries), refusals


def _is_changed(before: Mapping[str, TreeEntry], path: str, entry: TreeEntry) -> bool:
    return path not in before or before[path].object != entry.object


def _iter_filters(index: Git, paths: Collection[str]) -> Iterator[tuple[str, str]]:
    fields = index.run_fields("check-attr", "--cached", "-z", "--stdin", "filter", stdin=paths)
    pairs = zip(fields[::3], fields[2::3], strict=True)
    return ((path, name) for path, name in pairs if name not in _NO_FILTER)


def _clean(committer: Committer, name: str, path: str, blob: str, earlier: str | None) -> str:
    spec, read = committer.terms, committer.repository.git.read_blob
    if name not in spec.commits.filters:
        if _ENCRYPTS.search(name):  # git would commit it in the clear, and say nothing.
            raise _FilterError("which is not set up in the checkout. Unlock the repository first")
        return blob
    if spec.cluster:
        raise _FilterError("which a cluster's workers do not have")

    try:
        if earlier and committer.user_git.clean(name, path, read(earlier)) != earlier:
            raise _FilterError("and agents see only its stored form, so they cannot edit it")
        return committer.user_git.clean(name, path, read(blob))
    except GitError as error:
        raise _FilterError(f"which failed: {error.summary}") from None
