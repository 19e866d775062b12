"""Build caches. Only a visible check's baseline fills one, so that nothing of the user's checkout,
of an agent or of a hidden check is ever in it."""

import time
from dataclasses import dataclass
from pathlib import Path

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.package_manager import PackageManager
from purrallel.ecosystems.registry import get_manager
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.spec import Access, Mount
from purrallel.sandbox.toolchain import install_cache
from purrallel.sandbox.workspace.workspace import Additions, Workspace

_NAME = "caches"


@dataclass(frozen=True)
class BuildCache:
    env: SandboxEnvironment
    check: str
    """Empty for an agent, which gets the caches of whichever check has some."""

    @property
    def is_missing(self) -> bool:
        """Whether a baseline of the check would fill a cache that this worker does not have."""
        is_due = self._targets and not self.env.is_hidden
        return bool(is_due) and not install_cache.is_ready(self._get_entry(self.check))

    def get_additions(self) -> Additions | None:
        """Call this before checking out: a build tool rebuilds only files newer than its cache."""
        checks = [self.check] if self.check and not self.env.is_hidden else self.env.visible_checks
        for entry in map(self._get_entry, checks if self._targets else ()):
            if install_cache.is_ready(entry) and (entry / "sealed").stat().st_mtime < time.time():
                return self._build_additions(entry, Access.EPHEMERAL)
        return None

    def mount_empty(self, directory: Path) -> Additions:
        """Mount empty caches in the workspace's `directory`, where the disk cap counts them."""
        for name in self._targets:
            (directory / _NAME / name).mkdir(parents=True)
        return self._build_additions(directory / _NAME, Access.WRITE)

    def publish(self, workspace: Workspace) -> None:
        if self.env.is_hidden or not (draft := workspace.directory / _NAME).exists():
            return
        for name, (manager, _) in self._targets.items():
            manager.clean_cache(draft / name)
        (draft / "sealed").touch()
        install_cache.publish(draft, self._get_entry(self.check))

    @property
    def _targets(self) -> dict[str, tuple[PackageManager, Path]]:
        packages = self.env.terms.shell.packages
        by_target = {
            (e.ecosystem, self.env.to_sandbox_path(path)): e for e in packages for path in e.caches
        }
        return {
            str(n): (get_manager(by_target[key]), key[1]) for n, key in enumerate(sorted(by_target))
        }

    def _get_entry(self, check: str) -> Path:
        spec = self.env.terms
        base = Files(self.env.repository.git, spec.base.commit).tree
        needs = [
            get_manager(e).get_install_inputs(base.get_subtree(e.folder))
            for e in spec.shell.packages
        ]
        return self.env.get_cache_entry("build", check, spec.build, needs)

    def _build_additions(self, entry: Path, access: Access) -> Additions:
        return Additions(
            tuple(Mount(entry / k, path, access) for k, (_, path) in self._targets.items())
        )
