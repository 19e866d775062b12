"""Commands that may run a project's tests, and the files in which a project says how it does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, auto

from purrallel.ecosystems.files import Tree

_CI = re.compile(
    r"(\.(github|forgejo|gitea)/workflows/[^/]+|\.circleci/config"
    r"|\.gitlab-ci|\.travis|azure-pipelines|bitbucket-pipelines)\.ya?ml"
)
_TASK_FILES = ("Makefile", "GNUmakefile", "justfile", "tox.ini", "tox.toml", "noxfile.py")


class Rank(IntEnum):
    """Detected checks are tried in this order."""

    DECLARED = auto()  # A runner that the project names, or that its manifest implies.
    TASK = auto()  # A task of the project's, such as `make test`, which may do much else.
    COPIED = auto()  # One line out of a longer job, such as CI's.
    ASSUMED = auto()  # A runner that fits the tests, and that the project never names.


@dataclass(frozen=True)
class DetectedCheck:
    command: str
    source: str
    """What suggests it, such as a file's name."""
    rank: Rank = Rank.DECLARED
    missing_dependency: str = ""
    """What it needs, and is not installed."""


def list_ci_files(tree: Tree) -> list[str]:
    """Return the files that configure CI, with those that are named for tests first."""
    paths = filter(_CI.fullmatch, tree.match_paths("*.yml", "*.yaml"))
    return sorted(paths, key=lambda path: not re.search(r"test|\bci\b", path))


def read_task_files(tree: Tree) -> Iterator[str]:
    """Yield the text of each task file and CI file, without comments."""
    for path in (*_TASK_FILES, *list_ci_files(tree)):
        yield re.sub(r"(?m)^\s*#.*", "", tree.text(path))
