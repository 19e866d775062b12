"""Monitors a sandbox from outside: forwards its output and reports any cap that it exceeds.

The kernel's limits are set well above the caps, as a backstop between polls: a program that hits
one of those fails obscurely, and the user would not learn why.
"""

import contextlib
import os
import random
import re
import resource
import select
import subprocess
import time
from pathlib import Path
from typing import IO, NamedTuple

from purrallel.models.goals.spec import Caps
from purrallel.sandbox.spec import RunControl, SandboxSpec, StoppedError
from purrallel.support.text import strip_control_sequences
from purrallel.support.units import format_duration, format_size

_PAGE = resource.getpagesize()
_BLOCK = 4096
_MAX_POLL_GAP_SECONDS = 2  # A longer gap means that the machine slept, or was frozen.
_TAIL = 6000
_RAW_TAIL = 10 * _TAIL  # Control sequences can be most of a runner's output.
IDLE_THRESHOLD_SECONDS = 20
IDLE_SUFFIX = ", idle for the last"
_ACTIVITY_SAMPLE_SECONDS = 2
_MAX_IDLE_CPU_SHARE = 0.03  # A file watcher or a service still polls while it is idle.
_CLOCK_TICKS = os.sysconf("SC_CLK_TCK")
_POLLS_PER_SECOND = 50
_watched: set[Watchdog] = set()


def get_max_task_count(caps: Caps) -> int:
    return max(8 * caps.processes, 4096)  # The kernel counts threads too.


def format_memory_cap(caps: Caps) -> str:
    return f"it passed the memory cap of {format_size(caps.memory)}"


def format_process_cap(caps: Caps) -> str:
    return f"it passed the cap of {caps.processes:,} processes"


class _ActivitySample(NamedTuple):
    elapsed: float
    cpu_seconds: float
    output_bytes: int


class Watchdog:
    def __init__(self, sandbox_spec: SandboxSpec) -> None:
        self._sandbox_spec, self._caps = sandbox_spec, sandbox_spec.caps
        self._initial_bytes = _measure_disk_usage(sandbox_spec.directory)
        self._remaining_bytes = int(sandbox_spec.caps.disk)
        self._free = _get_free_bytes(sandbox_spec.directory)
        self._init = self._namespace = 0
        self._last_poll = self._next_walk = time.monotonic()
        self._elapsed = 0.0
        self.output_bytes, self.paused_seconds = 0, 0.0
        self._last_sample = _ActivitySample(elapsed=0, cpu_seconds=0, output_bytes=0)
        self._last_active = 0.0

    @property
    def idle_seconds(self) -> int | None:
        """The time without output or CPU use, or None below `IDLE_THRESHOLD_SECONDS`."""
        seconds = int(self._last_sample.elapsed - self._last_active)
        return seconds if seconds >= IDLE_THRESHOLD_SECONDS else None

    def start_clock(self) -> None:
        self._last_poll = time.monotonic()
        self._next_walk = self._last_poll + 1

    def attach(self, init: int, namespace: int, *, limit_tasks: bool = True) -> None:
        """Set limits on the sandbox's first process, before it starts any other."""
        self._init, self._namespace = init, namespace
        self.start_clock()
        cpus = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(init, random.sample(cpus, min(self._caps.cpus, len(cpus))))
        os.setpriority(os.PRIO_PROCESS, init, min(os.getpriority(os.PRIO_PROCESS, 0) + 5, 19))
        tasks = [(resource.RLIMIT_NPROC, get_max_task_count(self._caps))] if limit_tasks else []
        for kind, limit in [(resource.RLIMIT_CORE, 0), *tasks]:
            hard = resource.getrlimit(kind)[1]
            bound = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
            resource.prlimit(init, kind, (bound, bound))
        with contextlib.suppress(OSError):
            Path(f"/proc/{init}/oom_score_adj").write_text("1000")

    def check_caps(self) -> str | None:
        before, self._last_poll = self._last_poll, time.monotonic()
        self._elapsed += min(self._last_poll - before, _MAX_POLL_GAP_SECONDS)
        if self._elapsed - self.paused_seconds > self._sandbox_spec.timeout:
            idle = (
                f"{IDLE_SUFFIX} {format_duration(self.idle_seconds)}" if self.idle_seconds else ""
            )
            return f"it timed out after {format_duration(self._sandbox_spec.timeout)}{idle}"
        processes = self._list_processes()
        self._sample_activity(processes)
        if len(processes) > self._caps.processes:
            return format_process_cap(self._caps)
        if self._is_over_memory(processes):
            return format_memory_cap(self._caps)

        # A walk is slow, so run it early only if free space fell by more than the remaining quota.
        shrunk = self._free - _get_free_bytes(self._sandbox_spec.directory) > self._remaining_bytes
        return (
            self.check_storage_caps(processes)
            if shrunk or time.monotonic() > self._next_walk
            else None
        )

    def count_runnable(self) -> int:
        """Count the sandbox's threads that are running, or waiting for a core."""
        states = []
        for process in self._list_processes():
            with contextlib.suppress(OSError):
                states += [_read(thread / "stat") for thread in (process / "task").iterdir()]
        return sum(state.rpartition(") ")[2].startswith("R") for state in states)

    def check_output_cap(self) -> str | None:
        over = self.output_bytes > self._caps.output
        return f"it passed the output cap of {format_size(self._caps.output)}" if over else None

    def check_storage_caps(self, processes: list[Path] | None = None) -> str | None:
        """Check the disk and output caps, which can still be checked once the sandbox is gone."""
        start_time, self._free = time.monotonic(), _get_free_bytes(self._sandbox_spec.directory)
        used = (
            _measure_disk_usage(self._sandbox_spec.directory)
            + _measure_unlinked_files(processes or [])
            - self._initial_bytes
        )
        self._remaining_bytes = self._caps.disk - used
        self._next_walk = time.monotonic() + max(1, 20 * (time.monotonic() - start_time))
        if self._remaining_bytes < 0:
            return f"it passed the disk cap of {format_size(self._caps.disk)}"
        return self.check_output_cap()

    def _sample_activity(self, processes: list[Path]) -> None:
        previous = self._last_sample
        if (interval := self._elapsed - previous.elapsed) < _ACTIVITY_SAMPLE_SECONDS:
            return
        cpu_seconds = sum(map(_read_cpu_seconds, processes))
        self._last_sample = _ActivitySample(self._elapsed, cpu_seconds, self.output_bytes)
        used_cpu = abs(cpu_seconds - previous.cpu_seconds) > _MAX_IDLE_CPU_SHARE * interval
        # Some container engines hide the processes, whose CPU use is then unknown.
        if used_cpu or self.output_bytes > previous.output_bytes or not processes:
            self._last_active = self._elapsed

    def _list_processes(self) -> list[Path]:
        # The sandbox's own /proc lists just its processes. Until it is mounted, this is the host's.
        proc = Path(f"/proc/{self._init}/root/proc")
        try:
            if (proc / "1/ns/pid").stat().st_ino != self._namespace:
                return []
            return [proc / entry.name for entry in os.scandir(proc) if entry.name.isdigit()]
        except OSError:
            return []

    def _is_over_memory(self, processes: list[Path]) -> bool:
        counted = [(process, _read(process / "statm").split()) for process in processes]
        resident = {process: int(fields[1]) * _PAGE for process, fields in counted if fields}
        if sum(resident.values()) <= self._caps.memory:
            return False

        # That counted shared pages once for each process, so take the slower, exact measure.
        def get_pss(process: Path) -> int:
            matches = re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", _read(process / "smaps_rollup"))
            return 1024 * sum(map(int, matches)) if matches else resident[process]

        return sum(map(get_pss, resident)) > self._caps.memory


