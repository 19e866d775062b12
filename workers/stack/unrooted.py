"""`unrooted.py PROGRAM…`: become `nobody` in a user namespace, and still own root's files."""

import ctypes
import os
import sys
from pathlib import Path

_CLONE_NEWUSER = 0x10000000
_NO_NAMESPACE = (
    "Postgres refuses to run as root, and this machine does not allow the user namespace in which "
    "it would not be root. The sandbox (bubblewrap) needs user namespaces too. Allow them, as with "
    "`sysctl user.max_user_namespaces=15000`, or run Purrallel as an ordinary user."
)

if __name__ == "__main__":
    group = os.getegid()
    try:
        if ctypes.CDLL(None).unshare(_CLONE_NEWUSER) != 0:
            raise PermissionError
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text("65534 0 1")
        Path("/proc/self/gid_map").write_text(f"65534 {group} 1")
    except OSError:
        sys.exit(_NO_NAMESPACE)
    os.execv(sys.argv[1], sys.argv[1:])
