"""Reading `.worktreeinclude`, which lists in gitignore syntax the ignored files to `--copy`."""

import os
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePath

from purrallel.client.submission.extras import MAX_COPY_BYTES, MAX_COPY_FILES
from purrallel.ecosystems.shell_parser import parse_calls
from purrallel.git.checkout import Checkout
from purrallel.models.goals.goal_file import decode_text
from purrallel.models.goals.spec import CheckSpec
from purrallel.support.text import Notify, escape_unprintable, format_list
from purrallel.support.units import format_size

INCLUDE_FILE = ".worktreeinclude"
_BYTES_RESERVED_FOR_VARIABLES = 64 * 1024


def find_included_files(
    checkout: Checkout,
    spec: CheckSpec,
    copies: Collection[str],
    present: Iterable[str],
    notify: Notify,
) -> list[str]:
    """Return the files to copy besides `copies`. `present` are paths that a sandbox has anyway.

    Other tools read the same file and have no limits, so what does not fit is named and skipped.
    """
    if checkout.bare or not (checkout.root / INCLUDE_FILE).is_file():
        return []
    excluded = {*copies, *present, *_list_hidden_paths(checkout, spec)}
    sizes = {
        path: file.stat().st_size
        for path in _list_matching_ignored_files(checkout, notify)
        if excluded.isdisjoint(map(str, (path, *PurePath(path).parents)))
        if os.access(file := checkout.root / path, os.R_OK) and file.is_file()
    }

    if invalid := [path for path in sizes if escape_unprintable(path) != path or "\n" in path]:
        names = format_list([ascii(os.fsencode(path))[1:] for path in invalid])
        encoding = sys.getfilesystemencoding()
        notify(f"Not copied from {INCLUDE_FILE}, since the name is not {encoding} text: {names}")

    copied_files = (checkout.root / path for path in copies)
    copied_bytes = sum(file.stat().st_size for file in copied_files if file.is_file())
    remaining_bytes = MAX_COPY_BYTES - _BYTES_RESERVED_FOR_VARIABLES - copied_bytes
    included, skipped = list[str](), list[str]()
    # Settings lie near the root, and must not be crowded out by a directory of data.
    for path in sorted(
        sizes.keys() - invalid, key=lambda path: (path.count("/"), sizes[path], path)
    ):
        if sizes[path] <= remaining_bytes and len(copies) + len(included) < MAX_COPY_FILES:
            included.append(path)
            remaining_bytes -= sizes[path]
        else:
            skipped.append(path)
    if included:
        notify(f"Copying the ignored files that {INCLUDE_FILE} lists: {format_list(included)}")
    if skipped:
        limits = f"{MAX_COPY_FILES} files and {format_size(MAX_COPY_BYTES)}"
        notify(
            f"Not copied from {INCLUDE_FILE}, over the limits of {limits}: {format_list(skipped)}"
        )
    return included


def _list_hidden_paths(checkout: Checkout, spec: CheckSpec) -> Iterator[str]:
    """Yield each path that a hidden file or a hidden check's script may be. Agents get no copy."""
    paths = [Path(path).expanduser() for path in spec.hidden_files]
    paths += [
        Path(call.directory, word)
        for check in spec.hidden_checks
        for call in parse_calls(check)
        for word in filter(None, (call.program, call.script))
    ]
    for directory in (checkout.root / checkout.subdirectory, Path.cwd()):
        yield from (os.path.relpath(directory / path, checkout.root) for path in paths)


def _list_matching_ignored_files(checkout: Checkout, notify: Notify) -> list[str]:
    text = decode_text((checkout.root / INCLUDE_FILE).read_bytes(), INCLUDE_FILE, notify)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as patterns:
        patterns.writelines(f"{line}\n" for line in text.splitlines())
        patterns.flush()
        options = ("-z", "--others", "--ignored", f"--exclude-from={patterns.name}")
        matching = checkout.git.run_fields("ls-files", *options)
    not_ignored = set(checkout.git.run_fields("ls-files", "-z", "--others", "--exclude-standard"))
    return [path for path in matching if path not in not_ignored]
