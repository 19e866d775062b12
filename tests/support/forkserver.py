"""Runs `purrallel` in a fork of a process that has imported it.

The suite runs about a thousand commands, and each would spend most of its time on imports.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.forkserver_imports"])


def run(program, arguments, cwd, variables, timeout):
    """Run `program`, and return its exit code, stdout and stderr."""
    with tempfile.TemporaryDirectory() as directory:
        outputs = [Path(directory, name) for name in ("out", "err")]
        command = [str(program), *map(os.fspath, arguments)]
        process = _CONTEXT.Process(target=_run_in_child, args=(command, cwd, variables, outputs))
        process.start()
        process.join(timeout)
        process.kill()
        assert process.exitcode is not None, f"{command} took over {timeout} s"
        return process.exitcode, *(path.read_text(errors="replace") for path in outputs)


def _run_in_child(command, cwd, variables, outputs):
    from purrallel.transport.cli.__main__ import start

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    for stream, path in zip((1, 2), outputs, strict=True):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), stream)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv, tempfile.tempdir = command, None
    start()
