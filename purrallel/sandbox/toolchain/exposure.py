"""Collecting the files that a sandbox may see, and the links by which programs reach them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from purrallel.sandbox.toolchain.programs import SYSTEM_DIRECTORIES

_MAX_LINKS = 40


@dataclass
class Exposure:
    checkout: Path
    private: Sequence[Path]
    """Directories that a sandbox must not see, so none of their parents is exposed either."""
    paths: set[Path] = field(default_factory=set)
    links: dict[Path, str] = field(default_factory=dict)
    hidden: set[Path] = field(default_factory=set)
    """Files that must not be readable, even where a directory around them is visible."""

    def contains_private(self, real: Path) -> bool:
        return any(_is_within(root, real) for root in (self.checkout, *self.private))

    def expose(self, *paths: Path) -> None:
        """Mount `paths` read-only, at both their given and their resolved paths."""
        for real in (self.resolve_links(path)[-1] for path in paths if os.access(path, os.R_OK)):
            provided = any(_is_within(real, root) for root in (self.checkout, *SYSTEM_DIRECTORIES))
            if not provided and not self.contains_private(real):
                self.paths.add(real)

    def resolve_links(self, path: Path) -> list[Path]:
        """Return each name of `path`, ending with its real one, and note the links on the way."""
        names = [path]
        while len(names) < _MAX_LINKS:
            last = names[-1]
            link = _find_first_link(last)
            if link is None:
                break
            self.links[link] = target = str(link.readlink())
            names.append(Path(os.path.normpath(link.parent / target / last.relative_to(link))))
        return names

    def list_roots(self) -> list[Path]:
        return [path for path in sorted(self.paths) if self.paths.isdisjoint(path.parents)]

    def get_uncovered_links(self) -> dict[Path, str]:
        """Return the links that are not already inside something visible."""
        covered = {self.checkout, *self.paths, *SYSTEM_DIRECTORIES, Path("/etc/alternatives")}
        return {
            link: target
            for link, target in self.links.items()
            if covered.isdisjoint([link, *link.parents])
        }


def _find_first_link(path: Path) -> Path | None:
    prefixes = accumulate(path.parts[1:], lambda prefix, name: f"{prefix}/{name}", initial="")
    return next((Path(prefix) for prefix in prefixes if os.path.islink(prefix)), None)  # noqa: PTH114


def _is_within(inner: Path, outer: Path) -> bool:
    """The same as `is_relative_to`, which is so slow that it would dominate the search."""
    return inner.parts[: len(outer.parts)] == outer.parts
