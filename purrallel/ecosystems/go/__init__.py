"""Go: its modules, `go test` and its linters."""

from purrallel.ecosystems.ecosystem import Ecosystem, ToolchainRules
from purrallel.ecosystems.go.local_modules import find_path_dependencies
from purrallel.ecosystems.go.modules import Go

ECOSYSTEM = Ecosystem(
    check_rules=f"{__name__}.checks:RULES",
    managers=(Go(),),
    toolchain=ToolchainRules(generated=("go.sum",), path_dependencies=find_path_dependencies),
)
