"""C and C++ with CMake, and its test runner, CTest."""

import posixpath

from purrallel.ecosystems.cmake.cmake import CMake
from purrallel.ecosystems.ecosystem import Ecosystem, ToolchainRules

ECOSYSTEM = Ecosystem(
    check_rules=f"{__name__}.checks:RULES",
    managers=(CMake(),),
    toolchain=ToolchainRules(
        inherited=("CMAKE_PREFIX_PATH", "CMAKE_GENERATOR"),
        outputs=lambda tree: map(posixpath.dirname, tree.match_paths("CMakeCache.txt")),
    ),
)
