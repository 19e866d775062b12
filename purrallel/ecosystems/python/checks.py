"""The check rules for Python. pytest reports through a plugin, and unittest through a
`sitecustomize`. Both are found on `PYTHONPATH`; where a check hides them, pytest writes JUnit."""

import json
import os
import posixpath
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from purrallel.ecosystems.check_rules import CheckRules, MixedFile, Runner
from purrallel.ecosystems.files import Files
from purrallel.ecosystems.generic import junit
from purrallel.ecosystems.python.installs import map_source_roots
from purrallel.ecosystems.python.source import PYTHON
from purrallel.ecosystems.recipe import Recipe
from purrallel.ecosystems.report_hooks import HOOKS, REPORTS, ReportHooks
from purrallel.ecosystems.reports import Report, list_report_files
from purrallel.ecosystems.tools import Call, Settings
from purrallel.models.results.evidence import Run, RunnerConfig

_INSIDE = Path(__file__).with_name("inside")
_PYTEST = {"pytest", "py.test"}
_PYTEST_SETTINGS = Settings(
    ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc"),
    ("pytest", "pytest_env", "coverage"),
)
_MIXED_FILES = {
    "pyproject.toml": MixedFile(table=("tool",)),
    "setup.cfg": MixedFile(),
    "tox.ini": MixedFile(),
}
_ADDOPTS = re.compile(r"(?m)^addopts *=(.*(?:\n[ \t-].*)*)")
_PYTEST_ERROR_CODES = (3, 4)  # Its exit codes for an internal error, and for bad usage.
_CONFTEST_FAILED = "ImportError while loading conftest"
_RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "iniconfig", "py", "coverage"}
_RUNNER_MODULES |= {"sitecustomize", "usercustomize"}


def _prepare_pytest(hooks: ReportHooks) -> None:
    hooks.install(_INSIDE / "purrallel_report.py")
    (dist_info := hooks.hooks / "purrallel_report-1.dist-info").mkdir()
    (dist_info / "METADATA").write_text(
        "Metadata-Version: 2.1\nName: purrallel-report\nVersion: 1\n"
    )
    (dist_info / "entry_points.txt").write_text("[pytest11]\npurrallel_report = purrallel_report\n")
    hooks.prepend("PYTHONPATH", str(HOOKS), os.pathsep)

    options = "--continue-on-collection-errors --maxfail=0"
    if not hooks.terms.junit:
        options += f" --junitxml={REPORTS}/junit.xml -o junit_family=xunit1"
    hooks.prepend("PYTEST_ADDOPTS", options, " ")


def _read_pytest(hooks: ReportHooks, report: Report) -> None:
    junit.read_files(list_report_files(hooks.reports, "junit.xml"), report)


def _prepare_unittest(hooks: ReportHooks) -> None:
    hooks.install(_INSIDE / "purrallel_unittest.py", "sitecustomize.py")
    hooks.prepend("PYTHONPATH", str(HOOKS), os.pathsep)
    spec = hooks.terms
    if spec.image:  # Its installed packages are unknown until the check runs.
        commands = (*spec.checks, *(spec.setup or ()), *(spec.build or ()))
        roots = map_source_roots(hooks.recipe.base.tree, commands)
        hooks.variables["PURRALLEL_SOURCE_ROOTS"] = json.dumps(roots)
    for call in hooks.recipe.calls if hooks.recipe.mentions("PYTHONPATH") else ():
        if call.program.startswith("python") and "/" not in call.program:
            hooks.install_shim(call.program, "restore PYTHONPATH :")


def _expects_report(calls: Sequence[Call], run: Run) -> bool:
    # Under `env -i`, pytest finishes without the hooks, and only its exit code counts.
    finished = re.search(r"\d+ (passed|failed)", run.output)
    is_pytest = any(call.tool in _PYTEST for call in calls)
    return _CONFTEST_FAILED in run.output or (is_pytest and not finished)


