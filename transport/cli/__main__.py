"""The entry point. Starting and ending Python take most of a command's time, so it trims both."""

import atexit
import gc
import os
import site
import sys

_WINDOWS_MESSAGE = (
    "Purrallel needs Linux. On Windows, run it inside WSL 2, as docs/macos-and-windows.md in "
    "Purrallel's repository describes."
)


def start() -> None:
    if sys.platform == "win32":  # Before the imports, which would fail there.
        print(_WINDOWS_MESSAGE, file=sys.stderr)
        sys.exit(4)
    if sys.getfilesystemencoding() == "ascii":  # No other file name could be decoded.
        os.execv(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]])
    _remove_pythonpath_entries()
    gc.disable()  # Imports make many objects and no garbage. `main` turns it on again.
    # Otherwise pydantic reads the metadata of every installed package, to look for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    exit_codes: list[int] = []
    atexit.register(
        _exit_fast, exit_codes
    )  # Registered first, so it runs after every other handler.

    from purrallel.transport.cli.main import main

    try:
        main()
    except SystemExit as system_exit:
        exit_codes += [system_exit.code] if isinstance(system_exit.code, int) else []
        raise


def _remove_pythonpath_entries() -> None:
    """Keep a project's modules from being imported here. Sandboxes still get the variable."""
    if not (pythonpath := os.environ.get("PYTHONPATH")):
        return
    # `site` removes duplicates, so one of Python's own directories may have no other entry.
    stdlib = os.path.dirname(os.__file__)  # noqa: PTH120 (a project could shadow pathlib)
    kept = {stdlib, f"{stdlib}/lib-dynload", site.getusersitepackages(), *site.getsitepackages()}
    removed = set(map(os.path.abspath, pythonpath.split(os.pathsep))) - kept
    sys.path[:] = [entry for entry in sys.path if entry not in removed]


def _exit_fast(exit_codes: list[int]) -> None:
    """Exit without freeing each module. If the output cannot be written, Python says so."""
    for code in exit_codes:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except OSError, ValueError:
            return
        os._exit(code)


if __name__ == "__main__":
    start()
