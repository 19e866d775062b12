"""Go's syntax: the tests that a file declares, and extreme mutation of a function."""

import re
from collections.abc import Iterator

from purrallel.ecosystems.syntax import (
    DeclaredTest,
    Edit,
    Function,
    Grammar,
    Node,
    find,
    get_children,
    get_field_text,
    get_span,
    insert_at_start,
)

_NUMBER = re.compile(r"u?int\d*|float\d+|byte|rune|time\.Duration")


def _find_tests(root: Node) -> Iterator[DeclaredTest]:
    for node in find(root, "function_declaration"):
        name = get_field_text(node, "name")
        if name.startswith("Test") and ".T)" in get_field_text(node, "parameters"):
            yield DeclaredTest(name, node, node)


def _empty_body(function: Function, nonzero: bool) -> Edit | None:
    if function.is_computed:  # Its signature is not written here.
        return None
    return insert_at_start(function.body, f" if true {{ {_build_return(function, nonzero)} }};")


def _build_return(function: Function, nonzero: bool) -> str:
    if inner := function.returned_function:  # A test that only compares with nil must still pass.
        signature = function.source.text[get_span(inner.node)[0] : get_span(inner.body)[0]]
        return f"return {signature}{{ {_build_return(inner, nonzero)} }}"
    return (
        f"return {', '.join(_build_value(kind, nonzero) for kind in _get_result_types(function))}"
    )


def _get_result_types(function: Function) -> list[str]:
    result = function.node.field("result")
    if result is None or result.kind() != "parameter_list":
        return [result.text()] if result else []
    return [
        get_field_text(parameter, "type")
        for parameter in get_children(result)
        for _ in parameter.field_children("name") or [parameter]
    ]


def _build_value(kind: str, nonzero: bool) -> str:
    """An error is always nil, since a function that does nothing does not fail."""
    if kind.startswith("*"):
        return f"new({kind[1:]})"
    if kind.startswith("[]"):
        return f"make({kind}, {int(nonzero)})"
    if kind.startswith("map["):
        return f"make({kind})"
    nonzero_values = {"bool": "true", "string": '"x"', "any": "1", "interface{}": "1"}
    if nonzero and (kind in nonzero_values or _NUMBER.fullmatch(kind)):
        return nonzero_values.get(kind, "1")
    return f"*new({kind})"


def _restore_body(function: Function, earlier: Function) -> Edit:
    return_statement = "" if _get_result_types(function) else "return"
    return insert_at_start(
        function.body, f" if true {{ {earlier.body_text}; {return_statement} }};"
    )


GRAMMAR = Grammar(
    parser=lambda _: "go",
    functions=("function_declaration", "method_declaration", "func_literal"),
    literals=("int_literal", "float_literal", "interpreted_string_literal", "raw_string_literal"),
    branches=("if_statement", "expression_case", "keyed_element"),
    droppable=("expression_statement", "assignment_statement", "inc_statement", "dec_statement"),
    tests=_find_tests,
    empty_body=_empty_body,
    restore_body=_restore_body,
    constructors=r"[Nn]ew([A-Z]\w*)?",
    catch_all_pattern=r"\brecover\(\)",
    bindings=("var_spec",),
)
