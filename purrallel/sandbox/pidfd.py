"""Process file descriptors, which refer to one process even after its pid is reused.

Python builds that target an old glibc, such as conda-forge's, have neither `os.pidfd_open` nor
`signal.pidfd_send_signal`, so this module makes the system calls itself.
"""

import ctypes
import os

# These numbers are the same on x86-64, Arm, POWER, RISC-V and s390x.
_SYS_PIDFD_SEND_SIGNAL = 424
_SYS_PIDFD_OPEN = 434

_libc = ctypes.CDLL(None, use_errno=True)


def open_pidfd(pid: int) -> int:
    """Return a descriptor that becomes readable when the process exits."""
    return _call_kernel(_SYS_PIDFD_OPEN, pid, 0)


def send_signal(pidfd: int, signal_number: int) -> None:
    """Signal the process of `pidfd`, or raise `ProcessLookupError` if it has been reaped."""
    _call_kernel(_SYS_PIDFD_SEND_SIGNAL, pidfd, signal_number, 0, 0)


def _call_kernel(*arguments: int) -> int:
    result: int = _libc.syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        error_number = ctypes.get_errno()
        raise OSError(error_number, os.strerror(error_number))
    return result
