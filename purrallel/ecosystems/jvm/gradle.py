"""Gradle, with the submitter's module cache. Its other caches are not mounted, since they contain
build outputs from the submitter's checkout."""

import os
import re
import shutil
from pathlib import Path

from purrallel.ecosystems.files import Tree, hash_json
from purrallel.ecosystems.jvm.build_tool import GRADLE_SCRIPTS, BuildTool
from purrallel.ecosystems.package_manager import PackageContext
from purrallel.ecosystems.package_registries import extract_hosts
from purrallel.models.packages import Package, PackageCache

DEPENDENCY = re.compile(
    r"""(api|implementation|compile|runtime|test|annotationProcessor|kapt|ksp)\w*
    [ (]+((platform|project|kotlin)[ (]+)?(["'][\w.:@+${}-]+["']|libs\.[\w.]+)\)*""",
    re.VERBOSE,
)
"""A statement that declares one dependency, and does nothing else."""

_DOWNLOAD_SETTING = re.compile(r"""(?im)^.*(["'][\w.-]+:[\w.-]+|\w version\W|\bid\W|url\b).*""")
_ADDRESS = re.compile(r"""(?:\burl|\bmaven)\W+(?:uri\W+)?(https?://[^\s"']+)""")
_MOUNTED_CACHES = ("caches/modules-2", "wrapper", "jdks")
_INIT = """\
// Outside `setup` there is no network, and Gradle must not look for newer versions.
if (!System.getenv("PURRALLEL_FETCHES")) startParameter.offline = true

if (System.getenv("PURRALLEL_REPORTS") || System.getenv("PURRALLEL_FETCHES")) {
    startParameter.continueOnFailure = true
    taskGraph.whenReady { graph ->
        graph.allTasks.findAll { it instanceof Test }.each {
            if (it.hasProperty("failFast")) it.failFast = false
        }
    }
}
"""


class Gradle(BuildTool):
    name, program, user_directory = "gradle", "gradle", ".gradle"
    tools = frozenset({"gradle", "gradlew"})
    tool_markers = GRADLE_SCRIPTS
    locks = GRADLE_SCRIPTS[2:]
    manifests = (*GRADLE_SCRIPTS, "*.versions.toml", "gradle*.properties", "gradle.lockfile")

    def can_manage(self, context: PackageContext) -> bool:
        """Of a project that has both, detection takes Maven unless the user builds with Gradle."""
        has_maven = "pom.xml" in context.tree.paths and shutil.which("mvn")
        prefers_maven = (
            not context.commands and has_maven and not (context.path / ".gradle").is_dir()
        )
        return not prefers_maven and super().can_manage(context)

    def get_install_inputs(self, tree: Tree) -> object:
        scripts = tree.match_paths(*GRADLE_SCRIPTS)
        lines = [e[0] for path in scripts for e in _DOWNLOAD_SETTING.finditer(tree.text(path))]
        lists = (path for path in tree.match_paths(*self.manifests) if path not in scripts)
        return [lines, [re.sub(r"(?m)^version\W.*", "", tree.text(path)) for path in lists]]

    def inspect(self, context: PackageContext) -> Package:
        home = Path(os.environ.get("GRADLE_USER_HOME") or Path.home() / ".gradle")
        scripts = "\n".join(map(context.tree.text, context.tree.match_paths(*GRADLE_SCRIPTS)))
        default_urls = self.read_jar_member(
            "gradle-core-api*.jar", "org/gradle/api/artifacts/ArtifactRepositoryContainer.class"
        )
        # Gradle leaves `.gradle` in a project that it has built, and so has fetched for.
        is_ready = (context.path / ".gradle").is_dir() and (home / _MOUNTED_CACHES[0]).is_dir()
        package = Package(
            ecosystem=self.name,
            folder=context.directory,
            installed=hash_json(self.get_install_inputs(context.tree)) if is_ready else None,
            home_files={
                ".gradle/init.d/purrallel.gradle": _INIT,
                ".gradle/gradle.properties": "org.gradle.daemon=false\n",
            },
            depots=tuple(
                PackageCache(path=f"~/.gradle/{name}", source=str(home / name), lent=True)
                for name in _MOUNTED_CACHES
            ),
            hosts=extract_hosts(*_ADDRESS.findall(scripts), *default_urls),
        )
        return self.with_java(context, package)

    def detect_test_command(self, context: PackageContext) -> str | None:
        has_tests = any(re.search(r"src/\w*[tT]est/", path) for path in context.tree.paths)
        return f"{self.get_launcher(context)} test" if has_tests else None
