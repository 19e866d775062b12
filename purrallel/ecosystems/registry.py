"""Lookups across all ecosystems."""

import os
import re
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from purrallel.ecosystems.catalog import ECOSYSTEMS
from purrallel.ecosystems.ecosystem import ToolchainRules
from purrallel.ecosystems.package_manager import PackageManager
from purrallel.git.checkout import Checkout
from purrallel.models.packages import Package

if TYPE_CHECKING:
    from purrallel.ecosystems.check_rules import CheckRules
    from purrallel.ecosystems.language import Language


def get_manager(package: Package) -> PackageManager:
    return next(
        m for ecosystem in ECOSYSTEMS for m in ecosystem.managers if m.name == package.ecosystem
    )


def load_check_rules() -> list[CheckRules]:
    return [resolve_name(ecosystem.check_rules) for ecosystem in ECOSYSTEMS]


def list_languages() -> list[Language]:
    return [rules.language for rules in load_check_rules() if rules.language]


def detect_language(path: str) -> Language | None:
    return next(
        (language for language in list_languages() if re.search(f"(?:{language.suffix})$", path)),
        None,
    )


def list_toolchains() -> list[ToolchainRules]:
    return [ecosystem.toolchain for ecosystem in ECOSYSTEMS]


def is_dependency_directory(directory: Path) -> bool:
    is_named = any(directory.name in rules.dependency_directories for rules in list_toolchains())
    markers = (directory / name for rules in list_toolchains() for name in rules.environments)
    return directory.is_dir() and (is_named or any(map(Path.exists, markers)))


def is_library_directory(directory: Path) -> bool:
    """Whether `directory` has installed packages, as opposed to the source of a project."""
    patterns = (pattern for rules in list_toolchains() for pattern in rules.library_markers)
    return is_dependency_directory(directory) or any(any(directory.glob(glob)) for glob in patterns)


def find_dependency_directories(checkout: Checkout) -> list[str]:
    """Return the untracked virtual environments and `node_modules`, at any depth."""
    if checkout.bare:
        return []
    untracked = checkout.git.run_fields("ls-files", "-z", "--others", "--directory")
    return [
        str(path.relative_to(checkout.root))
        for name in untracked
        for path in _find_dependencies(checkout.root / name, depth=3)
    ]


def _find_dependencies(directory: Path, depth: int) -> list[Path]:
    if not os.access(directory, os.R_OK | os.X_OK) or not directory.is_dir():
        return []
    if is_dependency_directory(directory):
        return [directory]
    if depth == 0 or directory.is_symlink() or (directory / ".git").exists():
        return []
    children = [Path(entry) for entry in os.scandir(directory) if entry.is_dir()]
    return [path for child in children for path in _find_dependencies(child, depth - 1)]
