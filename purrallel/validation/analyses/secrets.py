"""Finding secrets in the lines that a candidate adds. Only their places and kinds are reported.

Only a secret with a known format is found. A rule that guesses from entropy or a keyword would
match the hashes and sample passwords of ordinary changes.
"""

import re
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import BinaryIO, NamedTuple

from purrallel.git.packs import lfs
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.support.secret_patterns import find_conclusive_matches
from purrallel.support.units import MIB
from purrallel.validation.rules.outcomes import matches_any

_MAX_NAMED = 20
_MAX_BASE_LOOKUPS = 200
"""Each lookup is a `git grep`. After this many, a secret counts as new without one."""
_LARGE_IS_BINARY = "core.bigFileThreshold=8m"  # A larger file is scanned whole, and not diffed.
_WINDOW_SIZE, _WINDOW_OVERLAP = 4 * MIB, 16 * 1024
_ENV_FILE = re.compile(r"(^|/)\.env(\.(?!example|sample|template|dist|defaults)[\w.-]+)?$")
_SETTING = re.compile(r"(?m)^(export )?\w+ *= *\S.*")


class _Excerpt(NamedTuple):
    path: str
    first_line: int
    text: str


def find_secrets(env: SandboxEnvironment, work: Snapshot) -> tuple[str, ...]:
    """Return the first secrets' locations, like `deploy/id_rsa:1 (Private Key)`."""
    git = env.repository.git

    @cache
    def is_new(secret: str) -> bool:
        if is_new.cache_info().currsize >= _MAX_BASE_LOOKUPS:
            return True
        lines = (line.strip() for line in secret.splitlines() if "PRIVATE KEY" not in line)
        pattern = max(lines, key=len, default=secret).encode(errors="surrogateescape")
        return git.try_run("grep", "-qF", "-f", "-", work.base, stdin=pattern) is None

    locations = (
        f"{excerpt.path}:{excerpt.first_line + offset} ({kind})"
        for excerpt in _read_added_text(env, work)
        if not matches_any(excerpt.path, env.terms.allow_secrets)
        for offset, kind, secret in iter_secrets(excerpt.path, excerpt.text)
        if _ENV_FILE.search(excerpt.path) or is_new(secret)
    )
    return tuple(dict.fromkeys(islice(locations, _MAX_NAMED)))


def iter_secrets(path: str, text: str) -> Iterator[tuple[int, str, str]]:
    """Yield each secret in `text`: the number of lines before it, its kind, and the secret."""
    if _ENV_FILE.search(path) and (setting := _SETTING.search(text)):
        yield text.count("\n", 0, setting.start()), "settings in a .env file", setting[0]
        return
    for kind, match in find_conclusive_matches(text):
        yield text.count("\n", 0, match.start()), kind, match[0]


def _read_added_text(env: SandboxEnvironment, work: Snapshot) -> Iterator[_Excerpt]:
    """Yield the added lines of text files, and the whole of each binary, large or LFS file."""
    git, commits = env.repository.git, (work.base, work.commit)
    with tempfile.TemporaryFile(dir=env.directory) as patch:
        options = ("-p", "-U0", "-M", "--no-prefix", "--output-indicator-new=>")
        git.run("-c", _LARGE_IS_BINARY, "diff-tree", *options, *commits, stdout=patch)
        patch.seek(0)
        yield from _parse_hunks(line.decode(errors="replace") for line in patch)
        patch.seek(0)
        has_binary_files = any(line.startswith(b"Binary files ") for line in patch)

    if has_binary_files:
        options = ("-r", "-z", "--numstat", "--no-renames", "--diff-filter=d")
        for line in git.run_fields("-c", _LARGE_IS_BINARY, "diff-tree", *options, *commits):
            added_count, _, path = line.split("\t", 2)
            if added_count == "-":
                with tempfile.TemporaryFile(dir=env.directory) as blob:
                    git.run(
                        "cat-file", "blob", git.read_tree(work.commit)[path].object, stdout=blob
                    )
                    yield from _read_windows(path, blob)

    pointers = lfs.find_pointers(git, git.read_tree(work.commit)) if work.large_files else {}
    for path, digest in pointers.items():
        if digest in work.large_files:
            env.store.fetch(digest, local_path := env.directory / f"scanned-{digest}")
            with local_path.open("rb") as file:
                local_path.unlink()
                yield from _read_windows(path, file)


def _read_windows(path: str, file: BinaryIO) -> Iterator[_Excerpt]:
    """Yield overlapping windows of `file`, so that a secret lies whole in at least one."""
    file.seek(0)
    is_utf16 = file.read(2) in (b"\xff\xfe", b"\xfe\xff")
    offset, first_line = 0, 1
    while file.seek(offset) == offset and (data := file.read(_WINDOW_SIZE + _WINDOW_OVERLAP)):
        text = (data.replace(b"\0", b"") if is_utf16 else data).decode(errors="surrogateescape")
        yield _Excerpt(path, first_line, text)
        offset, first_line = offset + _WINDOW_SIZE, first_line + data.count(b"\n", 0, _WINDOW_SIZE)


def _parse_hunks(patch: Iterable[str]) -> Iterator[_Excerpt]:
    path, first_line, added = "", 0, list[str]()
    for line in patch:
        if line.startswith(">"):
            added.append(line[1:])
            continue
        if added:
            yield _Excerpt(path, first_line, "".join(added))
            added = []
        if line.startswith("+++ "):
            path = line[4:].rstrip("\t\n").strip('"')
        elif header := re.match(r"@@ \S+ \+(\d+)", line):
            first_line = int(header[1])
    if added:
        yield _Excerpt(path, first_line, "".join(added))
