"""`python -m purrallel.workers PROCESS`: the entry point of every child process."""

import argparse
import gc
import pkgutil
import signal
import sys

from purrallel.client.stack import runtimes
from purrallel.host.processes import terminate_with_parent
from purrallel.models.errors import BadInput, PurrallelError, Refused
from purrallel.support import logs
from purrallel.support.text import escape_unprintable

# Each is imported on demand, so that no process loads the libraries of another.
_PROCESSES = {
    "supervisor": "purrallel.workers.stack.supervisor:main",
    "board": "purrallel.workers.board.service:embedded",
    "replica": "purrallel.workers.board.service:replica",
    "embedded-link": "purrallel.workers.link:embedded",
    "link": "purrallel.workers.link:main",
    "worker": "purrallel.workers.roles.worker:main",
    "backup": "purrallel.workers.board.backups.saving:main",
    "restore": "purrallel.workers.board.backups.restoring:main",
    "provision": "purrallel.workers.stack.provision:main",
    "console": "purrallel.workers.oneshot.console:main",
    "shell": "purrallel.workers.oneshot.shell:main",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m purrallel.workers")
    parser.add_argument("process", choices=_PROCESSES)
    parser.add_argument("arguments", nargs="*", help="passed on to the process")
    name = parser.parse_args().process

    # `nohup` and `&` make a command ignore these signals, and every sandbox would inherit that.
    for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(signal_number, signal.SIG_DFL)
    terminate_with_parent()
    logs.configure(name)
    try:
        gc.disable()  # Imports make many lasting objects, which `gc.freeze` then hides from the GC.
        run = pkgutil.resolve_name(_PROCESSES[name])
        gc.freeze()
        gc.enable()
        with runtimes.lock_current_runtime():
            run()
    except (PurrallelError, OSError) as error:
        print(escape_unprintable(str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, BadInput | Refused) else 4)


if __name__ == "__main__":
    main()
