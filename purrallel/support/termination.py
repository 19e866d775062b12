"""Releasing child processes and temporary directories when a signal terminates this process."""

import contextlib
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from purrallel.support.files import try_lock

_PREFIX, _LOCK_NAME = "purrallel-", "owner.lock"
_callbacks: list[Callable[[], object]] = []


def install_termination_handlers() -> None:
    """Run the registered callbacks on SIGTERM and SIGHUP, unless ignored as under `nohup`."""
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) is signal.SIG_DFL:
            signal.signal(signal_number, _terminate_process)
    # Sandboxes would inherit SIG_IGN from `nohup` or `&`. A handler is reset by exec.
    for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(signal_number) is signal.SIG_IGN:
            signal.signal(signal_number, lambda *_: None)


def _terminate_process(signal_number: int, _frame: object) -> None:
    # An exception would unwind only the main thread, and the MCP server validates in other threads.
    try:
        for callback in _callbacks[::-1]:
            callback()
    finally:
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)


@contextlib.contextmanager
def register_cleanup(callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` when the block exits or the process is terminated. It must be idempotent."""
    _callbacks.append(callback)
    try:
        yield
    finally:
        callback()
        _callbacks.remove(callback)


@contextlib.contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a private directory. If SIGKILL prevents its removal, the next call removes it."""
    remove_abandoned_directories()
    root = Path(tempfile.mkdtemp(prefix=_PREFIX))
    # The lock file gets its name only once it is locked, or another process could remove `root`.
    lock = try_lock(pending_path := root / f"{_LOCK_NAME}.pending")
    assert lock is not None
    with lock, register_cleanup(partial(_remove_directory, root)):
        pending_path.rename(root / _LOCK_NAME)
        (directory := root / "files").mkdir()
        yield directory


def remove_abandoned_directories() -> None:
    """Remove this user's directories from `create_temporary_directory` whose process has exited."""
    for root in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            is_owned = not root.is_symlink() and root.stat().st_uid == os.getuid()
            if is_owned and (root / _LOCK_NAME).exists() and (lock := try_lock(root / _LOCK_NAME)):
                with lock:
                    _remove_directory(root)


def _remove_directory(root: Path) -> None:
    """Remove the lock file last, so that an interrupted removal is resumed by the next process."""
    for directory in (root / "files", root):
        shutil.rmtree(directory, ignore_errors=True)
