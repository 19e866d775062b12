"""A digest of the host's files that a sandbox sees, made from the list of its mounts."""

from pathlib import Path

from purrallel.ecosystems.files import hash_json
from purrallel.ecosystems.registry import list_toolchains
from purrallel.models.ids import Digest
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.mounts import list_system_mounts
from purrallel.sandbox.toolchain.listings import hash_listing
from purrallel.sandbox.toolchain.programs import SYSTEM_DIRECTORIES

PACKAGE_DATABASES = [
    Path("/var/lib/dpkg/status"),
    Path("/var/lib/pacman/local"),
    Path("/lib/apk/db/installed"),
    Path("/var/db/pkg"),
    *(
        Path(directory, name)
        for directory in ("/var/lib/rpm", "/usr/lib/sysimage/rpm")
        for name in ("rpmdb.sqlite", "Packages", "Packages.db")
    ),
]
"""These stand for the system's directories, which take seconds to list in full."""
_UNMANAGED_PREFIX = Path("/usr/local")
_IMMUTABLE_STORE = Path("/nix/store")
_SYSTEM_DEPTH = 4
"""A library that pip or npm installs into the system's own Python or Node is within this depth."""


def compute_host_fingerprint(env: SandboxEnvironment) -> Digest:
    """Hash the mounts and symlinks, and the path, size and times of each file that they show."""
    mounts, links = env.list_host_mounts(env.discover_toolchain())
    system_mounts, system_links = list_system_mounts()
    sources = [
        mount.source
        for mount in (*system_mounts, *mounts)
        if mount.source not in SYSTEM_DIRECTORIES
    ]
    system = [mount.source for mount in system_mounts if mount.source in SYSTEM_DIRECTORIES]

    # No two machines agree on a ctime, and a cluster's workers should share their results.
    stamp = "%p %s %l %T@" if env.terms.cluster else "%p %s %l %T@ %C@"
    caches = [
        n for rules in list_toolchains() for v in rules.dependency_directories.values() for n in v
    ]
    files = [*_prune_names("__pycache__", *caches), "(", "-type", "f", "-o", "-type", "l", ")"]
    shallow = ["-maxdepth", str(_SYSTEM_DEPTH), *_prune_names("__pycache__", "share", "include")]
    return hash_json(
        [
            sorted(f"{mount.target} {mount.access.name}" for mount in mounts),
            {str(path): target for path, target in (links | system_links).items()},
            hash_listing(sorted({*sources, _UNMANAGED_PREFIX, *PACKAGE_DATABASES}), files, stamp),
            hash_listing(
                [path for path in system if path != _IMMUTABLE_STORE], shallow, "%p %s %l %T@"
            ),
        ]
    )


def _prune_names(*names: str) -> list[str]:
    return [word for name in names for word in ("-name", name, "-prune", "-o")]
