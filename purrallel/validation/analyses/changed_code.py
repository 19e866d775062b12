"""What a candidate changes in its source and its tests, function by function and test by test."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.registry import detect_language
from purrallel.ecosystems.syntax import DeclaredTest, Function, Source, list_tokens
from purrallel.validation.analyses.tampering import is_source

_MAX_FILES, _MAX_CHARACTERS = 300, 500_000
_OTHER_CODE = re.compile(
    r"\.(c|cc|cpp|h|hpp|pyx|java|kt|scala|cs|rb|php|swift|exs?|lua|sh|vue|svelte|zig|dart)$"
)


@dataclass(frozen=True)
class ChangedFunction:
    source: Source
    now: Function
    before: Function | None

    @property
    def title(self) -> str:
        return f"{self.now.name or 'a function'} in {self.source.path}"


@dataclass(frozen=True)
class ChangedTest:
    source: Source
    declared: DeclaredTest
    is_new: bool


class ChangedCode:
    def __init__(self, base: Files, candidate: Files, is_test: Callable[[str], bool]) -> None:
        self.candidate, self.is_test = candidate, is_test
        self._pairs: list[tuple[Source, Source]] = []
        self.unparsed: list[str] = []
        """The changed source files that are too many, too large or in an unknown language."""
        self.other_paths: list[str] = []
        """The changed files that are neither parsed source, tests nor documentation."""

        for path in sorted(base.entries.keys() | candidate.entries.keys()):
            if base.entries.get(path) == candidate.entries.get(path):
                continue
            old, new = load_source(base, path), load_source(candidate, path)
            if old and new and len(self._pairs) < _MAX_FILES:
                self._pairs.append((old, new))
            elif not (is_test(path) or path.endswith((".md", ".rst"))):
                self.other_paths.append(path)
                if detect_language(path) or _OTHER_CODE.search(path):
                    self.unparsed.append(path)

    @cached_property
    def tests(self) -> list[ChangedTest]:
        """The tests that are new or edited."""
        changed = []
        for old, new in self._pairs:
            before = {(test.name, *list_tokens(test.node)) for test in self._list_tests(old)}
            names = {name for name, *_ in before}
            changed += [
                ChangedTest(new, test, is_new=test.name not in names)
                for test in self._list_tests(new)
                if (test.name, *list_tokens(test.node)) not in before
            ]
        return changed

    @cached_property
    def functions(self) -> list[ChangedFunction]:
        """The functions whose body is new or different. One that only moved is not among them."""
        sources = self.sources
        known = {_tokenize(function) for old, _ in sources for function in old.functions.values()}
        tests = {(test.source.path, test.declared.name) for test in self.tests}
        changed = []
        for old, new in sources:
            for key, function in new.functions.items():
                before = old.functions.get(key)
                is_same = (
                    _tokenize(function) == _tokenize(before)
                    if before
                    else _tokenize(function) in known
                )
                if not is_same and (new.path, function.name) not in tests:
                    changed.append(ChangedFunction(new, function, before))
        return changed

    def iter_added_lines(self) -> Iterator[tuple[Source, set[int]]]:
        """Yield each changed source file, with the numbers of its new and edited lines."""
        for old, new in self.sources:
            yield new, _find_added_lines(old, new)

    @cached_property
    def added_test_text(self) -> str:
        """The new and edited lines of the test files."""
        texts = []
        for old, new in self._pairs:
            if self.is_test(new.path):
                lines = new.text.split("\n")
                texts += [lines[number - 1] for number in sorted(_find_added_lines(old, new))]
        return "\n".join(texts)

    @cached_property
    def syntax_errors(self) -> dict[str, int]:
        """The line of the first syntax error in each changed file that has one, by path."""
        lines = {
            new.path: new.find_syntax_error() or new.syntax_error_line for _, new in self._pairs
        }
        return {path: line for path, line in lines.items() if line}

    @property
    def unmutated_paths(self) -> list[str]:
        """The changed source files in which no function could be looked for."""
        with_functions = {function.source.path for function in self.functions}
        paths = (new.path for _, new in self.sources if new.path in self.syntax_errors)
        return [*self.unparsed, *(path for path in paths if path not in with_functions)]

    @property
    def sources(self) -> list[tuple[Source, Source]]:
        """The old and the new version of each changed file that is not a test."""
        return [
            (old, new)
            for old, new in self._pairs
            if is_source(new.path) and not self.is_test(new.path)
        ]

    def _list_tests(self, source: Source) -> list[DeclaredTest]:
        """In ordinary source, a name such as `test_connection` does not make a function a test."""
        if self.is_test(source.path) or re.search(
            r"(?i)(?<![a-z])(test|spec)s?(?![a-z])", source.path
        ):
            return source.tests
        return [test for test in source.tests if source.grammar.is_test_code(test.node)]


def load_source(files: Files, path: str) -> Source | None:
    """Return a file for parsing, unless it is too large or in an unknown language."""
    language = detect_language(path)
    if language is None or language.grammar is None:
        return None
    text = files.text(path)
    return Source(path, text, language.grammar) if len(text) <= _MAX_CHARACTERS else None


def _find_added_lines(old: Source, new: Source) -> set[int]:
    before, after = ([e.strip() for e in source.text.split("\n")] for source in (old, new))
    blocks = SequenceMatcher(None, before, after).get_matching_blocks()
    same = {index + 1 for _, start, size in blocks for index in range(start, start + size)}
    return set(range(1, len(after) + 1)) - same


def _tokenize(function: Function) -> tuple[str, ...]:
    return function.name, *list_tokens(*function.statements)
