"""Python's disk layout: environments, pyenv, and the version modules that builds write."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from purrallel.ecosystems.ecosystem import ToolchainRules, VersionManager
from purrallel.ecosystems.files import Tree, get_table, read_text
from purrallel.ecosystems.python import installs
from purrallel.models.goals.resolved_spec import Shell

_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")
_DIST_INFO = "lib/python*/site-packages/*.dist-info"
_PYENV = ("bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions")
_VERSION_TOOLS = ["setuptools_scm", "hatch.build.hooks.vcs", "hatch.build.hooks.version"]
_VERSION_TOOLS += ["pdm.version", "versioningit.write"]
_VERSION_KEYS = ("write_to", "version_file", "version-file", "path", "file")
_VERSION_PATH = re.compile(r"([\w-]+/)*\w*(version|about)\w*\.py", re.ASCII | re.IGNORECASE)
_VERSION_MODULE = """\
from importlib import metadata as _metadata

try:
    version = _metadata.version({name!r})
except _metadata.PackageNotFoundError:
    version = "0.0.0"
__version__ = VERSION = version
__version_tuple__ = version_tuple = tuple(int(e) if e.isdigit() else e for e in version.split("."))
__commit_id__ = commit_id = None
"""


def _list_base_interpreters(prefix: Path) -> list[Path]:
    """Return an environment's `python`, and the one in the home that `pyvenv.cfg` names."""
    match = re.search(r"(?m)^home\s*=\s*(/.*?)\s*$", read_text(prefix / "pyvenv.cfg"))
    return [prefix / "bin/python", *([Path(match[1], "python3")] if match else [])]


def _list_user_sites(shell: Shell) -> Iterator[Path]:
    """Yield the directories of `pip install --user`."""
    user = Path(shell.variables.get("PYTHONUSERBASE") or Path(shell.home, ".local"))
    return user.glob("lib/python*/site-packages")


def _resolve_pyenv(directory: Path, shell: Shell, cwd: Path) -> VersionManager | None:
    """Pin the versions that pyenv selects in the user's checkout, so no candidate can change
    them."""
    root = directory.parent
    if directory.name != "shims" or not os.access(root / "versions", os.R_OK):
        return None
    files = [*(path / ".python-version" for path in (cwd, *cwd.parents)), root / "version"]
    text = shell.variables.get("PYENV_VERSION") or next(filter(None, map(read_text, files)), "")
    versions = re.sub(r"#.*", "", text).replace(":", " ").split()
    return VersionManager(
        path=[root / "versions" / version / "bin" for version in versions],
        mounts=[root / part for part in _PYENV],
        variables={"PYENV_VERSION": ":".join(versions) or "system"},
    )


def _has_source_copy(environment: Path, checkout: Path) -> bool:
    records = environment.glob(f"{_DIST_INFO}/direct_url.json")
    texts = (read_text(path) for path in records if path.is_file() and not path.is_symlink())
    return any(checkout.as_uri() in e and "dir_info" in e and "editable" not in e for e in texts)


def _build_version_modules(tree: Tree) -> dict[str, str]:
    name = get_table(tree.toml("pyproject.toml"), "project").get("name")
    paths = filter(_VERSION_PATH.fullmatch, _iter_version_paths(tree))
    return {path: _VERSION_MODULE.format(name=str(name or path)) for path in paths}


def _iter_version_paths(tree: Tree) -> Iterator[str]:
    tools = get_table(tree.toml("pyproject.toml"), "tool")
    for table in (get_table(tools, *keys.split(".")) for keys in _VERSION_TOOLS):
        yield from (str(table[key]).removeprefix("./") for key in _VERSION_KEYS if key in table)
    yield from re.findall(r"""(?:write_to|version_file)\W+([\w/-]+\.py)""", tree.text("setup.py"))


TOOLCHAIN = ToolchainRules(
    variables={"UV_NO_SYNC": "1"},  # `uv run` would try the network.
    inherited=("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_VERSION", "PYTHONPATH", "PYTHONUSERBASE"),
    markers=(*_ENVIRONMENTS, "lib/py*3*/os.py"),
    environments=_ENVIRONMENTS,
    temporary_files=("__pycache__", "*.egg-info"),
    generated=("_version.py",),
    version_manager=_resolve_pyenv,
    interpreters=_list_base_interpreters,
    libraries=_list_user_sites,
    library_markers=("*.dist-info",),
    path_dependencies=installs.find_path_dependencies,
    build_outputs=lambda _: ("*.so", "*.so.*", "*.egg-info", "*version.py", "*_pb2*.py"),
    overrides=installs.build_redirects,
    installed=lambda prefix: (path.name for path in prefix.glob(_DIST_INFO)),
    has_source_copy=_has_source_copy,
    build_stub_files=_build_version_modules,
)
