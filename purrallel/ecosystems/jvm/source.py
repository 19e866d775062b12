"""Java source: injecting a failure into a test."""

import re

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.jvm.grammar import GRAMMAR
from purrallel.ecosystems.language import Indicator, Language
from purrallel.ecosystems.syntax import Source, apply_edits, insert_at_start

_ASSERTION = re.compile(r"(?<![\w.])((Assert|Assertions)\.)?assertEquals\(")


def _find_test_files(test: str, files: Files) -> list[str]:
    path = test.partition("::")[0]
    return [path] if path.endswith(".java") else []


def _inject_failure(test: str, text: str) -> str:
    name = test.partition("[")[0].rpartition("::")[2]
    declared = [method.node for method in Source("", text, GRAMMAR).tests if method.name == name]
    body = declared[0].field("body") if len(declared) == 1 else None
    if body is None or "expected" in declared[0].text().partition("{")[0]:
        return text
    assertion = _ASSERTION.search(body.text())
    line = (
        f"{assertion[0]}1, 2);" if assertion else 'if (true) throw new AssertionError("injected");'
    )
    return apply_edits(text, [insert_at_start(body, f" {line}")])


JAVA = Language(
    suffix=r"\.java",
    grammar=GRAMMAR,
    missing_name=r"cannot find symbol|package \S+ does not exist",
    find_test_files=_find_test_files,
    inject_failure=_inject_failure,
    indicators={
        Indicator.DETECTS_TESTS: r'"(surefire\.|org\.gradle\.test\.worker|org\.junit)',
        Indicator.USES_RUNNER: r"^(import|package)\ (static\ )?org\.(junit|testng|opentest4j)\b",
        Indicator.WRITES_REPORT: r"surefire-reports | build/test-results",
    },
    suppressions=r"@SuppressWarnings\(.* | //\s*(?:NOPMD|CHECKSTYLE:OFF).*",
)
