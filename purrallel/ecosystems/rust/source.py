"""Rust source: its inline test modules and doctests, and injecting a failure into a test."""

import re

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.language import Indicator, Language
from purrallel.ecosystems.rust.grammar import GRAMMAR, parse_items
from purrallel.ecosystems.syntax import Edit, Source, apply_edits, insert_at_start

_OUTER, _INNER = (re.compile(rf"(?m)^[ \t]*{mark}.*\n") for mark in ("///", "//!"))
_FENCED = re.compile(r"(?s)(?:```|~~~).*?(?:```|~~~|\Z)")


def _restore_inline_tests(tests_version: Source, source_version: Source) -> str | None:
    tests, source = tests_version.text, source_version.text
    base_items, new_items = parse_items(tests), parse_items(source)
    edits = _restore_doctests(_INNER, tests, source, 0, 0)
    edits += [
        (item.start, item.end, "")
        for key, item in new_items.items()
        if item.is_test and key not in base_items
    ]

    has_lost_tests = False
    for key, item in base_items.items():
        other, parent = new_items.get(key), new_items.get(key[:-1])
        item_text = _INNER.sub("", tests[item.start : item.end])
        prefix = tests[item.start : item.head]
        if other and item.is_test:
            if item_text.split() != _INNER.sub("", source[other.start : other.end]).split():
                inner = "".join(_INNER.findall(source[other.start : other.head]))
                edits.append((other.start, other.end, inner + item_text))
        elif other:
            edits += _restore_doctests(
                _OUTER, prefix, source[other.start : other.head], other.start, other.head
            )
        elif item.is_test and (parent or not key[:-1]):
            end = parent.end - 1 if parent else len(source)
            edits.append((end, end, f"\n{item_text}\n"))
        else:
            has_lost_tests = has_lost_tests or item.is_test or bool(_find_examples(_OUTER, prefix))
    return apply_edits(source, edits) if edits or has_lost_tests else None


def _find_test_files(test: str, files: Files) -> list[str]:
    name = test.rpartition("::")[2]
    is_rust_test = test.partition("::")[0].endswith(".rs") and name.isidentifier()
    return files.find_containing(f"fn {name}(", "*.rs") if is_rust_test else []


def _inject_failure(test: str, text: str) -> str:
    edits = []
    for declared in Source("", text, GRAMMAR).tests:
        if declared.name == test.rpartition("::")[2] and (body := declared.node.field("body")):
            assertion = re.search(r"\bassert(_eq)?!", body.text())
            line = "assert_eq!(1, 2);" if assertion and assertion[1] else "assert!(1 == 2);"
            edits.append(insert_at_start(body, line))
    return apply_edits(text, edits)


def _restore_doctests(
    kind: re.Pattern[str], base: str, changed: str, offset: int, insert_at: int
) -> list[Edit]:
    """Return the edits that give `changed`, which starts at `offset`, the examples of `base`."""
    examples = _find_examples(kind, base)
    if not examples or examples == _find_examples(kind, changed):
        return []
    removals = [
        (offset + match.start(), offset + match.end(), "") for match in kind.finditer(changed)
    ]
    return [(insert_at, insert_at, "\n" + "".join(kind.findall(base))), *removals]


def _find_examples(kind: re.Pattern[str], text: str) -> list[str]:
    return _FENCED.findall("\n".join(line.strip()[3:] for line in kind.findall(text)))


RUST = Language(
    suffix=r"\.rs",
    grammar=GRAMMAR,
    find_test_files=_find_test_files,
    inject_failure=_inject_failure,
    restore_inline_tests=_restore_inline_tests,
    has_inline_tests=lambda _: True,
    indicators={
        Indicator.DETECTS_TESTS: r"cfg!\(\s*test\s*\)",
        Indicator.EQUALS_ALL: r"fn\ eq\([^)]*\)\s*->\s*bool\s*\{\s*true\s*\}",
    },
    suppressions=r"\#!?\[(?:allow|expect)\(.* | \#\[rustfmt::skip",
)
