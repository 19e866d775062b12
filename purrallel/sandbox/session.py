"""Running sandboxes for one command in its own process, with no worker to clean up after it."""

import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path

from purrallel.models.results.evidence import RunProgress
from purrallel.sandbox.host import Host
from purrallel.sandbox.spec import RunControl
from purrallel.sandbox.workspace.scratch import CLAIM_FILE, Scratch
from purrallel.support.files import lock_file
from purrallel.support.termination import register_cleanup, remove_abandoned_directories
from purrallel.support.text import Notify

_POLL_SECONDS, _STOP_TIMEOUT = 1, 10


def run_session[T](host: Host, job: Callable[[Scratch, RunControl], T], notify: Notify) -> T:
    """Return the result of `job`, and `notify` once for each idle period of each run.

    `job` runs in another thread, so that a signal handler can wait for its sandboxes to exit.
    """
    remove_abandoned_scratch(host)
    scratch, stop = Scratch.create(host.scratch, "session"), threading.Event()
    control = RunControl(stop, lambda _output: None, scratch.lock)
    executor = ThreadPoolExecutor(max_workers=1)

    def stop_job() -> None:
        stop.set()
        wait([future], _STOP_TIMEOUT)
        executor.shutdown(wait=False)
        scratch.remove()

    with _start_reaper(host, scratch):
        future, reported = executor.submit(job, scratch, control), set[Callable[[], RunProgress]]()
        with register_cleanup(stop_job):
            while not wait([future], _POLL_SECONDS).done:
                current = {get_progress: get_progress() for get_progress in list(control.running)}
                idle_runs = {run for run, progress in current.items() if progress.idle_seconds}
                for run in idle_runs - reported:
                    notify(str(current[run]))
                reported = idle_runs
    return future.result()


def remove_abandoned_scratch(host: Host) -> None:
    """Remove dead processes' scratch directories, except those that a proposer must release."""
    for scratch in Scratch.iter_abandoned(host.scratch):
        if (scratch.directory / CLAIM_FILE).exists():
            scratch.lock.close()
        else:
            scratch.remove()


@contextmanager
def _start_reaper(host: Host, scratch: Scratch) -> Iterator[None]:
    """Start a shell that runs this module only if SIGKILL leaves `scratch` behind."""
    script = 'read -r _; test ! -e "$1" || exec "$0" -E -Xutf8 -P -m "$3" "$1" "$2"'
    with subprocess.Popen(
        ["/bin/sh", "-c", script, sys.executable, scratch.directory, host.root, __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # It must survive a SIGKILL of this process group.
    ) as reaper:
        try:
            yield
        finally:
            reaper.kill()


if __name__ == "__main__":
    with suppress(FileNotFoundError), lock_file(Path(sys.argv[1], "lock")):
        pass  # Each sandbox holds the lock until its last process exits.
    remove_abandoned_scratch(Host(Path(sys.argv[2])))
    remove_abandoned_directories()
