"""The base class of package managers, which detect a package's check and install what it needs."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path

from purrallel.ecosystems.detected_checks import DetectedCheck
from purrallel.ecosystems.files import Tree
from purrallel.ecosystems.package_registries import extract_paths
from purrallel.ecosystems.tools import Call
from purrallel.models.packages import Package, PackageCache

NOT_A_PACKAGE = re.compile(
    r"(^|/)(_*tests?_*|testdata|_*fixtures_*|examples?|docs?|vendor|node_modules)/"
)
"""Directories whose manifests belong to samples or dependencies, and not to the project."""


@dataclass(frozen=True)
class PackageContext:
    """A package's directory in the submitter's checkout, at submission."""

    root: Path
    directory: str
    tree: Tree
    """Its tracked files as they are on disk, since that is what dependencies were installed for."""
    commands: str
    """The goal's commands, with the Makefile beside them. Empty while checks are detected."""
    dependencies: Collection[str]
    """The checkout's dependency directories, relative to `root`."""
    calls: Callable[[], list[Call]]
    """Returns the calls of the goal's commands, including through make and scripts. It is slow."""

    @property
    def path(self) -> Path:
        return self.root / self.directory

    def uses(self, tool: str) -> bool:
        return bool(re.search(rf"(?<![\w.-]){tool}(?![\w.-])", self.commands))

    def find_calls(self, tools: Collection[str]) -> list[Call]:
        return [call for call in self.calls() if call.tool in tools and not call.is_guess]

    def wrap_in_call_directory(self, call: Call, command: str) -> str:
        """Wrap `command` so that, started in the package's directory, it runs in that of `call`."""
        relative_path = os.path.relpath(self.root / call.directory, self.path)
        return (
            command if relative_path == "." else f"(cd {shlex.quote(relative_path)} && {command})"
        )

    def run_tool(self, *command: str | Path, **variables: str) -> str:
        """Run one of the submitter's tools, and return its stdout, or "" if it fails."""
        try:
            process = subprocess.run(
                command,
                cwd=self.path if self.path.is_dir() else self.root,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=60,
            )
        except OSError, subprocess.TimeoutExpired:
            return ""
        return "" if process.returncode else process.stdout.decode(errors="replace").strip()


class PackageManager:
    name: str
    tools: frozenset[str]
    """A command that runs one of these programs needs this manager's packages."""
    runtime = ""
    """One of `tools` that also runs plain scripts, and so is no sign that there is a package."""
    markers: tuple[str, ...]
    """The names of files that make a directory a package."""
    locks: tuple[str, ...] = ()
    """The names of files that make a package the top of a workspace."""
    workspace_key: str | None = None
    """Text in the first of `markers` that makes a package the top of a workspace."""
    manifests: tuple[str, ...]
    """Globs for all the files that an installation reads."""
    requires_manifest = True
    """If false, checks are also detected in a directory with none of the `markers`."""
    probe: str | None = None
    """For tools that resolve the manifest implicitly: a command that fails if anything is missing.
    """
    install_variables: Mapping[str, str] = {}
    host_variables: tuple[str, ...] = ()
    """Prefixes of the package's variables that would be wrong in a container image."""

    def can_manage(self, context: PackageContext) -> bool:
        """Whether this manager handles the package. A package that no manager handles is
        ignored."""
        return True

    def is_set_up_by(self, tools: Set[str]) -> bool:
        """Whether a user's `setup` that runs `tools` replaces this manager's setup command."""
        return not self.tools.isdisjoint(tools)

    def get_install_inputs(self, tree: Tree) -> object:
        """Return the part of the manifests that decides what is installed; falsy if nothing is."""
        raise NotImplementedError

    def inspect(self, context: PackageContext) -> Package:
        """Ask the submitter's tools how they are set up for a package."""
        raise NotImplementedError

    def adapt_for_image(self, package: Package) -> Package:
        """Keep only a package's registry settings, since a container image has its own tools."""
        variables = {
            name: value
            for name, value in package.variables.items()
            if not extract_paths([value]) and not name.startswith(self.host_variables)
        }
        return package.portable.model_copy(update={"installed": None, "variables": variables})

    def get_setup_command(self, package: Package, tree: Tree) -> str:
        """Return the command that installs what `tree` needs."""
        raise NotImplementedError

    def get_seed_globs(self, cache: PackageCache, tree: Tree) -> Iterable[str]:
        """Return globs for the parts of the submitter's `cache` that seed an installation.

        Copying them avoids downloads, which may need credentials.
        """
        return ["*"]

    def clean_cache(self, cache: Path) -> None:
        """Delete the artifacts in the build `cache` that could be used without being rebuilt."""

    def detect_test_command(self, context: PackageContext) -> str | None:
        """Return the command that runs the package's tests, if it has any."""
        return None

    def detect_checks(self, context: PackageContext) -> Iterable[DetectedCheck]:
        """Return the commands that may run the package's tests, where there can be several."""
        check = self.detect_test_command(context)
        return [DetectedCheck(check, f"the {self.name} package")] if check else []

    def detect_build_command(self, context: PackageContext) -> str | None:
        """Return a command without which the tests cannot run on a fresh checkout."""
        return None


def resolve_shim(tool: str, real: str) -> dict[str, str]:
    """Return `Package.ahead` for a version manager's shim, which needs the user's real home."""
    shim, program = shutil.which(tool), Path(real)
    if shim is None or not program.is_absolute() or program.resolve() == Path(shim).resolve():
        return {}
    is_system_program = program.parent.parent in (Path("/"), Path("/usr"))
    return {} if is_system_program else {str(Path(shim).parent): str(program.parent)}
