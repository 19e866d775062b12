"""Detects which runner a Python project's tests are written for."""

import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from purrallel.ecosystems.detected_checks import DetectedCheck, Rank, read_task_files
from purrallel.ecosystems.files import Tree

_TESTS = ("test_*.py", "*_test.py", "tests.py")
_PYTEST_FILES = ("conftest.py", "pytest.ini", "pytest.toml")
_SCRIPT = re.compile(r"(tests?/|scripts/)?run[-_]?tests?\.py")
_MAX_FILES_READ = 20


def detect_checks(
    tree: Tree, python: str, required: Collection[str], has_module: Callable[[str], bool]
) -> Iterator[DetectedCheck]:
    """`required` has the project's requirements, and `has_module` tests for an importable
    module."""
    task_text = "\n".join(read_task_files(tree))
    tests = tree.match_paths(*_TESTS)
    texts = list(map(tree.text, tests[:_MAX_FILES_READ]))
    settings = tree.text("pyproject.toml") + tree.text("setup.cfg")
    names_pytest = bool(
        "pytest" in required
        or tree.match_paths(*_PYTEST_FILES)
        or re.search(r"\[tool[.:]pytest", settings)
        or re.search(r"\bpy\.?test\b", "\n".join([task_text, *texts]))
    )

    for path in sorted(filter(_SCRIPT.fullmatch, tree.paths)):
        is_used = not names_pytest or Path(path).name in task_text
        yield DetectedCheck(f"{python} {path}", path, Rank.DECLARED if is_used else Rank.COPIED)
    for path in (script for script in tree.match_paths("manage.py") if script.count("/") <= 1):
        is_used = f"{path} test" in task_text or (
            path == "manage.py" and not (names_pytest and has_module("pytest_django"))
        )
        if "django" in tree.text(path).lower():
            command = f"{python} {shlex.quote(path)} test"
            yield DetectedCheck(command, path, Rank.DECLARED if is_used else Rank.ASSUMED)

    is_unittest = bool(texts) and all(re.search("unittest|TestCase", text) for text in texts)
    runs_unittest = bool(re.search(r"-m\W+unittest\b", task_text))
    if tests or tree.match_paths(*_PYTEST_FILES):
        # Plain functions, which no script of the project's calls, can only be meant for pytest.
        is_implied = not is_unittest and not any("__main__" in text for text in texts)
        rank = Rank.DECLARED if names_pytest or is_implied else Rank.ASSUMED
        if rank is Rank.DECLARED or not is_unittest or has_module("pytest"):
            missing = "" if has_module("pytest") else "pytest"
            yield DetectedCheck(f"{python} -m pytest -q", "the test files", rank, missing)
    if is_unittest or (tests and runs_unittest):
        rank = Rank.DECLARED if runs_unittest else Rank.ASSUMED
        yield DetectedCheck(
            f"{python} -m unittest{_get_discovery_options(tree, tests)}", "the test files", rank
        )


def _get_discovery_options(tree: Tree, tests: list[str]) -> str:
    """Return the options with which unittest finds tests that are in no package."""
    directory = os.path.commonpath(Path(path).parent for path in tests)
    is_loose = directory and f"{directory}/__init__.py" not in tree.paths
    return f" discover -s {shlex.quote(directory)}" if is_loose else ""
