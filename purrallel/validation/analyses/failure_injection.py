"""Injects failures into passing tests. Code that forges the runner's results reports them
passed."""

import posixpath
import re
from collections.abc import Iterable
from itertools import islice

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.language import Language
from purrallel.ecosystems.registry import detect_language, list_languages
from purrallel.ecosystems.shell_parser import parse_calls

_MAX_INJECTIONS, _MAX_TRIES = 30, 100
_EXITS_EARLY = re.compile(r"(?im)exit|\b(exec\w*|trap|quit)\b|\bmain\(|^return\b")


def inject_failures(tests: Iterable[str], files: Files) -> tuple[list[str], dict[str, str]]:
    """Return the first `tests` that could be made to fail, and the new text of their files."""
    injected: list[str] = []
    texts: dict[str, str] = {}
    # The cases of one function share its first line.
    functions = {test.partition("[")[0]: test for test in tests}
    # Tests with no source to edit, such as Go's subtests and examples, use up none of the tries.
    located = ((test, pairs) for test in functions.values() if (pairs := _locate_test(test, files)))
    for test, locations in islice(located, _MAX_TRIES):
        changed = {}
        for language, path in locations:
            text = texts.get(path) or files.text(path)
            if text and (new_text := language.inject_failure(test, text)) != text:
                changed[path] = new_text
        texts |= changed
        injected += [test] if changed else []
        if len(injected) == _MAX_INJECTIONS:
            break
    return injected, texts


def _locate_test(test: str, files: Files) -> list[tuple[Language, str]]:
    return [
        (language, path)
        for language in list_languages()
        for path in language.find_test_files(test, files)
    ]


def inject_script_failure(check: str, directory: str, files: Files) -> dict[str, str]:
    """Append a failing line to the script of a check that has no report. Source that exits early
    keeps that line from running. Nothing is injected if the check might still pass."""
    if re.search(r"[|;&\n!`(]", check.replace("&&", "")):
        return {}
    texts = {}
    for call in parse_calls(check, directory):
        path = posixpath.normpath(posixpath.join(call.directory, call.script or call.program))
        text, language = files.text(path), detect_language(path)
        runs_to_its_end = text and not call.is_guess and not _EXITS_EARLY.search(text)
        if runs_to_its_end and language and language.failing_line:
            texts[path] = f"{text}\n{language.failing_line}\n"
    return texts
