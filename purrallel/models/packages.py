"""A package of the repository, and what the submitter's machine has for it. It holds no secrets."""

from pydantic import Field

from purrallel.models.ids import Digest
from purrallel.support.model import Model


class PackageCache(Model):
    """A directory of dependencies: a virtual environment, `node_modules` or a module cache."""

    path: str
    """The path in the sandbox. Here and in a package's `variables`, `~/` is the sandbox's home."""
    source: str | None = None
    """The submitter's own directory. An installation starts from a copy of it."""
    lent: bool = False
    """Whether `source` is mounted in sandboxes while nothing has to be installed."""
    variable: str | None = None
    """The environment variable that is set to `path`, once something is installed there."""


class Package(Model):
    """A directory with a manifest: a Python or Node project, a Go module or a Cargo workspace."""

    ecosystem: str
    folder: str
    installed: Digest | None = None
    """A digest of the requirements that the submitter has installed, or None if unknown."""
    version: str = ""
    """The version of the package's tools, and of what they have installed."""
    variables: dict[str, str] = Field(default_factory=dict)
    home_files: dict[str, str] = Field(default_factory=dict)
    shown: tuple[str, ...] = ()
    """The submitter's paths that are mounted read-only in sandboxes."""
    programs: tuple[str, ...] = ()
    """Programs of the submitter's that sandboxes see, with all that they need to run."""
    ahead: dict[str, str] = Field(default_factory=dict)
    """For a shim directory on `PATH`, the directory of the real programs, which precedes it."""
    depots: tuple[PackageCache, ...] = ()
    caches: tuple[str, ...] = ()
    """Where builds keep their work, which the baseline fills."""
    hosts: tuple[str, ...] = ()
    """The registries, as entries of an allow-list."""
    facts: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Further details, which only the package's own ecosystem reads."""

    @property
    def portable(self) -> Package:
        caches = tuple(cache.model_copy(update={"source": None}) for cache in self.depots)
        return self.model_copy(update={"shown": (), "programs": (), "ahead": {}, "depots": caches})
