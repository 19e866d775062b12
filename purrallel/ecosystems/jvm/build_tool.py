"""What Maven and Gradle share: a wrapper script, a JDK, and an installation of their own."""

import os
import re
import shlex
import shutil
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from purrallel.ecosystems.files import Tree, read_text
from purrallel.ecosystems.package_manager import PackageContext, PackageManager
from purrallel.ecosystems.package_registries import extract_hosts
from purrallel.models.packages import Package

GRADLE_SCRIPTS = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")

_FETCH = "fetch.sh"
_JAVA_SETTINGS_COMMAND = (
    'java=${JAVA_HOME:+$JAVA_HOME/bin/}java; "$java" -XshowSettings -version 2>&1'
)


class BuildTool(PackageManager):
    markers = ("pom.xml", *GRADLE_SCRIPTS)
    workspace_key = "<modules>"
    host_variables = ("JAVA_HOME",)
    program: str
    tool_markers: tuple[str, ...]
    user_directory: str
    """The directory in the user's home with the tool's settings and downloads."""
    fetch_options = ""
    """The options that `setup` adds to the check's own commands."""

    def can_manage(self, context: PackageContext) -> bool:
        """Require a call to the tool: many repositories have an app or sample that no check
        builds."""
        if not any(name in context.tree.paths for name in self.tool_markers):
            return False
        return not context.commands or bool(context.find_calls(self.tools))

    def get_setup_command(self, package: Package, tree: Tree) -> str:
        return " && ".join(package.facts["commands"])

    def get_launcher(self, context: PackageContext) -> str:
        """Prefer the project's wrapper, unless only the tool on `PATH` has been downloaded."""
        wrapper = f"{self.program}w"
        is_ready = any((Path.home() / self.user_directory).glob("wrapper/dists/*"))
        uses_wrapper = wrapper in context.tree.paths and (
            is_ready or not shutil.which(self.program)
        )
        return f"./{wrapper}" if uses_wrapper else self.program

    def find_installations(self) -> list[Path]:
        """Return the installations of the tool: the one on `PATH`, and those of wrappers."""
        executable = shutil.which(self.program)
        wrapper_homes = (Path.home() / self.user_directory).glob("wrapper/dists/*/*/*/")
        on_path = [Path(executable).resolve().parent.parent] if executable else []
        return [*on_path, *(path.parent if path.name == "lib" else path for path in wrapper_homes)]

    def with_java(self, context: PackageContext, package: Package) -> Package:
        """Add the JDK, the tool's installation, and the commands for `setup`."""
        match = re.search(
            r"java\.home = (.*)", context.run_tool("sh", "-c", _JAVA_SETTINGS_COMMAND)
        )
        java = {"JAVA_HOME": match[1].removesuffix("/jre")} if match else {}
        # Not `conf`, in which Maven's settings may have a password.
        parts = ("bin", "boot", "lib", "conf/logging")
        tool_paths = (str(home / part) for home in self.find_installations()[:1] for part in parts)
        commands = (
            context.wrap_in_call_directory(
                call, f"sh ~/{_FETCH} {shlex.join(call.words)}{self.fetch_options}"
            )
            for call in context.find_calls(self.tools)
        )
        wrappers = map(context.tree.text, context.tree.match_paths("*-wrapper.properties"))
        addresses = (re.sub(r"(?m)^#.*|\\", "", text) for text in wrappers)
        changes = {
            "version": read_text(Path(java["JAVA_HOME"], "release")) if java else "",
            "variables": package.variables | java,
            "shown": (*package.shown, *java.values(), *filter(os.path.exists, tool_paths)),
            "home_files": package.home_files
            | {_FETCH: Path(__file__).with_name(_FETCH).read_text()},
            "hosts": (*package.hosts, *extract_hosts(*addresses)),
            "facts": {"commands": tuple(dict.fromkeys(commands))},
        }
        return package.model_copy(update=changes)

    def read_jar_member(self, jars: str, member: str) -> Iterable[str]:
        """Yield the text of `member` from the tool's `jars`, which has its default registry URL."""
        for jar in (jar for home in self.find_installations() for jar in home.glob(f"lib/{jars}")):
            with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(jar) as archive:
                yield re.sub(r"[^!-~]", " ", archive.read(member).decode("latin-1"))
                return
