"""Runs inside tox or nox, and gives each command that they start the variables that load the hooks.

tox passes few variables on, and a project's settings may replace those that it does.
"""

import os
import subprocess
from typing import Any

HOOK_VARIABLES = {
    name: value for name, value in os.environ.items() if name.startswith("PURRALLEL_")
}
SEPARATORS = {"PYTHONPATH": os.pathsep, "PYTEST_ADDOPTS": " ", "NODE_OPTIONS": " "}
original_init = subprocess.Popen.__init__


def start_with_hooks(process: Any, *arguments: Any, **options: Any) -> None:
    if options.get("env") is not None:
        variables = options["env"] = dict(options["env"], **HOOK_VARIABLES)
        for name, separator in SEPARATORS.items():
            required, current = HOOK_VARIABLES.get("PURRALLEL_" + name, ""), variables.get(name, "")
            if required not in current:
                variables[name] = separator.join(filter(None, [required, current]))
    original_init(process, *arguments, **options)


subprocess.Popen.__init__ = start_with_hooks  # type: ignore[method-assign,assignment]
