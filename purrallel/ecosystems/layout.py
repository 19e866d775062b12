"""Classifies paths as tests or test data, for both the checks and the console."""

import re
from collections import defaultdict
from collections.abc import Collection
from fnmatch import translate
from pathlib import PurePosixPath

from purrallel.ecosystems.registry import list_languages, load_check_rules
from purrallel.models.results.evidence import RunnerConfig

# Source in languages that no ecosystem declares.
_OTHER_SOURCE = r"\.(pyx|vue|svelte|rb|pm|php|java|kt|scala|cs|swift|lua|exs?|[ch](pp)?|cc)"
_EXPECTATIONS = re.compile(r"(?i)expect|golden|fixture|snapshot|cases|^test")
_TEST_LIKE_NAME = re.compile(r"(?i)(^|[/_.-])(test(?!ing)|(check|spec|e2e|verify)s?([/_.-]|$))")
# These are also the names of source packages, such as `numpy/testing`.
_AMBIGUOUS_DIRECTORIES = {"test", "testing", "spec"}
_TEST_DATA_DIRECTORIES = {"fixtures", "snapshots", "golden", "expected", "cassettes"}


class Layout:
    def __init__(self, base: Collection[str], empty: Collection[str], survey: RunnerConfig) -> None:
        """`base` has the base's paths, and `empty` those of its empty files. With no base, only
        a path's own name can make it a test. Knowing the base only ever adds tests to those."""
        rules = load_check_rules()
        # A pattern such as `*.py` matches every source file, so it identifies no test.
        names = [name for name in survey.patterns if not re.fullmatch(r"\*\.\w+", name)]
        names += [name for rule in rules for name in rule.test_files]
        self._names = re.compile("|".join(map(translate, names)))
        self._directory_names = {name for rule in rules for name in rule.test_directories}
        self._files = {*survey.files, *filter(_TEST_LIKE_NAME.search, survey.collected)}
        source = re.compile(
            "|".join([_OTHER_SOURCE, *(language.suffix for language in list_languages())])
        )
        paths = list(map(PurePosixPath, base))

        code = defaultdict(list)
        for path in paths:
            if self._is_test(path) or (source.fullmatch(path.suffix) and str(path) not in empty):
                code[path.parent].append(self._is_test(path))
        self._with_tests = {directory for directory, kinds in code.items() if any(kinds)}
        with_source = {directory for directory, kinds in code.items() if not all(kinds)}
        above_source = {
            ancestor for directory in with_source for ancestor in (directory, *directory.parents)
        }
        only_tests = {
            directory for directory, kinds in code.items() if all(kinds) and directory.name
        } - above_source

        # New files in a test-only directory are not protected: they may be new source.
        self._files |= {str(path) for path in paths if not only_tests.isdisjoint(path.parents)}
        self._files |= {
            str(path)
            for path in paths
            if path.parent in self._with_tests
            and _EXPECTATIONS.search(path.name)
            and not source.fullmatch(path.suffix)
        }

        self._directories = {
            directory for directory in only_tests if _TEST_LIKE_NAME.search(directory.name)
        } | {
            directory
            for parent in self._with_tests
            for directory in (parent, *parent.parents)
            if directory.name in _AMBIGUOUS_DIRECTORIES
            and (directory == parent or not directory.parent.name)
        }
        markers = {name for rule in rules for name in rule.project_files}
        projects = {path.parent for path in paths if path.name in markers}
        self._directories |= {project / "test" for project in projects}
        self._directories.add(PurePosixPath("test"))

    def covers(self, name: str) -> bool:
        path = PurePosixPath(name)
        return self._is_test(path) or any(map(self._is_test_directory, (path, *path.parents)))

    def _is_test(self, path: PurePosixPath) -> bool:
        return str(path) in self._files or bool(self._names.match(path.name))

    def _is_test_directory(self, directory: PurePosixPath) -> bool:
        is_near_tests = directory.parent in self._with_tests or not directory.parent.name
        return (
            directory in self._directories
            or not self._directory_names.isdisjoint(
                [directory.name, "/".join(directory.parts[-2:])]
            )
            or (is_near_tests and directory.name in _TEST_DATA_DIRECTORIES)
        )
