"""Noticing whether a sandbox asked git about its history, by the access times of `.git`'s files."""

import os
from pathlib import Path


class HistoryWatch:
    def __init__(self, tree: Path) -> None:
        """git reads `HEAD` before anything else, and every way to a commit begins at the branch."""
        self._watched = [tree / ".git/HEAD", tree / ".git/refs/heads/work"]
        self._probe = tree.with_name("access-time-probe")
        self._probe.write_text("Reading this shows whether the disk records access times.")
        for path in (*self._watched, self._probe):
            os.utime(path, (0, path.stat().st_mtime))
        self._before = self._get_times()

    @property
    def is_unread(self) -> bool:
        """False also where that cannot be known. Putting a time back would change the ctime."""
        self._probe.read_bytes()
        try:
            return self._probe.stat().st_atime > 0 and self._get_times() == self._before
        except OSError:
            return False

    def _get_times(self) -> list[tuple[int, int]]:
        return [
            (file_stat.st_atime_ns, file_stat.st_ctime_ns)
            for file_stat in map(os.lstat, self._watched)
        ]
