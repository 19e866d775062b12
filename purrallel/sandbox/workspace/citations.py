"""What the files that a record cites hold now, in a workspace whose agent may be running."""

import hashlib
import os
import stat
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from purrallel.git.citations import read_blob_ids
from purrallel.knowledge import BlobIds
from purrallel.sandbox.workspace.stamps import format_stamp
from purrallel.sandbox.workspace.workspace import Workspace
from purrallel.support.units import MIB

MAX_CITED_BYTES = 16 * MIB


def hash_files(workspace: Workspace, paths: Collection[str]) -> BlobIds:
    """Return each path's blob id. Only regular files, with no link on the way, are included."""
    if not paths:
        return {}
    repository = workspace.repository
    # A file that was checked out through a filter does not hash to the object that git has.
    checked_out = read_blob_ids(workspace.git, "", paths)
    stamps, blob_ids = workspace.load_stamps() or {}, {}
    for path in paths:
        try:
            with ExitStack() as stack:
                file = _open(workspace.tree, path, stack)
                file_stat = os.fstat(file)
                if path in checked_out and stamps.get(path) == format_stamp(file_stat):
                    blob_ids[path] = checked_out[path]
                elif stat.S_ISREG(file_stat.st_mode) and file_stat.st_size <= MAX_CITED_BYTES:
                    data = os.read(file, file_stat.st_size)
                    kind = "sha1" if len(repository.base.commit) == 40 else "sha256"
                    blob_ids[path] = hashlib.new(
                        kind, b"blob %d\0%b" % (len(data), data)
                    ).hexdigest()
        except OSError:
            continue
    return blob_ids


def _open(tree: Path, path: str, stack: ExitStack) -> int:
    """Open a path one name at a time, since the agent can swap any directory for a link."""
    descriptor = None
    for name in (str(tree), *path.split("/")):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
        stack.callback(os.close, descriptor)
    assert descriptor is not None
    return descriptor
