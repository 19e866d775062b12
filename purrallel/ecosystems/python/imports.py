"""The modules that a Python file imports. Read line by line, so any version's syntax works."""

import posixpath
import re
from collections.abc import Iterable, Iterator

_IMPORT = re.compile(
    r"(?m)(?:^|[;:])[ \t]*(?:lazy +)?(?:from +(\.*)([\w.]*) +)?import[ \t]*(\([^)]*|[^\n;#]*)"
)


def list_imports(path: str, text: str, roots: Iterable[str]) -> Iterator[str]:
    """Yield each module and its parent packages, as a path without a suffix under each root."""
    directory = posixpath.dirname(path)
    for dots, package, names in _IMPORT.findall(text):
        parents = [".."] * (len(dots) - 1)
        search_path = [posixpath.join(directory, *parents)] if dots else {"", directory, *roots}
        for name in re.findall(r"(?:^|[(,])\s*([\w.*]+)", names):
            parts = f"{package}.{name}".strip(".*").split(".")
            for root in search_path:
                for length in range(1, len(parts) + 1):
                    yield posixpath.normpath(posixpath.join(root, *parts[:length]))


def resolve_module(module: str) -> list[str]:
    return [f"{module}.py", f"{module}/__init__.py"]
