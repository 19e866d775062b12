"""Rust: Cargo, `cargo test` and its linters."""

from purrallel.ecosystems.ecosystem import Ecosystem, ToolchainRules
from purrallel.ecosystems.rust.cargo import Cargo
from purrallel.ecosystems.rust.local_crates import find_path_dependencies

ECOSYSTEM = Ecosystem(
    check_rules=f"{__name__}.checks:RULES",
    managers=(Cargo(),),
    toolchain=ToolchainRules(path_dependencies=find_path_dependencies),
)
