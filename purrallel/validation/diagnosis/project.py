"""What a commit and its checkout reveal about a module, file or variable that a test lacks."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from purrallel.ecosystems.files import Files
from purrallel.git.checkout import Checkout
from purrallel.git.git import GitError
from purrallel.models.ids import Commit
from purrallel.sandbox.environment import SandboxEnvironment

_MANIFESTS = ["pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "tox.ini", "Gemfile"]
_MANIFESTS += ["*requirements*.txt", "requirements/*", "package.json", "go.mod", "Cargo.toml"]
_DESCRIBES_THE_PROJECT = re.compile(
    r"\W*(?:name|description|keywords|module|packages|py.modules|source|include|known.\w+.party)\b"
)


@dataclass(frozen=True)
class Project:
    env: SandboxEnvironment
    commit: Commit

    @cached_property
    def files(self) -> Files:
        return Files(self.env.repository.git, self.commit)

    def search_source(self, literal: str, *globs: str) -> list[str]:
        """Return the lines that contain `literal`, in any case, in the files that match `globs`."""
        pathspecs = [f":(glob)**/{glob}" for glob in globs]
        options = ("grep", "-hiIF", "-e", literal, self.commit, "--", *pathspecs)
        return (self.env.repository.git.try_run(*options) or "").splitlines()

    def read_test_file(self, test: str) -> str:
        return self.files.text(test.partition("::")[0])

    def declares_dependency(self, name: str) -> bool:
        words = re.split(r"[-_]", name)
        spelling = "[-_]".join(map(re.escape, words))
        pattern = re.compile(rf"(?i)(?:^|[\s\"'])(?:py|python-)?{spelling}(?![\w.:/-])")
        lines = self.search_source(words[0], *_MANIFESTS)
        return any(pattern.search(line) for line in lines if not _DESCRIBES_THE_PROJECT.match(line))

    def is_in_own_package(self, module: str) -> bool:
        """Whether `module` is below a name that a `go.mod` or a `package.json` gives itself."""
        lines = self.search_source(module.partition("/")[0], "go.mod", "package.json")
        names = re.findall(r'(?m)(?:^module +|"name": *")([^\s"]+)', "\n".join(lines))
        return any(module.startswith(f"{name}/") for name in names)

    def find_module_directories(self, name: str) -> set[PurePosixPath]:
        """Return the directories that have a file or a subdirectory for the module `name`."""
        paths = (PurePosixPath(path) for path in self.files.entries if name in path)
        return {
            part.parent for path in paths for part in (path, *path.parents) if part.stem == name
        }

    @cached_property
    def ignored_paths(self) -> list[str]:
        """The checkout's ignored paths that no sandbox has. A cluster's worker has no checkout."""
        if self.env.terms.cluster:
            return []
        try:
            paths = Checkout(self.env.checkout, "").list_ignored()
        except GitError:
            return []
        return [path for path in paths if path.rstrip("/") not in self.env.foreign_paths]

    def find_ignored_file(self, name: str) -> str | None:
        """Return the ignored path that `name` means. It may lack its directory and its suffix."""
        name = re.sub(
            r"^(\.\.?/)+", "", os.path.normpath(name).replace(f"{self.env.checkout}/", "")
        )
        pattern = re.compile(rf"(?:.*/)?{re.escape(name)}(?:\.[^/]+)?")
        paths = (path for entry in self.ignored_paths for path in self._expand_entry(entry, name))
        return next(filter(pattern.fullmatch, paths), None)

    def _expand_entry(self, entry: str, name: str) -> Iterator[str]:
        """Git lists an ignored directory as one entry. Yield its paths that `name` could mean."""
        if not entry.endswith("/"):
            yield entry
            return
        _, separator, rest = f"/{name}/".partition(f"/{Path(entry).name}/")
        path = self.env.checkout / entry / rest
        if separator and os.access(path.parent, os.R_OK | os.X_OK) and path.parent.is_dir():
            for sibling in path.parent.iterdir():
                # Git leaves the bytecode directory behind when it removes a package.
                is_stale = sibling.is_dir() and {*sibling.glob("*")} <= {sibling / "__pycache__"}
                if not is_stale:
                    yield str(sibling.relative_to(self.env.checkout))
