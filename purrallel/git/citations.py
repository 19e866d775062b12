"""Recording which files a claim cites, and reading what git has for those files now."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from purrallel.git.checkout import Checkout
from purrallel.git.git import Git
from purrallel.knowledge import MAX_CITED_FILES, BlobIds, Claim, Record
from purrallel.models.errors import BadInput
from purrallel.models.validation_errors import validate_input
from purrallel.support.text import Notify, format_list, format_suggestion, to_one_line

_FIELD_LABELS = {"text": "The text", "references": "A reference"}


def read_blob_ids(git: Git, revision: str, paths: Iterable[str]) -> BlobIds:
    """Return the blob id of each path in `revision`, or in the index if `revision` is empty."""
    requested = sorted(path for path in set(paths) if path.isprintable())
    if not requested:
        return {}
    stdin = "".join(f"{revision or ':0'}:{path}\n" for path in requested).encode()
    lines = git.run_text("cat-file", "--batch-check=%(objecttype) %(objectname)", stdin=stdin)
    rows = zip(requested, lines.split("\n"), strict=True)
    return {path: line[5:] for path, line in rows if re.fullmatch("blob [0-9a-f]+", line)}


def list_cited_paths(records: Iterable[Record]) -> set[str]:
    return {source.path for record in records for source in record.claim.sources}


def build_claim(
    checkout: Checkout, text: str, files: Sequence[str], references: Sequence[str], notify: Notify
) -> Claim:
    if len(files) > MAX_CITED_FILES:
        raise BadInput(f"A record cites at most {MAX_CITED_FILES} files. Make it several records.")
    head, cwd = checkout.resolve("HEAD"), checkout.root / checkout.subdirectory
    paths = list(dict.fromkeys(_get_relative_path(checkout.root, cwd / file) for file in files))
    objects = read_blob_ids(checkout.git, head, paths)
    if missing := [path for path in paths if path not in objects]:
        near = format_suggestion(missing[0], list(checkout.git.read_tree(head))[:20_000])
        hint = near or " Cite files, and not directories, and commit them first."
        raise BadInput(f"{to_one_line(missing[0], 200)} is not a file in HEAD.{hint}")
    if paths and (edited := sorted(set(paths).intersection(checkout.list_uncommitted()))):
        notify(
            f"It cites {format_list(edited)} as committed, so your next commit will make it stale."
        )

    sources = [{"path": path, "object": objects[path]} for path in paths]
    fields = {"text": text, "revision": head, "sources": sources, "references": references}
    return validate_input(Claim, fields, lambda key: _FIELD_LABELS.get(key, "A file"))


def _get_relative_path(root: Path, path: Path) -> str:
    real_path = Path(os.path.realpath(path))
    if not real_path.is_relative_to(root):
        raise BadInput(f"{to_one_line(str(real_path), 200)} is outside {root}. Give it with --ref.")
    return str(real_path.relative_to(root))
