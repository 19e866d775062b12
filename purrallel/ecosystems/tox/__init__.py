"""tox and nox, which run a Python project's tests in environments of their own."""

from purrallel.ecosystems.ecosystem import Ecosystem, ToolchainRules
from purrallel.ecosystems.tox.commands import detect_checks
from purrallel.ecosystems.tox.environments import Nox, Tox

ECOSYSTEM = Ecosystem(
    check_rules=f"{__name__}.checks:RULES",
    managers=(Tox(), Nox()),
    detect_checks=detect_checks,
    toolchain=ToolchainRules(outputs=lambda _tree: (".tox", ".nox")),
)
