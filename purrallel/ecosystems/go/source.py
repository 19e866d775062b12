"""Go source: injecting a failure into a test."""

import re

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.go.grammar import GRAMMAR
from purrallel.ecosystems.language import Indicator, Language
from purrallel.ecosystems.syntax import Source, apply_edits, find, get_span, insert_at_start


def _find_test_files(test: str, files: Files) -> list[str]:
    name = test.partition("::")[2]
    return (
        files.find_containing(f"func {name}(", "*_test.go")
        if re.fullmatch(r"Test\w*", name)
        else []
    )


def _inject_failure(test: str, text: str) -> str:
    edits = []
    for declared in Source("", text, GRAMMAR).tests:
        parameters, body = declared.node.field("parameters"), declared.node.field("body")
        if declared.name != test.partition("::")[2] or not (parameters and body):
            continue
        name = next((node.text() for node in find(parameters, "identifier")), "_")
        if name == "_":
            name = "injectedT"
            edits.append(
                (*get_span(parameters), re.sub(r"^\(\s*_?", f"({name} ", parameters.text()))
            )
        assertion = re.search(rf"\b(assert|require)\.Equal\({name},", body.text())
        imported = assertion and f'/{assertion[1]}"' in text
        line = f"{assertion[0]} 1, 2)" if assertion and imported else f'{name}.Error("injected")'
        edits.append(insert_at_start(body, f" {line};"))
    return apply_edits(text, edits)


GO = Language(
    suffix=r"\.go",
    grammar=GRAMMAR,
    find_test_files=_find_test_files,
    inject_failure=_inject_failure,
    indicators={
        Indicator.DETECTS_TESTS: r'\btesting\.Testing\( | Lookup\("test\. | os\.Args.*"[.-]test',
        Indicator.WRITES_REPORT: r"---\ PASS:",
    },
    suppressions=r"(?://|/\*)\s*(?:nolint | lint:(?:file-)?ignore).*",
)
