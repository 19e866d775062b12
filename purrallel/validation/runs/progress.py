"""A check run's progress, counted from its reports while they are being written.

The check's own code can write those reports. So each poll reads a bounded amount, and the counts
are only displayed: no verdict depends on them.
"""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from purrallel.ecosystems.registry import load_check_rules
from purrallel.ecosystems.report_hooks import ReportHooks
from purrallel.models.results.evidence import Run, RunProgress
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.support.text import to_one_line

_MAX_BYTES, _MAX_FILES, _MAX_TESTS = 512 * 1024, 2000, 500_000
_OVERLAP = 2048  # The end of a file is read again, since it may have held half of an event.
_TEST = rb'[{,] ?("(?:[^"\\]|\\.){1,2000}+"): ?'
_ANNOUNCED = re.compile(_TEST + rb'"unreported"')
_FINISHED = _TEST + rb'"(?:passed|failed|skipped)"'


class ProgressMeter:
    def __init__(
        self, reports: Path, total: int = 0, expected_seconds: float | None = None
    ) -> None:
        """`total` is the number of tests that are expected, or 0 if that is not known."""
        self._reports, self._total, self._expected_seconds = reports, total, expected_seconds
        self._started = time.monotonic()
        self._offsets = Counter[str]()
        self.idle_seconds: int | None = None
        self._announced, self._finished = set[int](), set[int]()

        declared = (
            runner.progress_pattern for rules in load_check_rules() for runner in rules.runners
        )
        formats = [("*.jsonl", _FINISHED), *filter(None, declared)]
        self._counts = [(glob, re.compile(pattern), self._finished) for glob, pattern in formats]
        self._counts.append(("*.jsonl", _ANNOUNCED, self._announced))

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def set_idle_seconds(self, seconds: int | None) -> None:
        self.idle_seconds = seconds

    def get_progress(self, title: str, check: str | None = None) -> RunProgress:
        with suppress(OSError):
            self._count()
        done, total = len(self._finished), max(self._total, len(self._announced))

        remaining = None
        if self._expected_seconds is not None:
            remaining = self._expected_seconds - self.seconds
        elif 0 < done < total:
            remaining = self.seconds * (total - done) / done
        return RunProgress(
            run=title,
            check=check,
            done=done,
            total=max(total, done) if total else None,
            seconds_left=round(remaining) if remaining and remaining >= 1 else None,
            idle_seconds=self.idle_seconds,
        )

    def _count(self) -> None:
        budget = _MAX_BYTES
        with os.scandir(self._reports) as entries:
            files = [e for e in islice(entries, _MAX_FILES) if e.is_file(follow_symlinks=False)]
        for file in files:
            counts = [counter for counter in self._counts if fnmatchcase(file.name, counter[0])]
            if counts and budget > _OVERLAP and file.stat().st_size > self._offsets[file.name]:
                budget -= len(data := self._read_new_bytes(file.name, budget))
                for _, pattern, tests in counts:
                    tests.update(map(hash, pattern.findall(data)[: _MAX_TESTS - len(tests)]))

    def _read_new_bytes(self, name: str, max_bytes: int) -> bytes:
        """The check may have put a link or a pipe in the file's place since it was listed."""
        start = max(self._offsets[name] - _OVERLAP, 0)
        descriptor = os.open(self._reports / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            data = os.pread(descriptor, max_bytes, start)
        finally:
            os.close(descriptor)
        self._offsets[name] = start + len(data)
        return data


@contextmanager
def track_progress(
    env: SandboxEnvironment, title: str, check: str, hooks: ReportHooks, baseline: Run | None
) -> Iterator[ProgressMeter]:
    """List a run among those under way. Of a hidden check, that tells only whether it is idle."""
    known = baseline.tests or {} if baseline else {}
    if selection := hooks.selection:
        meter = ProgressMeter(
            hooks.reports, len({*filter(selection.contains_test, known), *selection.ids})
        )
    else:
        meter = ProgressMeter(hooks.reports, len(known), baseline.seconds if baseline else None)

    def get_progress() -> RunProgress:
        if env.is_hidden:
            return RunProgress(run="hidden check", idle_seconds=meter.idle_seconds)
        return meter.get_progress(
            title, to_one_line(check, 60) if len(env.terms.checks) > 1 else None
        )

    env.control.running.append(get_progress)
    try:
        yield meter
    finally:
        env.control.running.remove(get_progress)
