"""The list of ecosystems."""

from purrallel.ecosystems import cmake, generic, go, jvm, node, python, rust, tox
from purrallel.ecosystems.ecosystem import Ecosystem

ECOSYSTEMS: list[Ecosystem] = [
    module.ECOSYSTEM for module in (python, node, go, rust, cmake, jvm, generic, tox)
]
