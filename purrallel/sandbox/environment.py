"""One resolved spec, set up on this machine: its repository, its workspaces and their sandboxes."""

import base64
import copy
import os
import sys
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from purrallel.ecosystems.files import hash_json
from purrallel.ecosystems.registry import list_toolchains
from purrallel.git.packs.pack_cache import PackCache
from purrallel.host.network import NetworkConfig
from purrallel.models.goals.resolved_spec import Program, ResolvedSpec, ValidationConfig
from purrallel.models.ids import Commit, Digest, derive_project_id
from purrallel.models.keys import Extras
from purrallel.models.result_cache import CachedRun, Claim, ClaimResponse
from purrallel.models.states import Role
from purrallel.sandbox import bubblewrap
from purrallel.sandbox.host import Host
from purrallel.sandbox.oci import container, engines
from purrallel.sandbox.oci.engines import Image
from purrallel.sandbox.run import run
from purrallel.sandbox.spec import Access, ExitStatus, Mount, RunControl, SandboxSpec
from purrallel.sandbox.toolchain.aliases import link_alias
from purrallel.sandbox.toolchain.discovery import Toolchain, get_toolchain
from purrallel.sandbox.toolchain.host_mounts import build_host_mounts, write_overrides
from purrallel.sandbox.toolchain.programs import SYSTEM_DIRECTORIES
from purrallel.sandbox.toolchain.source_snapshots import create_snapshot
from purrallel.sandbox.workspace.repository import Repository, Store
from purrallel.sandbox.workspace.workspace import Workspace
from purrallel.support.files import open_atomic
from purrallel.support.redaction import Redactor, redact
from purrallel.support.text import strip_control_sequences

_DEFAULT_VARIABLES = {"USER": "agent", "LOGNAME": "agent", "SHELL": "/bin/sh", "LANG": "C.UTF-8"}
_DEFAULT_VARIABLES |= {
    k: v for toolchain in list_toolchains() for k, v in toolchain.variables.items()
}


@dataclass(frozen=True)
class RunStore:
    """The cache of check results, by run key."""

    claim: Callable[[Digest, Claim], ClaimResponse]
    put: Callable[[Digest, CachedRun], None]


