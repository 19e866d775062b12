"""The check rules for tox and nox. The runners that they start report as they do elsewhere."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from purrallel.ecosystems.check_rules import CheckRules, Runner
from purrallel.ecosystems.files import Files
from purrallel.ecosystems.report_hooks import ReportHooks
from purrallel.ecosystems.tools import Call, Settings
from purrallel.ecosystems.tox.commands import list_nox_commands, list_tox_commands
from purrallel.models.results.evidence import Run

_COMMANDS = {"tox": list_tox_commands, "nox": list_nox_commands}
_NO_ENVIRONMENT = re.compile(
    r"No matching distribution found|could not find python interpreter|Sessions not found"
    r"|provided environments not found|Python interpreter \S+ not found|is not allowed, use allow"
)
# pipx starts its programs with `python -E`, which would hide the hooks.
_WITHOUT_E = r"""python=$(sed -n '1s/^#!\(.*python[0-9.]*\) -E$/\1/p' "$real")
[ -z "$python" ] || exec "$python" "$real" "$@"
"""


def _prepare(hooks: ReportHooks) -> None:
    for tool in _COMMANDS:
        hooks.install(Path(__file__).with_name("inside") / "pass_on.py", f"before/{tool}.py")
        if tool in hooks.recipe.tools:
            hooks.install_shim(tool, f"restore PYTHONPATH :\n{_WITHOUT_E}")


def _list_scripts(call: Call, base: Files) -> Iterator[tuple[str, str]]:
    if read := _COMMANDS.get(call.tool):
        # The last stands for whatever could not be read, so that no check seems only to lint.
        for command in (
            *read(base.tree.get_subtree("" if call.directory == "." else call.directory)),
            "$_",
        ):
            yield command, call.directory


def _is_startup_failure(calls: Sequence[Call], run: Run) -> bool:
    return any(e.tool in _COMMANDS for e in calls) and bool(_NO_ENVIRONMENT.search(run.output))


RULES = CheckRules(
    runners=(Runner(prepare=_prepare),),
    drivers={
        # All of `tox.ini`, since its commands may be taken from any section.
        "tox": Settings(("tox.ini", "tox.toml", "toxfile.py"), ("tox", "testenv")),
        "nox": Settings(("noxfile.py",), ("nox",)),
    },
    scripts=_list_scripts,
    is_startup_failure=_is_startup_failure,
)
