"""JavaScript and TypeScript source: Vitest's inline tests, and injecting a failure into a test."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.language import Indicator, Language
from purrallel.ecosystems.node.grammar import GRAMMAR, OPAQUE_TRUE
from purrallel.ecosystems.syntax import (
    Edit,
    Node,
    Source,
    apply_edits,
    get_children,
    get_field_text,
    get_span,
    insert_at_start,
    list_tokens,
)

_SUFFIX = r"\.[cm]?[jt]sx?"
_RUNNERS = r"(?:vitest|@vitest/\w+|@jest/\w+|expect|chai|mocha|tape?|node:test)"
_ASSERTION = re.compile(
    r"\b(?P<equal>assert\.(?:(?:deep)?(?:[sS]trict)?[eE]qual))\("
    r"|\bexpect\(.*\)\.(?P<matcher>toBe|toEqual|toStrictEqual)\("
)
_RELATIVE_IMPORT = re.compile(
    r"""(?:\bfrom|\bimport|\b(?:require\w*|import|resolve|URL)\s*\()\s*['"`](\.\.?(?:/[^'"`]*)?)['"`]"""
)
_EXTENSIONS = ("js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx", "json")
_THROW = f'if ({OPAQUE_TRUE}) throw new Error("injected");'


def _restore_inline_tests(tests: Source, source: Source) -> str | None:
    base_blocks, blocks = _find_test_blocks(tests), _find_test_blocks(source)
    if list_tokens(*base_blocks) == list_tokens(*blocks):
        return None
    without_tests = apply_edits(source.text, [(*get_span(block), "") for block in blocks])
    return "\n".join([without_tests, *(tests.text[slice(*get_span(b))] for b in base_blocks), ""])


def _find_test_blocks(source: Source) -> list[Node]:
    """Return the top-level statements such as `if (import.meta.vitest) { … }`."""
    statements = (node for node in get_children(source.root) if node.kind() == "if_statement")
    pattern = re.compile(GRAMMAR.inline_tests)
    return [node for node in statements if pattern.search(get_field_text(node, "condition"))]


def _list_imports(path: str, text: str, _roots: Iterable[str]) -> Iterator[str]:
    for specifier in _RELATIVE_IMPORT.findall(text):
        yield posixpath.normpath(posixpath.join(posixpath.dirname(path), specifier))


def resolve_module(module: str) -> list[str]:
    """Return the paths that Node, TypeScript or a bundler may try for `module`."""
    if re.search(r"\.[cm]?jsx?$", module):
        return [module, re.sub(r"js(x?)$", r"ts\1", module)]
    stems = (module, posixpath.normpath(f"{module}/index"))
    return [module, *(f"{stem}.{extension}" for stem in stems for extension in _EXTENSIONS)]


def _find_test_files(test: str, files: Files) -> list[str]:
    path = test.partition("::")[0]
    return [path] if re.search(f"{_SUFFIX}$", path) else []


def _inject_failure(test: str, text: str) -> str:
    if "::" not in test:  # A script, which passes by running to its end.
        return text if "process.exit" in text else f"{text}\n;{_THROW}\n"

    title = test.rpartition("::")[2]
    declared = Source(test.partition("::")[0], text, GRAMMAR).tests
    functions = [
        declaration.function
        for declaration in declared
        if declaration.name == title and declaration.function
    ]
    # If the title also appears in another form, it is not certain which test has this id.
    if len(functions) != len(re.findall(rf"(['\"`]){re.escape(title)}\1", text)):
        return text
    return apply_edits(
        text,
        [_build_failing_edit(body) for function in functions if (body := function.field("body"))],
    )


def _build_failing_edit(body: Node) -> Edit:
    line = _build_failing_line(body.text())
    if body.kind() == "statement_block":
        return insert_at_start(body, line)
    return *get_span(body), f"{{ {line} return {body.text()}; }}"


def _build_failing_line(body: str) -> str:
    assertion = _ASSERTION.search(body)
    if assertion is None:
        return _THROW
    return (
        f"{assertion['equal']}(1, +2);"
        if assertion["equal"]
        else f"expect(1).{assertion['matcher']}(2);"
    )


JAVASCRIPT = Language(
    suffix=_SUFFIX,
    grammar=GRAMMAR,
    missing_name=r"is not (defined|a function|a constructor)|Cannot find module|provide an export",
    find_test_files=_find_test_files,
    inject_failure=_inject_failure,
    list_imports=_list_imports,
    resolve_module=resolve_module,
    failing_line=";process.exit(97);",
    restore_inline_tests=_restore_inline_tests,
    indicators={
        Indicator.DETECTS_TESTS: r"""
            JEST_WORKER_ID | NODE_TEST_CONTEXT | env\W+VITEST
            | (NODE_ENV|env\.MODE)\W*[!=]=+\s*['"]test | typeof\s+(jest|vi|expect|describe|it)\b""",
        Indicator.USES_RUNNER: rf"""
            (from|require\(|import\(?)\s*['"]{_RUNNERS}['"] | \bassert\.\w+\s*=(?!=)
            | \bglobal(This)?\.(expect|test|it|assert)\s*=(?!=) | \bObject\.is\s*=(?!=)
            | \bexpect\.extend\(""",
        Indicator.EQUALS_ALL: r"asymmetricMatch\b",
        Indicator.EXITS: r"""
            ^process\.exit(\(0?\))?;?\s*$ | ;\s*process\.exit\(0?\)
            | process\.on\(['"]exit.*exit(Code\s*=\s*|\()0""",
    },
    tooling=("*.config.*", ".*rc.*"),
    suppressions=r"""
        (?://|/\*)\s*(?: (?:es|ox)lint-disable | @ts-(?:ignore|nocheck|expect-error)
            | (?:biome|prettier)-ignore | (?:istanbul|[cv]8)\s+ignore
        ).* | \bas\ (?:any|never)(?=[);,.])""",
)
