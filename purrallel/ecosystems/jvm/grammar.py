"""Java's syntax: the tests that a file declares, and extreme mutation of a method."""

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

_TEST_ANNOTATION = re.compile(r"@(\w+\.)*(Parameterized|Repeated)?Test\b")
_VALUES = {
    r"void$": ("", ""),
    r"[bB]oolean$": ("false", "true"),
    r"(int|Integer|short|Short|byte|Byte|char|Character)$": ("0", "1"),
    r"[lL]ong$": ("0L", "1L"),
    r"[dD]ouble$": ("0d", "1d"),
    r"[fF]loat$": ("0f", "1f"),
    r"String$": ('""', '"x"'),
    r"(List|Collection|Iterable)<.*>$": ("new java.util.ArrayList<>()",) * 2,
    r"Set<.*>$": ("new java.util.HashSet<>()",) * 2,
    r"Map<.*>$": ("new java.util.HashMap<>()",) * 2,
    r"Optional<.*>$": ("java.util.Optional.empty()",) * 2,
    "": ("null", "null"),
}
_INTERFACE_RESULTS = {
    r"\w*Consumer|Runnable": "void",
    r"\w*Predicate|BooleanSupplier": "boolean",
    r"Comparator": "int",
    r"\w*To(?P<type>Int|Long|Double)(Bi)?Function": "",
    r"(?P<type>Int|Long|Double)(\w+Operator|Supplier)": "",
}
"""The result types of standard functional interfaces. An empty one is the group `type`."""


def _find_tests(root: Node) -> Iterator[DeclaredTest]:
    for node in find(root, "method_declaration"):
        if _TEST_ANNOTATION.search(get_children(node)[0].text()):
            yield DeclaredTest(get_field_text(node, "name"), node, node)


def _empty_body(function: Function, nonzero: bool) -> Edit:
    if function.node.kind().endswith("constructor_declaration"):
        calls = find(function.body, "explicit_constructor_invocation")[:1]
        return *get_span(function.body), f"{{ {''.join(call.text() for call in calls)} }}"
    value = _get_return_value(function, nonzero)
    if not function.has_block:
        return *get_span(function.body), value or "{}"
    return insert_at_start(function.body, f" if (true) return {value};")


def _get_return_value(function: Function, nonzero: bool) -> str:
    if inner := function.returned_function:
        parameters = get_field_text(inner.node, "parameters")
        return f"{parameters} -> {_get_return_value(inner, nonzero) or '{}'}"
    return choose_return_value([_get_return_type(function)], _VALUES, nonzero)


def _get_return_type(function: Function) -> str:
    """For a lambda, read it from the functional interface that its field or method declares."""
    if function.node.kind() != "lambda_expression":
        return get_field_text(function.node, "type")
    declaration = next((node for node in function.node.ancestors() if node.field("type")), None)
    interface = declaration.field("type") if declaration else None
    name = interface.text().partition("<")[0].rpartition(".")[2] if interface else ""
    for pattern, return_type in _INTERFACE_RESULTS.items():
        if match := re.fullmatch(pattern, name):
            return return_type or match["type"].lower()
    if declared := _find_abstract_method(function, name):
        return get_field_text(declared, "type")
    type_arguments = get_children(next(iter(find(interface, "type_arguments")), None))
    return type_arguments[-1].text() if type_arguments else ""


def _find_abstract_method(function: Function, interface_name: str) -> Node | None:
    for interface in find(function.source.root, "interface_declaration"):
        if get_field_text(interface, "name") == interface_name:
            methods = find(interface, "method_declaration")
            return next((method for method in methods if not method.field("body")), None)
    return None


def _restore_body(function: Function, earlier: Function) -> Edit:
    if function.node.kind() != "method_declaration":
        return *get_span(function.body), earlier.body_text
    # Inside an `if`, the old body may end in any way and leave nothing unreachable.
    return_statement = (
        "if (true) return;" if get_field_text(function.node, "type") == "void" else ""
    )
    return insert_at_start(function.body, f" if (true) {earlier.body_text} {return_statement}")


GRAMMAR = Grammar(
    parser=lambda _: "java",
    functions=(
        "method_declaration",
        "lambda_expression",
        "constructor_declaration",
        "compact_constructor_declaration",
    ),
    literals=("decimal_integer_literal", "decimal_floating_point_literal", "string_literal"),
    branches=("if_statement", "ternary_expression", "switch_rule"),
    droppable=("expression_statement",),
    tests=_find_tests,
    empty_body=_empty_body,
    restore_body=_restore_body,
    constructors=r"[A-Z]\w*[a-z]\w*|of|create|builder|build|new[A-Z]\w*",
    catch_all_pattern=r"catch\s*\(\s*(final\s+)?(Runtime)?(Exception|Throwable)\b",
)
