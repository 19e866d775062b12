"""The repository files that a check's programs are told to load, and the files that those import.

A file that is named by an option which loads code is always included. Any other file is included
unless it is the source under test: protecting that would undo the change in the regression run.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from purrallel.ecosystems.generic.tasks import is_test_command
from purrallel.ecosystems.recipe import FILE_TOOLS, Recipe
from purrallel.ecosystems.registry import detect_language, load_check_rules
from purrallel.ecosystems.tools import Call
from purrallel.models.results.evidence import RunnerConfig

_LOADING_OPTION = re.compile(
    r"-[cfr]|--(config|config-file|rcfile|require|import|loader|preload|env-file(-if-exists)?)"
    r"|--(test-)?(reporter|global-setup)|BASH_ENV"
)
# After these, a path is the code to test, to measure or to build.
_SOURCE_OPTION = re.compile(
    r"(?i)--|--test|--run|-[qvxo]+|.*(cov(?!.*conf)|clude|ignore|omit|source|src|doctest|related"
    r"|watch|\bout|entry|input|check).*"
)
_OTHER_RUNNER = re.compile(r"ava|tape?|uvu|jasmine|karma|playwright|cucumber-js|tsx|ts-\w+")
_COMPILED_SOURCE = re.compile(r"\.(go|rs|java|kt|c|cc|cpp|cxx|h|hpp)$")  # As in `cc -c main.c`.
_SOURCE_DIRECTORIES = {"src", "source", "lib", "app"}
_TEST_SUPPORT_NAME = re.compile(r"(?i)(?<![a-z])(test(?!ing)s?|mocks?|fixtures|stubs?)(?![a-z])")
_TOOLING_NAME = re.compile(r"(?i)setup|boot|support|helper|hook|plugin|patch|(^|/)(script|tool)s?/")


class _Option(NamedTuple):
    name: str
    path: str
    """The option's value, as a path from the repository's root."""
    call: Call
    is_prefix: bool
    """Whether it belongs to the interpreter or the wrapper of `call`."""


class LoadedFiles:
    def __init__(
        self,
        recipe: Recipe,
        checkout: str,
        survey: RunnerConfig | None,
        settings_globs: Collection[str],
        is_test: Callable[[str], bool],
    ) -> None:
        """`checkout` is the repository's absolute path. `survey` is None if the check runs no
        tests. `settings_globs` match the settings files of the check's tools."""
        self._recipe, self._base, self._checkout = recipe, recipe.base, checkout
        self._runs_tests, self._survey = survey is not None, survey or RunnerConfig()
        self._settings_globs, self._is_test = settings_globs, is_test
        self._imports: dict[str, set[str]] = {}

    def __contains__(self, path: str) -> bool:
        if path in self._explicit_paths:
            return True
        return path in self._possible_paths and not self._is_under_test(path)

    @cached_property
    def _explicit_paths(self) -> set[str]:
        """Includes paths that the base lacks, since a new file there would be loaded."""
        paths = {option.path for option in self._options if _LOADING_OPTION.fullmatch(option.name)}
        for rules in load_check_rules() if self._runs_tests else ():
            paths.update(rules.list_setup_files(self._base, self._survey))
        return paths

    @cached_property
    def _possible_paths(self) -> set[str]:
        """The values of unknown options, and all that the loaded files and the settings import."""
        option_paths = {
            path
            for name, path, call, is_prefix in self._options
            if self._runs_tests
            and path in self._base.entries
            and ((is_prefix and call.script) or self._is_test_command(call))
            and not _SOURCE_OPTION.fullmatch(name)
            and not (detect_language(path) and self._is_in_source_directory(path))
        }
        return option_paths | self._walk_imports(self._loader_paths | option_paths, self._is_helper)

    def _is_test_command(self, call: Call) -> bool:
        """Whether `call` is, or wraps, a test runner. A bundler's or a validator's files are not
        loaded: they are the source."""
        calls = (call, *self._recipe.children.get(call, ()))
        return any(
            self._recipe.is_runner(candidate)
            or _OTHER_RUNNER.fullmatch(candidate.tool)
            or is_test_command(shlex.join(candidate.words))
            for candidate in calls
        )

    @cached_property
    def _loader_paths(self) -> set[str]:
        settings_paths = self._base.tree.match_paths(*self._settings_globs)
        return {*self._explicit_paths, *self._survey.files, *settings_paths}

    def _is_under_test(self, path: str) -> bool:
        stem = posixpath.basename(path).partition(".")[0]
        test_name = re.compile(rf"(^|/)(test_)?{re.escape(stem)}([._-](test|spec))?\.\w+$")
        has_test = bool(detect_language(path)) and any(map(test_name.search, self._test_paths))
        return has_test or path in self._source_paths

    @cached_property
    def _test_paths(self) -> set[str]:
        paths = {*filter(self._is_test, self._base.entries), *self._survey.collected}
        return paths - self._loader_paths

    @cached_property
    def _source_paths(self) -> set[str]:
        """What the tests, the check's scripts and the project's entry points import."""
        roots = {path for rules in load_check_rules() for path in rules.entry_points(self._base)}
        roots |= self._test_paths | set(map(self._recipe.get_script_path, self._recipe.calls))
        return roots | self._walk_imports(roots, lambda path, _: path not in self._loader_paths)

    @cached_property
    def _options(self) -> list[_Option]:
        """Each option or variable of the check's steps, with each of its possible values."""
        calls = [*self._recipe.steps]
        for rules in load_check_rules() if self._runs_tests else ():
            calls += rules.default_options(self._base)
        # In `test -f FILE` or `grep -c WORD`, a flag names what is checked, and no settings.
        non_loaders = (FILE_TOOLS | self._recipe.inert) - {"export"}
        return [
            _Option(name, self._get_repository_path(call, value), call, words is call.prefix)
            for call in calls
            for words in (call.prefix, () if call.tool in non_loaders else call.arguments)
            for name, value in _list_options(words)
            if not _COMPILED_SOURCE.search(value)
        ]

    def _get_repository_path(self, call: Call, value: str) -> str:
        value = re.sub(r"^(\$\{?PWD\}?|<rootDir>)/", "", value)
        return posixpath.relpath(
            posixpath.join(self._checkout, call.directory, value), self._checkout
        )

    def _walk_imports(
        self, roots: Iterable[str], should_follow: Callable[[str, str], bool]
    ) -> set[str]:
        """Return what `roots` import, transitively, where `should_follow(path, importer)`."""
        pending, imported = list(roots), set[str]()
        while pending:
            self._read_imports(pending)
            paths = {
                path
                for importer in pending
                for path in self._imports[importer] - imported
                if should_follow(path, importer)
            }
            imported |= paths
            pending = list(paths)
        return imported

    def _read_imports(self, paths: Collection[str]) -> None:
        unread = {path: detect_language(path) for path in paths if path not in self._imports}
        texts = self._base.read_texts(path for path, language in unread.items() if language)
        for path, language in unread.items():
            text, roots = texts.get(path), self._survey.roots
            modules = language.list_imports(path, text, roots) if language and text else ()
            resolved = (language.resolve_module(module) for module in modules if language)
            # With each existing file come the paths that would shadow it.
            self._imports[path] = {
                candidate
                for candidates in resolved
                if any(candidate in self._base.entries for candidate in candidates)
                for candidate in candidates
            }

    def _is_helper(self, path: str, importer: str) -> bool:
        """Whether `path` may exist for `importer` only, judging by its name and directory."""
        if self._is_in_source_directory(path):
            return False
        # The fixtures of a conftest.py are often the tests' only access to the source.
        is_support = _TEST_SUPPORT_NAME.search(path) or _TOOLING_NAME.search(path)
        return posixpath.basename(importer) != "conftest.py" or bool(is_support)

    def _is_in_source_directory(self, path: str) -> bool:
        directory, name = posixpath.split(path)
        if _TEST_SUPPORT_NAME.search(path) or "setup" in name.lower():
            return False
        if f"{directory}/__init__.py" in self._base.entries:
            return not _TOOLING_NAME.search(path.partition("/")[0] + "/")
        return not _SOURCE_DIRECTORIES.isdisjoint(directory.split("/"))


def _list_options(words: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each option or variable with each word that may be its value."""
    for word, next_word in pairwise([*words, ""]):
        option, separator, value = word.partition("=")
        if not (separator or word.startswith("-")):
            continue
        value = value if separator else next_word
        yield from ((option, part) for part in value.split(",") if part and part[0] != "-")
        if separator and value.startswith("-"):  # As in `PYTEST_ADDOPTS="-c ci.ini"`.
            yield from _list_options(value.split())
