"""Listing the files of a tree that a sandbox may have changed in any way."""

import os
import stat
from pathlib import Path

Stamps = dict[str, str]
"""For each file, a text that changes whenever the file does: no program can set a ctime."""


_MAX_PATH_BYTES = 3000  # The system's limit is 4,096, and the tree's own path comes first.


class InvalidTreeError(Exception):
    """The tree has something in it that cannot be committed."""


def format_stamp(file_stat: os.stat_result) -> str:
    return f"{file_stat.st_ino} {file_stat.st_size} {file_stat.st_ctime_ns}"


def collect_stamps(tree: Path) -> Stamps:
    """Stamp every file and link that git could hold. It enters no `.git` and follows no link."""
    stamps, directories = {}, [""]
    while directories:
        directory = directories.pop()
        if not os.access(tree / directory, os.R_OK | os.W_OK | os.X_OK):
            (tree / directory).chmod(0o755)

        for entry in list(os.scandir(tree / directory)):
            if entry.name.lower() == ".git":
                continue
            if len(os.fsencode(path := directory + entry.name)) > _MAX_PATH_BYTES:
                raise InvalidTreeError(f"a path is over the limit of {_MAX_PATH_BYTES:,} bytes")
            file_stat = entry.stat(follow_symlinks=False)
            if stat.S_ISDIR(file_stat.st_mode):
                directories.append(f"{path}/")
            elif stat.S_ISREG(file_stat.st_mode) or stat.S_ISLNK(file_stat.st_mode):
                if not file_stat.st_mode & stat.S_IRUSR:
                    Path(entry).chmod(file_stat.st_mode | stat.S_IRUSR)
                stamps[path] = format_stamp(file_stat)
            else:  # git would wait for ever on a pipe named `.gitattributes`.
                Path(entry).unlink()
    return stamps
