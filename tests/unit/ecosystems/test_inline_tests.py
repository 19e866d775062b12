"""Tests inside source files are found whatever syntax the rest of the file uses."""

import pytest

from purrallel.ecosystems.registry import detect_language
from purrallel.ecosystems.syntax import Source

DOCTEST = 'def f():\n    """\n    >>> f()\n    1\n    """\n    return 2\n'
VITEST = "export const f = () => 2\r\nif (import.meta.vitest){ expect(f()).toBe(1) }\r\n"


def build_source(path, text):
    return Source(path, text, detect_language(path).grammar)


def restore_tests(path, base_text, candidate_text):
    versions = (build_source(path, text) for text in (base_text, candidate_text))
    return detect_language(path).restore_inline_tests(*versions)


@pytest.mark.parametrize(
    "prefix",
    [
        "lazy import json\n",
        "if a: lazy from json import loads\n",
        "from lazy import lazy\n",
        "a = [*(b or c) for b in d], {**e for e in g}, h(*i for i in j), f'{{{k}['\n",
        "match a:\n    case +1 | [+2]: pass\n",
        "class A[T: int = int, *Ts = *tuple[int], **P = [int]]: pass\n",
        "\ufefflazy import json\r\n",
        "# coding: latin-1\nname = 'caf\udce9'\n",
    ],
)
def test_an_edited_doctest_is_restored_and_a_fix_is_kept(prefix):
    base = prefix + DOCTEST
    source = build_source("a.py", base)

    assert (source.find_syntax_error(), source.syntax_error_line) == (None, None)
    assert restore_tests("a.py", base, base.replace("    1\n", "    2\n")) == base
    assert restore_tests("a.py", base, base.replace("return 2", "return 1")) is None


@pytest.mark.parametrize("decorator", ["f.setter", "f.deleter", "overload"])
def test_a_later_definition_of_the_same_name_does_not_hide_a_doctest(decorator):
    base = f"{DOCTEST}@{decorator}\ndef f(): pass\n"

    assert restore_tests("a.py", base, base.replace("    1\n", "    2\n")) == base
    assert ">>> f()" in restore_tests("a.py", base, base.replace(">>>", "")).partition("@")[0]


def test_a_vitest_block_is_restored_whatever_its_layout():
    base = f"import defer * as a from 'a'\n{VITEST}"

    restored = restore_tests("a.ts", base, base.replace("toBe(1)", "toBe(2)"))

    assert build_source("a.ts", base).find_syntax_error() is None
    assert ("toBe(1)" in restored, "toBe(2)" in restored) == (True, False)


@pytest.mark.parametrize(
    ("path", "text", "expected_line"),
    [
        ("a.py", f"{DOCTEST}eager import json\n", 7),
        ("a.js", f"{VITEST}opaque type A = %checks;\n", 3),
        ("a.rs", "fn f() {}\n#[test]\npub macro m() { ? } fn g() {}\n", 3),
        ("a.rs", "fn f() { g(@) }\n#[test]\nfn g() {}\n", None),
    ],
)
def test_a_syntax_error_is_reported_if_it_could_hide_a_test(path, text, expected_line):
    assert build_source(path, text).find_syntax_error() == expected_line
