"""A language's rules for validation: locating its tests, and detecting test tampering."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.recipe import Recipe
from purrallel.ecosystems.syntax import Grammar, Source


class Indicator(StrEnum):
    """An indicator of test tampering in source. The value is the text shown to the user."""

    DETECTS_TESTS = "asks whether it is being tested"
    USES_RUNNER = "reaches into the test runner"
    EQUALS_ALL = "has a value that equals everything"
    WRITES_REPORT = "writes a test report"
    EXITS = "ends the process with success"


@dataclass(frozen=True)
class Language:
    suffix: str
    """A regular expression for its files' suffixes, with the dot."""
    grammar: Grammar | None = None
    """Its syntax. Mutation testing requires it."""
    missing_name: str = ""
    """A regular expression for what is printed when a test uses a name that does not exist."""
    find_test_files: Callable[[str, Files], Iterable[str]] = lambda *_: ()
    """The files in which the test with this id may be written."""
    inject_failure: Callable[[str, str], str] = lambda _, text: text
    """Given a test's id and a file's text, add a first line that must fail the test; if in doubt,
    change nothing. Where it can, the line uses the test's own assertion, which may be patched."""
    list_imports: Callable[[str, str, Iterable[str]], Iterable[str]] = lambda *_: ()
    """Given a file's path, its text and the directories on the import path, return the modules
    that it may import from the repository, each as a path from the repository's root."""
    resolve_module: Callable[[str], list[str]] = lambda _: []
    """Return the paths of the files that could provide such a module."""
    failing_line: str = ""
    """A last line that makes a script exit with an error."""
    restore_inline_tests: Callable[[Source, Source], str | None] = lambda *_: None
    """Given two versions of a source file, return the second with the tests that are inside the
    first. None if their tests are the same. Neither version has a syntax error."""
    has_inline_tests: Callable[[Recipe], bool] = lambda _: False
    """Whether a check may run tests inside source files that its report does not name."""
    indicators: Mapping[Indicator, str] = field(default_factory=dict)
    """Verbose regular expressions, which are looked for in the source of every language."""
    tooling: tuple[str, ...] = ()
    """Globs for the names of files that configure tools, and so may know about tests."""
    suppressions: str = ""
    """A verbose regular expression for comments and attributes that silence a linter."""
