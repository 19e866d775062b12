"""Runs tasks concurrently in one environment, and logs their output as if they ran in sequence."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from typing import Any, Self

from purrallel.sandbox.environment import SandboxEnvironment

type Work[T] = Callable[[SandboxEnvironment], T]


class _StopEvent(threading.Event):
    """Stops one task. It also counts as set once the event of whatever started the task is."""

    def __init__(self, outer: threading.Event) -> None:
        super().__init__()
        self._outer = outer

    def is_set(self) -> bool:
        return super().is_set() or self._outer.is_set()


@dataclass
class _Section:
    unwritten: bytearray = field(default_factory=bytearray)
    has_ended: bool = False


class _OrderedLog:
    """Passes one task's output on as it comes, and holds the others' back until that task ends."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write, self._lock = write, threading.Lock()
        self._sections: dict[object, _Section] = {}

    def add(self, task: object, data: bytes, *, is_last: bool = False) -> None:
        with self._lock:
            section = self._sections.setdefault(task, _Section())
            section.unwritten += data
            section.has_ended = is_last
            for owner, buffered in list(self._sections.items()):
                if buffered.unwritten:
                    self._write(bytes(buffered.unwritten))
                    buffered.unwritten.clear()
                if not buffered.has_ended:
                    break
                del self._sections[owner]


class Task[T]:
    def __init__(self, env: SandboxEnvironment, work: Work[T], log: _OrderedLog) -> None:
        self._work, self._log, self._stop = work, log, _StopEvent(env.control.stop)
        control = replace(env.control, stop=self._stop, on_output=lambda data: log.add(self, data))
        self._env = env.copy_for_thread(control)
        self.future: Future[T] = Future()
        self._thread = threading.Thread(target=self._run)

    def begin(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def get_result(self) -> T:
        self.begin()
        return self.future.result()

    def join(self) -> None:
        if self._thread.ident is not None:
            self._thread.join()

    def stop(self) -> None:
        self._stop.set()

    def _run(self) -> None:
        try:
            try:
                result = self._work(self._env)
            finally:
                self._log.add(self, b"", is_last=True)
            self.future.set_result(result)
        except BaseException as error:
            self.future.set_exception(error)


class TaskGroup:
    """Leaving the `with` block stops the tasks that are still at work, and waits until they have.

    With `parallel = false`, a task only begins when its result is asked for.
    """

    def __init__(self, env: SandboxEnvironment) -> None:
        self._env, self._log = env, _OrderedLog(env.control.on_output)
        self._tasks: list[Task[Any]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        for task in self._tasks:
            task.stop()
        for task in self._tasks:
            task.join()

    def start[T](self, work: Work[T]) -> Task[T]:
        """`work` must use the environment that it is given, which has its own stop and output."""
        self._tasks.append(task := Task(self._env, work, self._log))
        if self._env.terms.parallel:
            task.begin()
        return task


def run_concurrently[T](
    env: SandboxEnvironment,
    jobs: Sequence[Work[T]],
    is_decisive: Callable[[T], object] = lambda _: False,
) -> list[T]:
    """Return the results of `jobs`, in order. Once one `is_decisive`, the unfinished jobs are
    stopped and omitted."""
    with TaskGroup(env) as group:
        tasks = [group.start(work) for work in jobs]
        pending, ended = list(tasks), dict[Task[T], T]()
        while pending and not any(map(is_decisive, ended.values())):
            pending[0].begin()
            done, _ = wait([task.future for task in pending], return_when=FIRST_COMPLETED)
            ended |= {task: task.get_result() for task in pending if task.future in done}
            pending = [task for task in pending if task not in ended]
    return [ended[task] for task in tasks if task in ended]
