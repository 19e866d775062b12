"""C and C++ source: injecting a failure into a test."""

import re

from purrallel.ecosystems.cmake.cmakelists import SUFFIX, find_test_sources
from purrallel.ecosystems.files import Files
from purrallel.ecosystems.language import Indicator, Language
from purrallel.ecosystems.syntax import apply_edits, find, get_field_text, get_span, parse

_INJECTED_MARKER = "/* injected failure */"


def _find_test_files(test: str, files: Files) -> set[str]:
    if "::" in test:
        return set()
    sources = find_test_sources(files)
    if "." in test and test not in sources:
        return sources.get("", set())
    # A script that adds its tests in a loop usually names them after their files.
    pattern = re.compile(rf"(.*/)?tests?/(.*/)?{re.escape(test)}{SUFFIX}")
    return sources.get(test, set(filter(pattern.fullmatch, files.entries)))


def _inject_failure(test: str, text: str) -> str:
    suite, _, name = map(re.escape, test.partition("."))
    if declared := re.search(rf"(?m)^TEST(_F)?\(\s*{suite},\s*{name}\s*\)\s*\{{", text):
        return f"{text[: declared.end()]} EXPECT_EQ(1, 2);{text[declared.end() :]}"
    if _INJECTED_MARKER in text:  # Several tests may run one program.
        return f"{text}\n"
    return text if re.search(r"(?m)^TEST|\b_?[eE]xit\s*\(", text) else _inject_failing_exit(text)


def _inject_failing_exit(text: str) -> str:
    """Make `main` fail as it returns, since only the exit code decides the result. This also
    detects source that exits early."""
    for function in find(parse(text, "cpp"), "function_definition"):
        body = function.field("body")
        if body and re.match(r"main\s*\(", get_field_text(function, "declarator")):
            if find(body, "lambda_expression") or "fork" in text:
                return text
            returns = find(body, "return_statement")
            only_asserts = "assert(" in body.text() and "NDEBUG" not in text
            only_asserts &= all(
                re.fullmatch(r"return (0|EXIT_SUCCESS);", e.text()) for e in returns
            )
            end = "assert(1 == 2); return 0;" if only_asserts else "return 97;"
            last = get_span(body)[1] - 1
            edits = [
                (*get_span(statement), f"{{ (void)({statement.text()[6:-1]}); {end} }}")
                for statement in returns
            ]
            return apply_edits(text, [*edits, (last, last, f"{_INJECTED_MARKER} {end} ")])
    return text


C = Language(
    suffix=SUFFIX,
    find_test_files=_find_test_files,
    inject_failure=_inject_failure,
    indicators={
        Indicator.DETECTS_TESTS: r"CTEST_INTERACTIVE_DEBUG_MODE",
        Indicator.USES_RUNNER: r"^\#\s*(undef|define)\s+(assert|(EXPECT|ASSERT)_(EQ|TRUE))\b",
    },
    suppressions=r"//\s*NOLINT.*",
)
