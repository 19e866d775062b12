"""Packing a repository's commits on top of the packs that its project has stored already.

Each pack has what those before it lack, so a later base can share any number of the first ones.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from purrallel.git.git import Git, encode_lines
from purrallel.models.ids import Commit, Digest
from purrallel.models.snapshots import Pack
from purrallel.support.files import hash_file

MAX_PACK_COUNT = 12
_ID_PREFIX_LENGTH = 16
_MIN_SHARED_BYTES = 256 * 1024
"""With fewer bytes than this, a pack of another branch is not worth a worker's filtering it."""


@dataclass(frozen=True)
class History:
    git: Git
    commits: tuple[Commit, ...]
    """The latest first."""
    tags: tuple[str, ...] = ()
    """The objects of the annotated tags on those commits."""
    submodule: str = ""

    def pack(
        self, stored: Sequence[Pack], directory: Path
    ) -> tuple[list[Pack], dict[Digest, Path]]:
        """Return the packs that hold this history, and the new one's file if one was needed."""
        tip, names = self.commits[0], (*self.commits, *self.tags)
        shared = self._select_shared([pack for pack in stored if pack.submodule == self.submodule])
        if shared and shared[-1].commit == tip and not _find_unpacked(names, shared):
            return shared, {}

        shared = _trim_packs(shared)
        adds = list(dict.fromkeys([tip, *_find_unpacked(names, shared)]))
        objects = encode_lines(adds) + self._list_unpacked_objects(shared)
        with (path := directory / f"{uuid.uuid4().hex}.pack").open("wb") as file:
            # One thread makes the same pack each time, so goals submitted together store it once.
            options = ("--stdout", "--quiet", "--threads=1")
            self.git.run("pack-objects", *options, stdin=objects, stdout=file)
        new = Pack(
            digest=hash_file(path),
            size=path.stat().st_size,
            commit=tip,
            adds=tuple(name[:_ID_PREFIX_LENGTH] for name in adds),
            submodule=self.submodule,
        )
        return [*shared, new], {new.digest: path}

    def _select_shared(self, stored: Sequence[Pack]) -> list[Pack]:
        """Leave out the last packs if they are of other commits, unless they have much of these."""
        packs = self._mark_reachable(stored)
        reached = list(packs)
        while reached and not reached[-1].is_reached:
            reached.pop()
        if (size := sum(pack.size for pack in packs[len(reached) :])) < _MIN_SHARED_BYTES:
            return reached

        without, within = (
            _parse_object_ids(self._list_unpacked_objects(subset)) for subset in (reached, packs)
        )
        request = encode_lines(without - within)
        sizes = self.git.run_text("cat-file", "--batch-check=%(objectsize:disk)", stdin=request)
        return packs if sum(map(int, sizes.split())) > size / 4 else reached

    def _mark_reachable(self, stored: Sequence[Pack]) -> list[Pack]:
        """Say of each of a stored base's packs whether this history reaches it."""

        def is_reachable(pack: Pack) -> bool:
            return pack.commit in self.commits or self.git.contains_commit(
                self.commits[0], pack.commit
            )

        follows = bool(stored) and is_reachable(stored[-1])
        return [
            pack.model_copy(
                update={"is_reached": (follows and pack.is_reached) or is_reachable(pack)}
            )
            for pack in stored
        ]

    def _list_unpacked_objects(self, packs: Sequence[Pack]) -> bytes:
        """List the trees and blobs of this history that `packs` are not known to have."""
        unpacked = _find_unpacked(self.commits, packs)
        packed = {*self.commits, *(pack.commit for pack in packs)}.difference(unpacked)
        # Given commits, git would leave out all their ancestors too, which may not be packed.
        trees = [f"{name}^{{tree}}" for name in unpacked] + [f"^{name}^{{tree}}" for name in packed]
        options = ("--objects", "--ignore-missing", "--stdin")
        return self.git.run("rev-list", *options, stdin=encode_lines(trees))


def _find_unpacked(names: Sequence[str], packs: Sequence[Pack]) -> list[str]:
    """Return those of the commits and tags that are in none of the packs."""
    packed = {name[:_ID_PREFIX_LENGTH] for pack in packs for name in (pack.commit, *pack.adds)}
    return [name for name in names if name[:_ID_PREFIX_LENGTH] not in packed]


def _trim_packs(packs: Sequence[Pack]) -> list[Pack]:
    """If there are too many packs to add one, leave out the last, small ones, to be packed anew.

    As in `git repack --geometric`, each time that an object is packed again, its pack is larger.
    """
    retained, size = list(packs), 0
    while len(retained) >= MAX_PACK_COUNT or (retained and retained[-1].size <= 2 * size):
        size += retained.pop().size
    return retained


def _parse_object_ids(output: bytes) -> set[str]:
    return {line.partition(b" ")[0].decode() for line in output.split(b"\n") if line}
