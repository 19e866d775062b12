"""Running git on the host. No hook, monitor or automatic clean-up ever runs through this."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from purrallel.models.errors import Unavailable
from purrallel.support.text import truncate

SUBMODULE = "160000"
_TIMEOUT_SECONDS, _MAX_CACHED_TREES = 1800, 3
_SETTINGS = ["core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=0"]
# The rest of git's variables would point it at another repository, as they do inside a hook.
_INHERITED_PREFIXES = (
    "GIT_CONFIG",
    "GIT_SSH",
    "GIT_SSL",
    "GIT_EXEC_PATH",
    "GIT_ASKPASS",
    "GIT_CEILING",
)


class GitError(Unavailable):
    def __init__(self, command: str, stderr: str) -> None:
        super().__init__(f"git {command} failed: {stderr}")
        self.stderr = stderr

    @property
    def summary(self) -> str:
        lines = self.stderr.splitlines() or ["it gave no reason"]
        first = next((line for line in lines if re.match(r"fatal:|error:| ! ", line)), lines[0])
        reason = re.sub(r"^(fatal|error): ", "", " ".join(first.split())).rstrip(".")
        # A server's own reason, such as a branch's protection, is only in these lines.
        remote = (line[7:].strip(" -=*") for line in lines if line.startswith("remote:"))
        remote_text = " ".join(line for line in remote if line not in ("", "error:")).rstrip(".")
        return (
            f"{reason}. The remote said: {truncate(remote_text, 1000)}" if remote_text else reason
        )


def build_config_env(
    values: Mapping[str, str] | Sequence[tuple[str, str]], first: int | None = None
) -> dict[str, str]:
    """Return variables that add these git settings after `first` others, or the environment's."""
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0) if first is None else first
    variables = {"GIT_CONFIG_COUNT": str(first + len(values))}
    pairs = values.items() if isinstance(values, Mapping) else values
    for number, (key, value) in enumerate(pairs, first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def encode_lines(names: Iterable[str]) -> bytes:
    """The input of a command that reads a name from each line."""
    return "".join(f"{name}\n" for name in names).encode()


class TreeEntry(NamedTuple):
    """What a tree holds at a path."""

    mode: str
    object: str


@dataclass(frozen=True)
class Git:
    directory: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    _trees: dict[str, Mapping[str, TreeEntry]] = field(
        default_factory=dict, compare=False, repr=False
    )
    """A cache of the last few commits' trees, which never change."""

    def with_env(self, **variables: str | Path) -> Self:
        added = {name: str(value) for name, value in variables.items()}
        return replace(self, variables={**self.variables, **added})

    def with_directory(self, directory: str | Path) -> Self:
        return replace(self, directory=Path(directory))

    @property
    def environment(self) -> dict[str, str]:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_INHERITED_PREFIXES)
        }
        fixed = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        return {**inherited, **fixed, **self.variables}

    def run(
        self, *arguments: str | Path, stdin: bytes | BinaryIO = b"", stdout: BinaryIO | None = None
    ) -> bytes:
        config = [word for setting in _SETTINGS for word in ("-c", setting)]
        try:
            process = subprocess.run(
                ["git", "-C", self.directory, "--no-replace-objects", *config, *arguments],
                input=stdin if isinstance(stdin, bytes) else None,
                stdin=None if isinstance(stdin, bytes) else stdin,
                stdout=stdout or subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self.environment,
                timeout=_TIMEOUT_SECONDS,
            )
        except FileNotFoundError:
            raise Unavailable("git is not installed. Install it, and try again.") from None
        except subprocess.TimeoutExpired:
            raise Unavailable(f"git {arguments[0]} took over {_TIMEOUT_SECONDS} seconds.") from None
        if process.returncode:
            raise GitError(
                str(arguments[0]), process.stderr.decode(errors="replace").strip()[-2000:]
            )
        return process.stdout or b""

    def run_text(self, *arguments: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin)).removesuffix("\n")

    def try_run(self, *arguments: str | Path, stdin: bytes = b"") -> str | None:
        """Like `run_text`, but return None if git exits with a non-zero status."""
        try:
            return self.run_text(*arguments, stdin=stdin)
        except GitError:
            return None

    def run_fields(self, *arguments: str | Path, stdin: Iterable[str] = ()) -> list[str]:
        """Run a command whose input and output are fields that each end with NUL."""
        data = b"".join(os.fsencode(item) + b"\0" for item in stdin)
        return os.fsdecode(self.run(*arguments, stdin=data)).split("\0")[:-1]

    def list_user_config(self) -> list[str]:
        """Each setting as `KEY\\nVALUE`, the one that counts last, without Purrallel's own."""
        return self.run_fields("config", "-z", "--list")[: -len(_SETTINGS)]

    def resolve_commit(self, name: str) -> str | None:
        verify = ("rev-parse", "--quiet", "--verify", "--end-of-options")
        # After a colon, a suffix would be taken for a part of the name.
        revision = self.try_run(*verify, name) if ":" in name else name
        return self.try_run(*verify, f"{revision}^{{commit}}") if revision else None

    def contains_commit(self, descendant: str, commit: str) -> bool:
        """Return whether `commit` is `descendant` or one of its ancestors."""
        return self.try_run("merge-base", "--is-ancestor", commit, descendant) is not None

    def read_tree(self, commit: str) -> Mapping[str, TreeEntry]:
        if not re.fullmatch("[0-9a-f]{40,64}", commit):
            return self._load_tree(commit)
        if commit not in self._trees:
            self._trees[commit] = self._load_tree(commit)
            if len(self._trees) > _MAX_CACHED_TREES:
                del self._trees[list(self._trees)[1]]  # The first is the base's.
        return self._trees[commit]

    def _load_tree(self, commit: str) -> dict[str, TreeEntry]:
        entries = {}
        for line in self.run_fields("ls-tree", "-rz", "--full-tree", commit):
            metadata, _, path = line.partition("\t")
            mode, _kind, name = metadata.split()
            entries[path] = TreeEntry(mode, name)
        return entries

    def read_blob(self, name: str) -> bytes:
        return self.run("cat-file", "blob", name)

    def read_small_blobs(self, names: Iterable[str], max_bytes: int) -> dict[str, bytes]:
        """Return the contents of the blobs in `names` that have at most `max_bytes`."""
        request = encode_lines(set(names))
        output = self.run_text("cat-file", "--batch-check", stdin=request) if request else ""
        sizes = {
            words[0]: int(words[2])
            for words in map(str.split, output.splitlines())
            if words[1] == "blob" and int(words[2]) <= max_bytes
        }
        if not sizes:
            return {}

        data = self.run("cat-file", "--batch", stdin=encode_lines(sizes))
        blobs, offset = {}, 0
        for name, length in sizes.items():
            offset = data.index(b"\n", offset) + 1
            blobs[name] = data[offset : offset + length]
            offset += length + 1
        return blobs
