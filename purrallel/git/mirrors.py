"""This machine's copy of a remote's objects.

A mirror only grows, a whole pack at a time, and its refs only speed up later fetches. So any
number of processes can use it at once, and be killed at any point.
"""

import hashlib
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from purrallel.git.git import Git, GitError
from purrallel.models.errors import Unavailable
from purrallel.models.ids import Commit, derive_project_id
from purrallel.support.backoff import Backoff
from purrallel.support.files import open_atomic

DIRECTORY_NAME = "mirrors"
_SETTINGS = "[fetch]\nunpackLimit = 1\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"


@dataclass(frozen=True)
class Mirror:
    url: str
    git: Git

    @classmethod
    def open(
        cls, url: str, home: Path, sample_commit: Commit, variables: Mapping[str, str]
    ) -> Self:
        """Open or create a mirror. `sample_commit` gives the hash algorithm, and `variables` the
        credentials."""
        directory = home / DIRECTORY_NAME / derive_project_id(url)
        if not directory.exists():
            (temporary := directory.with_name(f".{uuid.uuid4().hex}")).mkdir(parents=True)
            algorithm = "sha256" if len(sample_commit) == 64 else "sha1"
            Git(temporary).run("init", "--bare", "--template=", f"--object-format={algorithm}")
            with (temporary / "config").open("a") as settings:
                settings.write(_SETTINGS)
            try:
                temporary.rename(directory)
            except OSError:  # Another process was quicker.
                shutil.rmtree(temporary)
        directory.touch()
        return cls(url, Git(directory, {**variables, "GIT_DIR": str(directory)}))

    def fetch_tip(self, branch: str) -> Commit | None:
        """Fetch a branch from the remote, and return its tip."""
        return self._fetch(f"refs/heads/{branch}").get(f"refs/heads/{branch}")

    def require(self, commit: Commit) -> None:
        if not self.git.resolve_commit(commit):
            self._fetch("refs/heads/*")
        if not self.git.resolve_commit(commit):
            raise Unavailable(f"No branch of {self.url} has the base {commit[:12]}. Push it.")

    def _fetch(self, refs: str) -> dict[str, Commit]:
        listed = map(str.split, self._run_with_retries("ls-remote", self.url, refs).splitlines())
        tips = {ref: tip for tip, ref in listed if fnmatchcase(ref, refs)}
        if missing := [ref for ref, tip in tips.items() if not self.git.resolve_commit(tip)]:
            options = ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no")
            self._run_with_retries("fetch", "--quiet", *options, self.url, *missing)
        for ref in missing:
            if self.git.resolve_commit(tips[ref]):
                name = hashlib.sha256(ref.encode(errors="replace")).hexdigest()
                with open_atomic(self.git.directory / "refs/known" / name) as file:
                    file.write(f"{tips[ref]}\n".encode())
        return tips

    def _run_with_retries(self, *arguments: str) -> str:
        backoff = Backoff(1.5, 6, min_tries=4)
        while True:
            try:
                return self.git.run_text(*arguments)
            except GitError as error:
                if not backoff.wait_blocking():
                    raise Unavailable(f"git cannot read {self.url}: {error.summary}.") from None
