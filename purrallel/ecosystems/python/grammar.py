"""Python's syntax: the tests that a file declares, and extreme mutation of a function."""

import re
from collections.abc import Iterator

from purrallel.ecosystems.python.parsing import find_syntax_error, mask_for_tree_sitter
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
)

# None is excluded, since a test with only `is not None` would kill that mutant.
_VALUES = {
    r"(?i)list|sorted\(": ("[]", "[1]"),
    r"(?i)dict": ("{}", "{1: 1}"),
    r"(?i)set\b": ("set()", "{1}"),
    r"(?i)tuple|expression_list": ("(0, 0)", "(1, 1)"),
    r"str(ing)?\b|__(str|repr|format)__": ('""', '"x"'),
    r"bytes\b": ('b""', 'b"x"'),
    r"bool|true|false|comparison_operator|not_operator": ("False", "True"),
    r"float\b": ("0.0", "1.0"),
    r"__iter__": ("iter(())", "iter((1,))"),
    r"int\b": ("0", "1"),
}
_PASSTHROUGH_NAME = re.compile(r"self|cls|f|fn|func(tion)?")


def _find_tests(root: Node) -> Iterator[DeclaredTest]:
    for node in find(root, "function_definition"):
        ancestors = node.ancestors()
        declaration = ancestors[0] if ancestors[0].kind() == "decorated_definition" else node
        is_fixture = any(
            "fixture" in decorator.text() for decorator in find(declaration, "decorator")
        )
        is_inner = any(ancestor.kind() == "function_definition" for ancestor in ancestors)
        if (name := get_field_text(node, "name")).startswith("test") and not (
            is_fixture or is_inner
        ):
            yield DeclaredTest(name, declaration, node)


def _empty_body(function: Function, nonzero: bool) -> Edit | None:
    if not function.statements:
        return None
    if function.is_computed:
        return *get_span(function.node), _build_stub(str(int(nonzero)))
    if (inner := function.returned_function) and inner.has_block:
        return _empty_body(inner, nonzero)  # Emptying a decorator itself would break its module.
    if not function.has_block:
        return *get_span(function.body), f" {_get_return_value(function, nonzero)}"

    returned = function.returned_values
    if function.find_own_nodes("yield"):
        decorators = "".join(node.text() for node in get_children(function.node.parent())[:-1])
        line = "yield 1; return" if nonzero or "contextmanager" in decorators else "return"
    elif all(node.kind() == "none" for node in returned):
        line = "return"
    else:
        line = f"return {_get_return_value(function, nonzero)}"

    first = function.statements[0]
    start = get_span(first)[0]
    prefix = function.node.text()[: start - get_span(function.node)[0]].rpartition("\n")[2]
    return start, start, line + ("; " if prefix.strip() else f"\n{prefix}")


def _get_return_value(function: Function, nonzero: bool) -> str:
    if inner := function.returned_function:
        return _build_stub(_get_return_value(inner, nonzero))
    returned = function.returned_values
    if _PASSTHROUGH_NAME.fullmatch(
        returned[-1].text()
    ):  # A builder, or a decorator that registers.
        return returned[-1].text()
    hints = [function.name] if function.name.startswith("__") else []
    hints += [get_field_text(function.node, "return_type")]
    hints += [node.text() if node.kind() == "call" else node.kind() for node in returned[::-1]]
    return choose_return_value(hints, _VALUES, nonzero)


def _build_stub(return_value: str) -> str:
    return f"(lambda *_, **__: {return_value})"


def _restore_body(function: Function, earlier: Function) -> Edit:
    old_body = earlier.source.text[_find_colon_end(earlier) : get_span(earlier.node)[1]]
    if function.has_block and not earlier.has_block:
        old_body = f" return ({old_body})"
    return _find_colon_end(function), get_span(function.node)[1], old_body


def _find_colon_end(function: Function) -> int:
    return next(get_span(node)[1] for node in function.node.children() if node.kind() == ":")


GRAMMAR = Grammar(
    parser=lambda _: "python",
    functions=("function_definition", "lambda"),
    literals=("integer", "float", "string"),
    branches=("if_statement", "elif_clause", "conditional_expression", "case_clause", "pair"),
    droppable=("expression_statement", "raise_statement"),
    tests=_find_tests,
    empty_body=_empty_body,
    restore_body=_restore_body,
    constructors=r"__(init|new|post_init|enter|aenter)__|default_factory",
    catch_all_pattern=r"except(\s+(Base)?Exception\b.*)?:|suppress\((Base)?Exception",
    bindings=("assignment",),
    inline_tests=r">>>|def\s+test|class\s+Test|TestCase|fixture",
    mask_syntax=mask_for_tree_sitter,
    find_syntax_error=find_syntax_error,
    negation="not ({})",
    no_statement="pass",
)
