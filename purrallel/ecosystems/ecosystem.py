"""The declaration of an ecosystem. It has what submitting a goal and building a sandbox need, and
names its `CheckRules`, which are imported only where checks are run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from purrallel.ecosystems.detected_checks import DetectedCheck
from purrallel.ecosystems.files import Tree
from purrallel.ecosystems.package_manager import PackageManager
from purrallel.models.goals.resolved_spec import Shell


@dataclass(frozen=True)
class Launcher:
    """A program that runs the command or script after its own options, such as `uv run`.

    Each string is a regular expression for a whole word. An option that is not listed is read both
    with and without a value, so the lists only make the reading exact.
    """

    name: str
    operands: tuple[str, ...] = ()
    """The words that come before the command, such as a subcommand."""
    flags: str = ""
    """Options that take no value from the next word."""
    value_options: str = ""
    """Options whose value is the next word."""
    cwd: str = ""
    """Options whose value is the command's working directory."""
    command: str = ""
    """Options whose value is a shell command."""
    module: str = ""
    """Options whose value is a module to run."""
    no_script: str = ""
    """Options after which nothing is launched, such as one that takes code."""
    is_interpreter: bool = False
    """Whether it is given a script, and not a command."""
    is_wrapper: bool = False
    """Whether it does nothing else that matters to a check, as with `nice`."""


class VersionManager(NamedTuple):
    """What a sandbox needs for a directory of shims to select the user's versions."""

    path: Sequence[Path]
    mounts: Sequence[Path]
    variables: Mapping[str, str]


@dataclass(frozen=True)
class LocalProject:
    """The submitter's checkout and shell, at submission."""

    root: Path
    cwd: Path
    """Where the commands run."""
    tree: Tree
    """The tracked files, as they are on disk."""
    shell: Shell
    commands: Sequence[str]
    """The checks, `setup` and `build`."""


@dataclass(frozen=True)
class ToolchainRules:
    """The disk layout of the ecosystem's programs and dependencies. Without these rules, a sandbox
    still mounts the programs on the submitter's `PATH`, and the paths that a `Package` lists."""

    variables: Mapping[str, str] = field(default_factory=dict)
    """Set in every sandbox."""
    inherited: tuple[str, ...] = ()
    """The variables that a sandbox takes from the submitter's shell."""
    system_settings: tuple[str, ...] = ()
    """Globs for what the system's own copy of a tool needs in `/etc`. It must hold no secret."""
    markers: tuple[str, ...] = ()
    """Globs that mark a directory as an installation prefix, which is mounted with its `bin`."""
    environments: tuple[str, ...] = ()
    """The files that mark a dependency directory."""
    dependency_directories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of dependency directories, each with the build caches inside it."""
    temporary_files: tuple[str, ...] = ()
    """Globs for an installation's temporary files, in the checkout or under `~/`."""
    generated: tuple[str, ...] = ()
    """Globs for files that an installation writes from the manifests alone, such as lock files."""
    outputs: Callable[[Tree], Iterable[str]] = lambda _: ()
    """The build's output directories, inferred from paths alone. Changes exclude them."""
    version_manager: Callable[[Path, Shell, Path], VersionManager | None] = lambda *_: None
    """Takes a directory on `PATH`, the submitter's shell and its working directory."""
    interpreters: Callable[[Path], Iterable[Path]] = lambda _: ()
    """The programs that an installation is built on."""
    libraries: Callable[[Shell], Iterable[Path]] = lambda _: ()
    """The submitter's library directories that are outside any installation."""
    library_markers: tuple[str, ...] = ()
    """Globs that mark a directory as one of installed libraries, which is mounted whole."""
    path_dependencies: Callable[[LocalProject], Iterable[Path]] = lambda _: ()
    """The directories and archives from which the project loads other packages' source."""
    build_outputs: Callable[[Path], Iterable[str]] = lambda _: ()
    """Globs for the names of the ignored files and directories that a path dependency needs."""
    overrides: Callable[[LocalProject], Mapping[str, str]] = lambda _: {}
    """Text to replace the installed files that would be loaded instead of the project's source."""
    installed: Callable[[Path], Iterable[str]] = lambda _: ()
    """The names and versions of an installation's libraries."""
    has_source_copy: Callable[[Path, Path], bool] = lambda *_: False
    """Whether a dependency directory has a copy of a checkout's source."""
    build_stub_files: Callable[[Tree], Mapping[str, str]] = lambda _: {}
    """Text for the ignored files that a package's build would have written, by their paths."""


@dataclass(frozen=True, eq=False)
class Ecosystem:
    check_rules: str
    """Where its `CheckRules` are, as `module:NAME`."""
    managers: Sequence[PackageManager] = ()
    """They share a manifest. A package goes to the first that claims it."""
    detect_checks: Callable[[Tree], Iterable[DetectedCheck]] = lambda _: ()
    """Detects test commands in a directory's task files, independent of any package."""
    launchers: Sequence[Launcher] = ()
    toolchain: ToolchainRules = field(default_factory=ToolchainRules)
