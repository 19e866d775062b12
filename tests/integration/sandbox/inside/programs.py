"""Starting the programs of `harness/inside` as the sandbox does."""

import sys
from pathlib import Path

from purrallel.sandbox import inside


def build_command(name, *arguments):
    return [sys.executable, "-I", "-S", str(Path(inside.__file__).with_name(name)), *arguments]
