"""JavaScript's and TypeScript's syntax: declared tests, and extreme mutation of a function."""

import re
from collections.abc import Iterator

from purrallel.ecosystems.syntax import (
    DeclaredTest,
    Edit,
    Function,
    Grammar,
    Node,
    choose_return_value,
    find,
    get_children,
    get_field_text,
    get_span,
    insert_at_start,
)

_EXPRESSIONS = ("arrow_function", "function_expression", "generator_function")
_TEST_CALL = re.compile(r"(x?(test|it)|t\.test)(\.(skip|only|todo|concurrent|serial))*")
# `undefined` is excluded, since a test with only `toBeDefined` would kill that mutant.
_VALUES = {
    r"array|Array<|.*\[\]$": ("[]", "[1]"),
    r"object|Record<": ("({})", "({ x: 1 })"),
    r"(template_)?string": ('""', '"x"'),
    r"boolean|true|false": ("false", "true"),
    r"(new )?Promise\b": ("Promise.resolve(0)", "Promise.resolve(1)"),
    r"this$": ("this", "this"),
    r"number": ("0", "1"),
}
_UNSUPPORTED_SYNTAX = (
    r"(?P<prefix>\bimport\s+)(?P<mask>defer(?=\s*\*)|source(?=\s+[\w$]+\s+from\b))",
    r"(?P<prefix>\bimport)(?P<mask>\.(defer|source))(?=\()",
    r"(?P<prefix>\bexport\s+)(?P<mask>type)(?=\s*\*)",
    r"""(?P<prefix>\bfrom\s*["'][^"'\n]*["'] *)(?P<mask>with\s*\{[^{}]*\})""",
)
OPAQUE_TRUE = "Date.now()"
"""A true condition that a compiler cannot see through, so that it finds no code unreachable."""


def _find_tests(root: Node) -> Iterator[DeclaredTest]:
    for call in find(root, "call_expression"):
        arguments = get_children(call.field("arguments"))
        if not (arguments and _TEST_CALL.fullmatch(get_field_text(call, "function"))):
            continue
        title = arguments[0]
        if title.kind().endswith("string") and not re.search(r"\\|\$\{", title.text()):
            function = next((node for node in arguments if node.kind() in _EXPRESSIONS), None)
            yield DeclaredTest(title.text()[1:-1], call, function)


def _empty_body(function: Function, nonzero: bool) -> Edit | None:
    body, cast = function.body, " as never" if re.search(r"tsx?$", function.source.path) else ""
    if function.is_computed:  # The original stays, since the compiler needs its type.
        return *get_span(
            body
        ), f"({OPAQUE_TRUE} ? {_build_stub(str(int(nonzero)))}{cast} : {body.text()})"

    value = _get_return_value(function, nonzero) + cast
    if not function.has_block:
        return *get_span(body), f"({OPAQUE_TRUE} ? {value} : {body.text()})"

    line = f"if ({OPAQUE_TRUE}) return {value if function.returned_values else ''};"
    if nonzero and function.find_own_nodes("yield_expression"):
        line = f"if ({OPAQUE_TRUE}) {{ yield 1{cast}; return; }}"
    calls_super = [node for node in function.statements if node.text().startswith("super(")]
    if calls_super:
        end = get_span(calls_super[0])[1]
        return end, end, f";{line}"
    return insert_at_start(body, line)


def _get_return_value(function: Function, nonzero: bool) -> str:
    if inner := function.returned_function:
        return _build_stub(_get_return_value(inner, nonzero))
    hints = [get_field_text(function.node, "return_type").lstrip(": ")]
    hints += [
        value.text() if value.kind().endswith("expression") else value.kind()
        for value in reversed(function.returned_values)
    ]
    return choose_return_value(hints, _VALUES, nonzero)


def _build_stub(return_value: str) -> str:
    return f"(function () {{ return {return_value}; }})"


def _mask_syntax(text: str) -> str:
    """Blank the `mask` group of each match of `_UNSUPPORTED_SYNTAX`."""
    for pattern in _UNSUPPORTED_SYNTAX:
        text = re.sub(
            pattern, lambda match: match["prefix"] + re.sub(".", " ", match["mask"]), text
        )
    return text


GRAMMAR = Grammar(
    # TSX is a superset of JavaScript, but reads TypeScript's `<Type>value` as an element.
    parser=lambda path: "typescript" if path.endswith("ts") else "tsx",
    functions=(
        *_EXPRESSIONS,
        "function_declaration",
        "generator_function_declaration",
        "method_definition",
    ),
    literals=("number", "string", "template_string"),
    branches=("if_statement", "ternary_expression", "switch_case", "pair"),
    droppable=("expression_statement", "throw_statement"),
    tests=_find_tests,
    empty_body=_empty_body,
    restore_body=lambda function, earlier: (*get_span(function.body), earlier.body_text),
    constructors=r"constructor",
    catch_all_pattern=r"\bcatch\b",
    bindings=("variable_declarator", "assignment_expression", "pair", "public_field_definition"),
    inline_tests=r"import\s*\.\s*meta\s*\??\.\s*vitest",
    mask_syntax=_mask_syntax,
)
