"""One digest for the environment in which a goal's checks run."""

import functools
import shutil
from pathlib import Path

from purrallel.ecosystems.files import Files, hash_json
from purrallel.ecosystems.recipe import Recipe
from purrallel.ecosystems.registry import get_manager, list_toolchains
from purrallel.models.ids import Digest
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.sandbox.toolchain.programs import find_installation
from purrallel.support.files import hash_file


def compute_environment_digest(env: SandboxEnvironment) -> Digest:
    """SHA-256 over the image, or the programs that the checks call and their libraries; each
    package's tool versions and the base's manifests; `setup`, `build` and `services`; and the names
    of variables and copied files. No secret's value goes into it, and nothing is run."""
    spec = env.terms
    base = Files(env.repository.git, spec.base.commit)
    packages = [
        [package.ecosystem, package.folder, package.version]
        + [
            base.entries[str(Path(package.folder, path))].object
            for path in base.tree.get_subtree(package.folder).match_paths(
                *get_manager(package).manifests
            )
        ]
        for package in spec.shell.packages
    ]
    names = sorted({*spec.env, *spec.shell.given, *spec.shell.variables, *spec.copies})
    commands = [spec.setup, spec.build, spec.services]
    return hash_json([spec.image or _hash_programs(env, base), packages, commands, names])


def _hash_programs(env: SandboxEnvironment, base: Files) -> dict[str, list[str]]:
    spec, digests = env.terms, {}
    commands = [*spec.checks, *(spec.build or ())]
    for call in (call for command in commands for call in Recipe(command, spec.folder, base).calls):
        named = (
            env.checkout / call.directory / call.program if "/" in call.program else call.program
        )
        path = shutil.which(named, path=env.toolchain.variables["PATH"])
        if path is None or str(Path(call.directory, call.program)) in base.entries:
            continue
        real, prefix = Path(path).resolve(), find_installation(Path(path))
        libraries = (
            name
            for toolchain in list_toolchains()
            if prefix
            for name in toolchain.installed(prefix)
        )
        digests[call.program] = [_hash_program(real, real.stat().st_ctime_ns), *sorted(libraries)]
    return digests


@functools.lru_cache(maxsize=256)
def _hash_program(program: Path, _changed: int) -> Digest:
    try:
        return hash_file(program)
    except PermissionError:
        return program.name