def _read(path: Path) -> str:
    """Read a small file in just three system calls, since each one gives up the GIL."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, _BLOCK).decode(errors="replace")
        finally:
            os.close(descriptor)
    except OSError:  # The process has ended.
        return ""


def _read_cpu_seconds(process: Path) -> float:
    """Return the sum of `utime`, `stime`, `cutime` and `cstime`, or 0 if the process has exited."""
    fields = _read(process / "stat").rpartition(") ")[2].split()
    return sum(map(int, fields[11:15])) / _CLOCK_TICKS


def _get_free_bytes(directory: Path) -> int:
    disk = os.statvfs(directory)
    return disk.f_bfree * disk.f_frsize


def _measure_disk_usage(root: Path) -> int:
    """Return the bytes used. Each entry counts as at least a block, which bounds their number."""
    total, directories = 0, [str(root)]
    while directories:
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(directories.pop())):
                with contextlib.suppress(OSError):
                    total += max(entry.stat(follow_symlinks=False).st_blocks * 512, _BLOCK)
                    if entry.is_dir(follow_symlinks=False):
                        directories.append(entry.path)
    return total


def _measure_unlinked_files(processes: list[Path]) -> int:
    """The space taken by files that are open and have no name."""
    files = {}
    for process in processes:
        with contextlib.suppress(OSError):
            for descriptor in list((process / "fd").iterdir()):
                with contextlib.suppress(OSError):
                    if (file_stat := descriptor.stat()).st_nlink == 0:
                        files[file_stat.st_dev, file_stat.st_ino] = file_stat.st_blocks * 512
    return sum(files.values())


class OutputReader:
    def __init__(self, watchdog: Watchdog, control: RunControl) -> None:
        self._watchdog, self._control, self._tail = watchdog, control, b""

    def read(self, pipe: IO[bytes]) -> bool:
        data = os.read(pipe.fileno(), 1 << 16)
        self._watchdog.output_bytes += len(data)
        self._tail = (self._tail + data)[-_RAW_TAIL:]
        self._control.on_output(data)
        return bool(data)

    @property
    def tail(self) -> str:
        return strip_control_sequences(self._tail.decode(errors="replace"))[-_TAIL:]


def watch(
    process: subprocess.Popen[bytes], watchdog: Watchdog, output: OutputReader, control: RunControl
) -> str | None:
    """Wait until the process ends, or return the cap that it has passed. It kills nothing."""
    assert process.stdout is not None
    _watched.add(watchdog)
    try:
        next_poll = time.monotonic() + _get_poll_interval()
        while process.poll() is None:
            if wait_readable(process.stdout.fileno(), _get_poll_interval()) and not output.read(
                process.stdout
            ):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_get_poll_interval())
            if control.stop.is_set():
                raise StoppedError
            if output_cap := watchdog.check_output_cap():
                return output_cap
            if time.monotonic() >= next_poll:
                watchdog.paused_seconds = control.get_paused_seconds()
                if exceeded := watchdog.check_caps():
                    return exceeded
                control.on_idle(watchdog.idle_seconds)
                if control.on_load:
                    control.on_load(watchdog.count_runnable())
                next_poll = time.monotonic() + _get_poll_interval()
    finally:
        _watched.discard(watchdog)
    return None


def _get_poll_interval() -> float:
    """Return the poll interval. It grows with the sandbox count, to leave time for leases."""
    return min(max(len(_watched) / _POLLS_PER_SECOND, 0.1), 1)


def wait_readable(descriptor: int, seconds: float | None) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(seconds and seconds * 1000))
