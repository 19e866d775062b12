"""Python: pip, uv and Poetry, pytest and unittest, and the linters."""

from purrallel.ecosystems.ecosystem import Ecosystem, Launcher
from purrallel.ecosystems.python.pip import Pip
from purrallel.ecosystems.python.poetry import Poetry
from purrallel.ecosystems.python.toolchain import TOOLCHAIN
from purrallel.ecosystems.python.uv import Uv

_FLAGS = "-[qvm]|--(quiet|frozen|locked|offline|isolated|dev|no-dev|no-sync|all-(extras|groups))"
_VALUED = "-p|--(extra|group|only-group|with|from|python|package|project|env-file)"

ECOSYSTEM = Ecosystem(
    check_rules=f"{__name__}.checks:RULES",
    managers=(Uv(), Poetry(), Pip()),
    launchers=(
        Launcher(
            r"(python|pypy)[\d.]*",
            flags="-[bBdEIOPqsSuv]+|-[WX].+",
            value_options="-[WX]",
            module="-[bBdEIOPqsSuv]*m",
            no_script="-([bBdEIOPqsSuv]*c)?",
            is_interpreter=True,
        ),
        Launcher("uv|poetry|pdm|pipenv|pipx|hatch", ("run",), _FLAGS, _VALUED, "-C|--directory"),
        Launcher("uv", ("tool", "run"), _FLAGS, _VALUED, "--directory"),
        Launcher("uvx", (), _FLAGS, _VALUED, "--directory"),
        Launcher("coverage", ("run",), "-[amp]|--branch", "--(source|include|omit|rcfile)"),
    ),
    toolchain=TOOLCHAIN,
)