def _is_startup_failure(calls: Sequence[Call], run: Run) -> bool:
    """Recognise a missing module or script, an unknown flag, or a broken installation."""
    missing = [": can't open file", *(f": No module named {e.module}\n" for e in calls if e.module)]
    is_error = run.exit_code in _PYTEST_ERROR_CODES and _CONFTEST_FAILED not in run.output
    is_pytest = any(call.tool in _PYTEST for call in calls)
    return any(message in run.output for message in missing) or (is_error and is_pytest)


def _list_default_options(base: Files) -> Iterator[Call]:
    """Yield pytest's `addopts` from each settings file, as a call in that file's directory."""
    paths = base.tree.match_paths("*pytest.ini", "*pytest.toml", *_MIXED_FILES)
    for path, text in base.read_texts(paths).items():
        if match := _ADDOPTS.search(text):
            words = re.findall(r"""[^\s"'\[\],]+""", match[1])
            yield Call("pytest", tuple(words), directory=posixpath.dirname(path))


def _build_shadow_check(recipe: Recipe, survey: RunnerConfig) -> Callable[[str], bool]:
    directories = ("", "src", *survey.roots, *(call.directory for call in recipe.steps))
    roots = set(map(PurePosixPath, directories))

    def list_top_modules(path: str) -> list[str]:
        file = PurePosixPath(path)
        if file.suffix not in (".py", ".so", ""):
            return []
        relative_paths = (file.relative_to(root) for root in roots if root in file.parents)
        return [relative_path.parts[0].partition(".")[0] for relative_path in relative_paths]

    modules = _RUNNER_MODULES | set(survey.modules or sys.stdlib_module_names)
    modules |= {call.module.partition(".")[0] for call in recipe.steps if call.module}
    # A module that the base has too is the project's own, even if the runner uses it.
    modules -= {name for path in recipe.base.entries for name in list_top_modules(path)}
    return lambda path: not modules.isdisjoint(list_top_modules(path))


RULES = CheckRules(
    runners=(
        Runner(_PYTEST_SETTINGS, _prepare_pytest, _read_pytest, is_fallback=True),
        Runner(Settings(("runtests.py", "run_tests.py")), _prepare_unittest),
    ),
    language=PYTHON,
    test_files=("test_*.py", "*_test.py", "tests.py", "conftest.py"),
    linters={
        # Some skip whatever git ignores, which makes the ignore files settings too.
        "ruff": Settings(("*ruff*.toml", ".gitignore", ".ignore"), ("ruff",)),
        "black": Settings((".gitignore",), ("black",)),
        "mypy": Settings(("mypy.ini", ".mypy.ini"), ("mypy", "pydantic-mypy")),
        "pyright": Settings(("pyrightconfig.json",), ("pyright",)),
        "ty": Settings(("ty.toml", ".gitignore", ".ignore"), ("ty",)),
        "flake8": Settings((".flake8",), ("flake8", "pycodestyle")),
        "pycodestyle": Settings((".pycodestyle",), ("pycodestyle", "pep8")),
        "pyflakes": Settings(),
        "pylint": Settings(("*pylintrc*",), ("pylint",)),
        "isort": Settings((".isort.cfg", ".editorconfig"), ("isort",)),
        "bandit": Settings((".bandit",), ("bandit",)),
        "codespell": Settings((".codespellrc",), ("codespell",)),
    },
    drivers={
        "hatch": Settings(("hatch.toml",), ("hatch",)),
        "pdm": Settings(keys=("pdm/scripts",)),
    },
    transparent={*_PYTEST, "unittest"},
    inert={"uv", "uvx", "poetry"},
    mixed_files=_MIXED_FILES,
    default_options=_list_default_options,
    test_runners={*_PYTEST, "unittest"},
    always_protected=("*.pth", "*.pyc", "*.dist-info", "*.egg-info", "*.egg-link"),
    build_shadow_check=_build_shadow_check,
    is_startup_failure=_is_startup_failure,
    expects_report=_expects_report,
)
