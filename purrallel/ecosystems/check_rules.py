"""An ecosystem's validation rules: how its runners report, and which files configure a check."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.language import Language
from purrallel.ecosystems.recipe import Recipe
from purrallel.ecosystems.report_hooks import ReportHooks
from purrallel.ecosystems.reports import Report
from purrallel.ecosystems.tools import Call, Settings, ToolRules
from purrallel.models.results.evidence import Run, RunnerConfig


class MixedFile(NamedTuple):
    """A file with both tool settings and other content, such as pyproject.toml."""

    table: tuple[str, ...] = ()
    """The table under which the tools keep their keys."""
    is_optional: bool = False
    """Whether a candidate may add or delete the whole file, as it would with a package."""
    lists_tests: bool = False
    """Whether a new test has to be added to it, so that a tester may add lines."""
    restore_keys: Callable[[str, str, Collection[str]], str | None] | None = None
    """For a format other than TOML, JSON or INI. Given the base's text, the candidate's and the
    protected keys, return the candidate's with the base's settings; or None if it has those."""


@dataclass(frozen=True)
class Runner:
    """A test runner. Each is prepared for every check, since a check may start any."""

    settings: Settings = field(default_factory=Settings)
    prepare: Callable[[ReportHooks], object] = lambda _: None
    """Set up the sandbox so that the runner reports and, if it can, applies the selection."""
    read: Callable[[ReportHooks, Report], None] = lambda *_: None
    """Add a report that has a format of its own. Raises `ValueError` if it is malformed or huge."""
    is_fallback: bool = False
    """Whether `read` is called only if no other runner reported."""
    progress_pattern: tuple[str, bytes] | None = None
    """For progress, where `read` has a format of its own: a glob for the reports, and a regular
    expression whose one group names a test that has finished."""
    tools: Set[str] = frozenset()
    """If there are any, `settings` are protected only in a check that may start one of these."""


@dataclass(frozen=True)
class CheckRules(ToolRules):
    runners: Sequence[Runner] = ()
    language: Language | None = None

    test_files: tuple[str, ...] = ()
    """Globs for the names of test files."""
    test_directories: tuple[str, ...] = ()
    """Directories that hold only tests and test data, at any depth: `NAME` or `PARENT/NAME`."""
    project_files: tuple[str, ...] = ()
    """File names that mark a sibling `test` as a test directory."""

    mixed_files: Mapping[str, MixedFile] = field(default_factory=dict)
    always_protected: tuple[str, ...] = ()
    """Globs for files and directories that affect any run implicitly, so are always protected."""

    script_keys: Callable[[Call], Iterable[str]] = lambda _: ()
    """The keys in the mixed files at which the commands of `scripts` are, or could be added."""
    list_setup_files: Callable[[Files, RunnerConfig], Iterable[str]] = lambda *_: ()
    """The files that the runners' settings load before the tests."""
    default_options: Callable[[Files], Iterable[Call]] = lambda _: ()
    """The command-line options that a runner takes from its settings."""
    entry_points: Callable[[Files], Iterable[str]] = lambda _: ()
    """The source files that the manifests declare as a package's interface."""
    build_shadow_check: Callable[[Recipe, RunnerConfig], Callable[[str], bool]] = lambda *_: (
        lambda _: False
    )
    """Returns a predicate for whether a new file would shadow a module of the runner."""

    is_startup_failure: Callable[[Sequence[Call], Run], bool] = lambda *_: False
    """Whether a check's run on the base shows that no change to the source could make it pass."""
    expects_report: Callable[[Sequence[Call], Run], bool] = lambda *_: False
    """Whether a check that gave no report on the base will give one once the source is fixed."""
