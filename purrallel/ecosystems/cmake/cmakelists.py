"""Reading `CMakeLists.txt`: which files are tests, and which commands only describe the source."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache

from purrallel.ecosystems.build_scripts import merge_allowed_edits
from purrallel.ecosystems.files import Files

SUFFIX = r"\.(c|cc|cpp|cxx|h|hh|hpp)"

_TOKEN = re.compile(r'(?s)#?\[(=*)\[.*?(?:\]\1\]|\Z)|#[^\n]*|"(?:\\.|[^"\\])*+"|\\.|\s+|\w+|.')
_TEST_NAME = re.compile(r"(?i:(?<![a-z])(unit|doc|g|c)?test)|Test")
_SOURCE_COMMAND = re.compile(
    r"(?is)(add_(library|executable|subdirectory)|target_(sources|link_libraries)|find_package"
    r"|(target_)?include_directories|project|install)\(.*"
    r"|(set\(|list\(\s*APPEND)\s*(?!CMAKE|CTEST)\w*(SRC|SOURCE|HEADER|HDR|VERSION).*"
)
_DISCOVERY_COMMANDS = ("gtest_discover_tests", "catch_discover_tests", "doctest_discover_tests")


def split_commands(text: str) -> list[str]:
    """Split a script into its commands, without comments, and with single spaces."""
    commands, command, depth = [], list[str](), 0
    for token in (match[0] for match in _TOKEN.finditer(text)):
        if not (token.isspace() or token.startswith("#")):
            command.append(token)
        elif depth and command[-1] not in ("(", " "):
            command.append(" ")
        depth += (token == "(") - (token == ")")
        if token == ")" and depth <= 0:
            commands.append("".join(command).removesuffix(")").rstrip() + ")")
            command, depth = [], 0
    return [*commands, "".join(command)] if command else commands


def _split_words(command: str) -> list[str]:
    name, _, rest = command.partition("(")
    return [name.lower(), *re.findall(r'[^\s"()]+', rest)]


def restore_settings(base: str, candidate: str, _keys: Collection[str]) -> str | None:
    """Keep the candidate's targets, sources and libraries, and the base's every other command."""
    old, new = split_commands(base), split_commands(candidate)
    targets = {
        target for command in (*old, *new) for _, target in _iter_tests(_split_words(command))
    }
    affects_tests = {command: _is_test_command(command, targets) for command in (*old, *new)}

    # A test target may gain source files, provided that it loses none.
    for command in filter(_SOURCE_COMMAND.fullmatch, set(new) - set(old)):
        words = _split_words(command)
        for index, earlier in enumerate(old):
            before = _split_words(earlier) if earlier.startswith(command.partition("(")[0]) else []
            is_superset = before[:2] == words[:2] and set(before) <= set(words)
            if is_superset and not _TEST_NAME.search(" ".join(set(words) - set(before))):
                old[index] = command
    return merge_allowed_edits(
        old, new, lambda e: bool(_SOURCE_COMMAND.fullmatch(e)) and not affects_tests[e]
    )


def _is_test_command(command: str, targets: Collection[str]) -> bool:
    return bool(_TEST_NAME.search(command)) or any(e in targets for e in _split_words(command)[1:2])


def _iter_tests(words: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the name of a test that a command adds, and the target that it runs."""
    if words[0] == "add_test":
        operands = [word for word in words[1:] if word not in ("NAME", "COMMAND")]
        if operands[1:]:
            yield operands[0], re.sub(r"\$<TARGET_FILE:(.*)>|.*/", r"\1", operands[1])
    elif words[0] in _DISCOVERY_COMMANDS and words[1:]:
        yield "", words[1]


@lru_cache(maxsize=8)
def find_test_sources(files: Files) -> dict[str, set[str]]:
    """Return each test's source files by its name. The key "" has those of tests that are
    discovered at run time, and of `WILL_FAIL` tests."""
    sources, tests = defaultdict[str, set[str]](set), list[tuple[str, str]]()
    inverted = set[str]()
    for path in files.tree.match_paths("CMakeLists.txt"):
        for words in map(_split_words, split_commands(files.text(path))):
            tests += _iter_tests(words)
            inverted |= set(words) if "WILL_FAIL" in words else set()
            if words[0] in ("add_executable", "target_sources") and words[1:]:
                paths = (posixpath.join(posixpath.dirname(path), name) for name in words[2:])
                sources[words[1]] |= set(map(posixpath.normpath, paths)) & files.entries.keys()

    files_by_test = defaultdict[str, set[str]](set)
    for name, target in tests:
        test_files = set(filter(_TEST_NAME.search, sources[target]))
        if not test_files and re.search(
            "(?i)test|spec|check|verify", " ".join([target, *sources[target]])
        ):
            test_files = {
                file for file in sources[target] if re.search(r"\bmain\s*\(", files.text(file))
            }
        files_by_test[name] |= set() if name in inverted else test_files
        files_by_test[""] |= test_files if name in inverted else set()
    return files_by_test
