"""Java and Kotlin, with Maven or Gradle."""

import posixpath
from collections.abc import Iterator

from purrallel.ecosystems.ecosystem import Ecosystem, ToolchainRules
from purrallel.ecosystems.files import Tree
from purrallel.ecosystems.jvm.build_tool import GRADLE_SCRIPTS
from purrallel.ecosystems.jvm.gradle import Gradle
from purrallel.ecosystems.jvm.maven import Maven


def _list_output_directories(tree: Tree) -> Iterator[str]:
    for path in tree.match_paths("pom.xml", *GRADLE_SCRIPTS):
        names = ("target",) if path.endswith(".xml") else ("build", ".gradle", ".kotlin")
        yield from (posixpath.join(posixpath.dirname(path), name) for name in names)


ECOSYSTEM = Ecosystem(
    check_rules=f"{__name__}.checks:RULES",
    managers=(Gradle(), Maven()),
    toolchain=ToolchainRules(
        system_settings=(
            *("java", "java-*-openjdk", "groovy"),
            *("maven/m2.conf", "maven/logging", "maven/settings-debian.xml"),
        ),
        outputs=_list_output_directories,
    ),
)