@dataclass
class SandboxEnvironment:
    terms: ValidationConfig
    role: Role
    host: Host
    directory: Path
    store: Store
    control: RunControl
    extras: Extras = field(default_factory=Extras)
    goal: str = ""
    result_cache: RunStore | None = None
    """None if no result is to be cached or reused."""
    network: NetworkConfig = field(default_factory=NetworkConfig.from_environment)
    visible_checks: tuple[str, ...] = ()
    """The checks that agents see. A copy made for the hidden checks still has them here."""
    installed: dict[object, Any] = field(default_factory=dict)
    """What `toolchain.installations` has found so far."""
    setup_lock: AbstractContextManager[bool] = field(default_factory=threading.RLock)
    """Held while creating what concurrent runs share, such as their dependencies."""
    is_setup: bool = False

    def __post_init__(self) -> None:
        if not self.is_hidden:
            self.visible_checks = self.terms.checks

    @cached_property
    def repository(self) -> Repository:
        packs = PackCache.from_checkout(self.host.root, self.terms.checkout)
        return Repository(self.directory / "git", self.terms.base, self.store, packs)

    @cached_property
    def toolchain(self) -> Toolchain | Image:
        if image := self.terms.image:
            return Image.get(engines.find(), image, self.control)
        return self.discover_toolchain()

    def discover_toolchain(self) -> Toolchain:
        """Return the host's toolchain, without the programs that Purrallel's own steps add."""
        return get_toolchain(self.goal or str(self.directory), self.terms, [self.host.root])

    @cached_property
    def python(self) -> str:
        """The interpreter that runs `harness/inside` in the sandbox, whatever the project uses."""
        if isinstance(self.toolchain, Image):
            return "python3"
        self.toolchain.add_program(interpreter := Path(sys.executable).resolve())
        return str(interpreter)

    @property
    def checkout(self) -> Path:
        return Path(self.terms.checkout)

    @property
    def foreign_paths(self) -> list[str]:
        """The paths in the checkout that are never the agent's work."""
        paths = (Path(program.path) for program in self.terms.programs)
        inside = (path for path in paths if path.is_relative_to(self.checkout))
        copied = (str(path.relative_to(self.checkout)) for path in inside)
        return [*self.terms.shell.dependencies, *self.terms.copies, *copied]

    @property
    def is_hidden(self) -> bool:
        """Whether this runs hidden checks, whose files must never reach an agent's sandbox."""
        return bool(self.terms.hidden_checks)

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that every sandbox of the goal gets."""
        shell = self.terms.shell
        pairs = {pair for package in shell.packages for pair in package.variables.items()}
        # Where packages disagree, as on which environment is theirs, their tools must find out.
        names = Counter(name for name, _ in pairs)
        agreed = {name: value for name, value in sorted(pairs) if names[name] == 1}
        packages = {
            k: str(self.to_sandbox_path(v)) if v.startswith("~/") else v for k, v in agreed.items()
        }
        given = {**shell.given, **self.extras.variables, "HOME": str(self.home)}
        return {**_DEFAULT_VARIABLES, **self.toolchain.variables, **packages, **given}

    @property
    def home_files(self) -> dict[str, str]:
        return {
            k: v for package in self.terms.shell.packages for k, v in package.home_files.items()
        }

    @property
    def visible_paths(self) -> list[Path]:
        """The submitter's paths that are visible in a sandbox, outside the checkout."""
        if isinstance(toolchain := self.toolchain, Image):
            return []
        exposure, aliases = toolchain.exposure, map(Path, self.terms.shell.aliases)
        sources = [*toolchain.source_directories, *aliases]
        return [*exposure.list_roots(), *exposure.get_uncovered_links(), *sources]

    def copy(self, **changes: object) -> Self:
        """Return a changed copy. Unlike `dataclasses.replace`, it keeps the cached properties."""
        clone = copy.copy(self)
        vars(clone).update(changes)
        return clone

    def copy_for_thread(self, control: RunControl) -> Self:
        """Return a copy that shares the repository, and can run sandboxes beside this one's."""
        toolchain = self.toolchain if isinstance(self.toolchain, Image) else self.toolchain.copy()
        return self.copy(control=control, repository=self.repository, toolchain=toolchain)

    def copy_for_setup(self) -> Self:
        """Return a copy with only the scripts that `setup` names, as all roles share its result."""
        named = " ".join(self.terms.setup or ())
        visible = (
            program for program in self.terms.programs if program not in self.terms.hidden_programs
        )
        programs = tuple(e for e in visible if e.role is self.role and Path(e.path).name in named)
        spec = self.terms.model_copy(update={"programs": programs})
        # The caller holds `setup_lock`, and starts the sandbox from another thread.
        return self.copy(terms=spec, is_setup=True, setup_lock=threading.RLock())

    def to_sandbox_path(self, path: str) -> Path:
        return self.home / path[2:] if path.startswith("~/") else Path(path)

    def can_mount(self, directory: Path) -> bool:
        toolchain = self.toolchain
        if isinstance(toolchain, Image) or not os.access(directory, os.R_OK | os.X_OK):
            return False
        return not toolchain.exposure.contains_private(directory.resolve())

    def snapshot_path_dependencies(self) -> list[Mount]:
        """Return the mounts of the path dependencies, which are read once for each lease."""
        if not self.terms.shell.path_dependencies or isinstance(self.toolchain, Image):
            return []
        with self.setup_lock:
            if "snapshots" not in self.installed:
                cache_directory = self.host.install_caches / derive_project_id(self.terms.checkout)
                self.installed["snapshots"] = [
                    mount
                    for directory in filter(Path.is_dir, self.toolchain.source_directories)
                    for mount in create_snapshot(directory, cache_directory, self.repository.git)
                ]
            return list(self.installed["snapshots"])

    def list_host_mounts(self, toolchain: Toolchain | Image) -> tuple[list[Mount], dict[Path, str]]:
        """Return the mounts and symlinks of toolchains, dependencies and package caches."""
        if isinstance(toolchain, Image):
            return [], {}
        shell = self.terms.shell
        directories = [self.checkout / name for name in shell.dependencies]
        caches = (cache for package in shell.packages for cache in package.depots if cache.lent)
        cache_sources = {
            self.to_sandbox_path(cache.path): Path(cache.source) for cache in caches if cache.source
        }
        mounts = [
            *(Mount(path, path, Access.EPHEMERAL) for path in directories if path.is_dir()),
            *(Mount(v, k, Access.OVERLAY) for k, v in cache_sources.items() if self.can_mount(v)),
        ]
        snapshots = self.snapshot_path_dependencies()
        return build_host_mounts(toolchain.exposure, mounts, snapshots, self.host.root / "empty")

    def get_cache_entry(self, kind: str, *inputs: object) -> Path:
        """Return the path of the install cache's entry for `inputs` and this goal's toolchain."""
        shell, extras = self.terms.shell, [self.extras.variables, self.extras.files]
        tools = [
            self.terms.image,
            shell.given,
            [package.model_dump() for package in shell.packages],
        ]
        sources = [mount.source for mount in self.snapshot_path_dependencies()]
        name = f"{kind}-{hash_json([tools, extras, sources, inputs])[:32]}"
        return self.host.install_caches / derive_project_id(self.terms.checkout) / name

    def create_workspace(self, name: str | None, commit: Commit) -> Workspace:
        """Create a workspace with no dependencies mounted yet. Without a `name`, make one up."""
        directory = self.directory / (name or f"workspace-{uuid.uuid4().hex[:8]}")
        return Workspace.create(directory, self.repository, commit, self.foreign_paths)

    def run(
        self,
        command: str,
        workspace: Workspace,
        *,
        timeout: float,
        variables: Mapping[str, str],
        mounts: Sequence[Mount],
        stdin: Path | None = None,
        home_files: Mapping[str, str] = MappingProxyType({}),
        is_interactive: bool = False,
    ) -> ExitStatus:
        """Run a command with the workspace mounted at the checkout's own path.

        `home_files` has the text of files for the fresh home, by their paths relative to it.
        With `is_interactive`, the output is for the user's terminal: unbuffered and unredacted.
        """
        toolchain, additions = self.toolchain, workspace.additions
        host_mounts, links = self.list_host_mounts(toolchain)
        cwd = workspace.tree / self.terms.folder
        if not os.path.lexists(cwd):
            cwd.mkdir(parents=True)

        dependencies = [mount for mount in host_mounts if additions.is_unreplaced(mount.target)]
        if self.is_setup:  # Installing a path dependency writes metadata into its directory.
            dependencies = list(map(_unseal_mount, dependencies))
        dependencies += additions.mounts
        sandbox_spec = SandboxSpec(
            command="".join(f"{step} </dev/null || exit; " for step in additions.setup_commands)
            + command,
            cwd=self.checkout / self.terms.folder,
            home=self.home,
            variables={**self.variables, **additions.variables, **variables},
            mounts=[
                Mount(workspace.tree, self.checkout, Access.WRITE),
                *dependencies,
                *write_overrides(
                    self.terms.shell.overrides,
                    host_mounts,
                    workspace.directory,
                    is_setup=self.is_setup,
                ),
                *_mask_build_caches(dependencies, workspace.directory),
                *self._mount_copies(workspace.directory),
                *(
                    self._mount(copied)
                    for copied in self.terms.programs
                    if copied.role is self.role
                ),
                *workspace.objects,
                *mounts,
            ],
            links={link: target for link, target in links.items() if additions.is_unreplaced(link)},
            directory=workspace.directory,
            caps=self.terms.caps,
            timeout=timeout,
            stdin=stdin,
            home_files={**self.home_files, **home_files},
        )
        occupied = {*sandbox_spec.links, *(mount.target for mount in sandbox_spec.mounts)}
        for alias in map(Path, self.terms.shell.aliases):
            alias_links = link_alias(alias, self.checkout, workspace.tree, occupied)
            sandbox_spec = replace(sandbox_spec, links={**sandbox_spec.links, **dict(alias_links)})
        redactor = Redactor(self.extras.private, self.control.on_output)
        control = (
            self.control if is_interactive else replace(self.control, on_output=redactor.write)
        )
        try:
            if isinstance(toolchain, Image):
                exit_status = container.run(toolchain, sandbox_spec, control)
            else:
                exit_status = run(bubblewrap.find(self.host.scratch), sandbox_spec, control)
        finally:
            redactor.close()
        # A secret may have been printed with colors inside it.
        output = redact(strip_control_sequences(redactor.tail), redactor.known)
        return replace(exit_status, output=output)

    def _mount_copies(self, directory: Path) -> Iterator[Mount]:
        for number, name in enumerate(self.terms.copies):
            if name in self.extras.files:
                with open_atomic(source := directory / f"copy-{number}", 0o700) as file:
                    file.write(base64.b64decode(self.extras.files[name]))
                yield Mount(source, self.checkout / name, Access.WRITE)

    @cached_property
    def home(self) -> Path:
        """The sandbox's home: the same path as the user's, so that `~/bin/tool` still works."""
        home = self._resolve_links(Path(self.terms.shell.home))
        taken = (self.checkout, *SYSTEM_DIRECTORIES, Path("/dev"), Path("/proc"))
        usable = home.is_absolute() and home.name and not any(map(home.is_relative_to, taken))
        return home if usable else Path("/home/agent")

    def _mount(self, copied: Program) -> Mount:
        source, path = self.directory / "programs" / copied.digest, Path(copied.path)
        with self.setup_lock:
            if not source.exists():
                self.store.fetch(copied.digest, source)
                source.chmod(0o755)
        if not path.is_relative_to(self.checkout):
            path = self._resolve_links(path)
        return Mount(source, path)

    def _resolve_links(self, path: Path) -> Path:
        """Resolve the links in a path of the host. An image has none of those links."""
        toolchain = self.toolchain
        return path if isinstance(toolchain, Image) else toolchain.exposure.resolve_links(path)[-1]


@dataclass
class GoalEnvironment(SandboxEnvironment):
    """An environment that also has the settings for agents, commits and delivery."""

    terms: ResolvedSpec


def _unseal_mount(mount: Mount) -> Mount:
    return replace(mount, access=Access.EPHEMERAL) if mount.access is Access.SEALED else mount


def _mask_build_caches(dependencies: Sequence[Mount], directory: Path) -> Iterator[Mount]:
    """Yield mounts of empty directories, to hide the build caches inside `node_modules`."""
    caches = {k: v for rules in list_toolchains() for k, v in rules.dependency_directories.items()}
    for number, mount in enumerate(dependencies):
        for name in caches.get(mount.target.name, ()):
            if (mount.source / name).is_dir() and not (mount.source / name).is_symlink():
                (empty := directory / f"cover-{number}{name}").mkdir()
                yield Mount(empty, mount.target / name, Access.WRITE)
