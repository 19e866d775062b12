"""Git LFS pointers. Purrallel moves the files itself, so no filter has to run on the host.

LFS names a file by its SHA-256, and so does the artifact store.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from purrallel.git.git import Git, TreeEntry
from purrallel.models.ids import Digest

POINTER_SIZE = 1024
_VERSION = b"version https://git-lfs.github.com/spec/v1\n"


def format_pointer(digest: Digest, size: int) -> bytes:
    return _VERSION + f"oid sha256:{digest}\nsize {size}\n".encode()


def parse_pointer(data: bytes) -> Digest | None:
    """The digest that `data` points at, if it is a pointer."""
    match = data.startswith(_VERSION) and re.search(rb"^oid sha256:([0-9a-f]{64})$", data, re.M)
    return match[1].decode() if match else None


def find_pointers(git: Git, tree: Mapping[str, TreeEntry]) -> dict[str, Digest]:
    """Return the paths in `tree` that hold pointers. This is cheap if it does not use LFS."""
    attributes = [entry.object for path, entry in tree.items() if path.endswith(".gitattributes")]
    if not any(
        b"filter=lfs" in data for data in git.read_small_blobs(attributes, 1 << 20).values()
    ):
        return {}

    files = {path: entry.object for path, entry in tree.items() if entry.mode.startswith("100")}
    blobs = git.read_small_blobs(files.values(), POINTER_SIZE)
    return {
        path: oid for path, name in files.items() if (oid := parse_pointer(blobs.get(name, b"")))
    }


def get_store_directory(git: Git) -> Path:
    """Return the directory of the repository's LFS objects."""
    common = git.directory / git.run_text("rev-parse", "--git-common-dir")
    return common / (git.try_run("config", "lfs.storage") or "lfs") / "objects"


def get_object_path(store: Path, digest: Digest) -> Path:
    return store / digest[:2] / digest[2:4] / digest
