"""The embedded Temporal: its development server, tuned for short workflows on one machine.

The server has no authentication, and listens only on TCP. So it runs in a network namespace of its
own, and `temporal_relay` exposes it as Unix sockets that only the home's owner can open.
"""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from purrallel.host import binaries
from purrallel.host.home import TEMPORAL_GRPC_SOCKET, TEMPORAL_UI_PATH, TEMPORAL_UI_SOCKET, Home
from purrallel.host.settings import Settings
from purrallel.models.errors import Unavailable
from purrallel.sandbox import bubblewrap as program
from purrallel.sandbox.host import Host
from purrallel.sandbox.spec import SandboxUnavailableError
from purrallel.workers.stack import temporal_relay
from purrallel.workers.stack.ports import allocate_port

_TUNING = {
    "history.transferProcessorMaxPollRPS": "1000",
    # A frozen worker's open polls swallow tasks until they expire.
    "matching.longPollExpirationInterval": '"5s"',
    "matching.numTaskqueueReadPartitions": "1",
    "matching.numTaskqueueWritePartitions": "1",
    # Purrallel uses none of these, and their polls would be most of what an idle stack does.
    "worker.historyScannerEnabled": "false",
    "worker.taskQueueScannerEnabled": "false",
    "system.enableParentClosePolicyWorker": "false",
    # By default 128,000 workflows stay in memory, each for an hour after its last use.
    "history.hostLevelCacheMaxSize": "256",
    "history.enableHostLevelEventsCache": "true",
    "history.eventsHostLevelCacheMaxSizeBytes": "2000000",
    # Purrallel uses none of these operations, and one mistake in the UI could affect every goal.
    "frontend.enableBatcher": "false",
    "frontend.httpAllowedHosts": '["nobody.invalid"]',
    "worker.protectedNamespaces": '["default"]',
}
VARIABLES = {"TEMPORAL_VERSION_CHECK_DISABLED": "1", "GOMEMLIMIT": "256MiB"}
"""Near that limit, Go collects garbage sooner and gives memory back."""
_DATABASE = "temporal/temporal.db"
_NAMESPACE_PORTS = (7233, 8233)


def build_command(settings: Settings, port: int, ui_port: int) -> list[str | Path]:
    """Return the server's command line. Run it in a directory that has `temporal/`."""
    tuning = (("--dynamic-config-value", f"{key}={value}") for key, value in _TUNING.items())
    return [
        *(binaries.get_program_path(settings, "temporal"), "server", "start-dev"),
        *("--ip", "127.0.0.1", "--port", str(port), "--ui-port", str(ui_port)),
        *("--db-filename", _DATABASE, "--sqlite-pragma", "journal_mode=WAL"),
        *(word for pair in tuning for word in pair),
        *("--log-format", "json", "--disable-config-file", "--disable-config-env"),
    ]


def build_relay_command(home: Home, settings: Settings, pid_fd: int) -> list[str | Path]:
    """Return the command that runs the server behind its relay, with `home` as the working
    directory. The relay writes the server's pid to `pid_fd`."""
    is_isolated = settings.isolate_temporal
    grpc_port, ui_port = _NAMESPACE_PORTS if is_isolated else (allocate_port(), allocate_port())
    return [
        *(_build_namespace_command(home) if is_isolated else ()),
        *(sys.executable, "-I", "-S", temporal_relay.__file__, str(pid_fd)),
        *(TEMPORAL_GRPC_SOCKET, str(grpc_port), TEMPORAL_UI_SOCKET, str(ui_port)),
        *build_command(settings, grpc_port, ui_port),
        *("--ui-public-path", TEMPORAL_UI_PATH),
    ]


def _build_namespace_command(home: Home) -> list[str | Path]:
    try:
        bubblewrap = program.find(Host(home.root).scratch).path
    except SandboxUnavailableError as error:
        raise Unavailable(
            f"{error}\nTemporal needs bubblewrap too, for a private network namespace. If all your "
            "goals run in containers and you trust every user of this machine, set "
            "PURRALLEL_ISOLATE_TEMPORAL=false to run it on loopback."
        ) from None
    return [bubblewrap, "--unshare-user", "--unshare-net", "--dev-bind", "/", "/"]


def is_corrupt(home: Home) -> bool:
    """Check the database while the server is down. It starts on some damage, and fails later."""
    if not (path := home.root / _DATABASE).exists():
        return False
    try:
        with closing(sqlite3.connect(path)) as db:
            return bool(db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",))
    except sqlite3.OperationalError:  # The disk is full, say, which tells nothing of the file.
        return False
    except sqlite3.DatabaseError:
        return True


def archive_database(home: Home) -> Path:
    """Rename the database, replacing the last archive, so that the server creates a new one."""
    shutil.rmtree(aside := home.root / "temporal.damaged", ignore_errors=True)
    (home.root / _DATABASE).parent.rename(aside)
    home.create()
    return aside
