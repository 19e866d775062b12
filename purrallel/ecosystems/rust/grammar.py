"""Rust's syntax: a file's items and tests, and extreme mutation of a function."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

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
    is_comment,
    parse,
)

_TEST = r"(?:\w+::)*(?:test|rstest)\b"
_TEST_ATTRIBUTE = re.compile(rf"#\[\s*(?:cfg\(\s*(?:all\(\s*)?test\b|{_TEST})")
_VALUES = {
    r"\(\)": ("()", "()"),
    r"bool": ("false", "true"),
    r"[iu](\d+|size)": ("0", "1"),
    r"f\d+": ("0.0", "1.0"),
    r"char": ("'0'", "'1'"),
    r"&('\w+ )?str": ('""', '"x"'),
    r"String|PathBuf|Cow<.*str>": ('"".into()', '"x".into()'),
    r"&('\w+ )?\[.*\]": ("&[]", "&[]"),
    r"(\w+::)*(Vec|VecDeque|\w+Map|\w+Set|Duration)\b.*": ("Default::default()",) * 2,
}
_MAX_DEPTH = 32

Key = tuple[str, ...]


@dataclass(frozen=True)
class Item:
    start: int
    """Where the previous item ended, so that comments and attributes are this one's."""
    head: int
    end: int
    is_test: bool


def parse_items(text: str) -> dict[Key, Item]:
    """Return each item, keyed by the modules, impls and traits around it, and its name."""
    return dict(_iter_items(parse(text, "rust"), 0, ()))


def _iter_items(scope: Node, start: int, parent_key: Key) -> Iterator[tuple[Key, Item]]:
    seen: Counter[str] = Counter()
    for node in get_children(scope):
        if node.kind() == "attribute_item":
            continue
        head, end = get_span(node)
        if node.kind() not in ("inner_attribute_item", "empty_statement"):
            body, is_test = node.field("body"), bool(_TEST_ATTRIBUTE.search(_get_attributes(node)))
            header = (
                node.text()[: get_span(body)[0] - head] if body else node.text().partition("{")[0]
            )
            name = get_field_text(node, "name") or " ".join(header.split())
            name = f"{'test ' if is_test else ''}{node.kind()} {name}"
            seen[name] += 1
            key = (*parent_key, f"{name} {seen[name]}")
            yield key, Item(start, head, end, is_test)
            if body and body.kind() == "declaration_list" and not is_test and len(key) < _MAX_DEPTH:
                yield from _iter_items(body, get_span(body)[0] + 1, key)
        start = end


def _get_attributes(node: Node) -> str:
    text, sibling = "", node.prev()
    while sibling and (sibling.kind() == "attribute_item" or is_comment(sibling)):
        text, sibling = text + ("" if is_comment(sibling) else sibling.text()), sibling.prev()
    return text


def _find_tests(root: Node) -> Iterator[DeclaredTest]:
    for node in find(root, "function_item"):
        if re.search(rf"#\[\s*{_TEST}", _get_attributes(node)):
            yield DeclaredTest(get_field_text(node, "name"), node, node)


def _is_test_code(node: Node) -> bool:
    return any(
        _TEST_ATTRIBUTE.search(_get_attributes(child)) for child in (node, *node.ancestors())
    )


def _empty_body(function: Function, nonzero: bool) -> Edit | None:
    if function.node.kind() == "closure_expression":
        value = _build_value(_get_closure_return_type(function.node), nonzero, depth=0)
        body = f"{{ if true {{ return {value}; }} {function.body_text} }}"
        return None if value is None else (*get_span(function.body), body)
    if inner := function.returned_function:
        return _empty_body(inner, nonzero)

    kind = function.node.field("return_type")
    receiver = "".join(e.text() for e in find(function.node.field("parameters"), "self_parameter"))
    if kind is None:
        value = ""
    elif kind.text().replace("Self", "self") == receiver.removeprefix("mut "):
        value = "self"
    else:
        value = _build_value(kind, nonzero, depth=0)
    if value is None:
        return None
    return insert_at_start(function.body, f" if true {{ return {value}; }}")


def _get_closure_return_type(closure: Node) -> Node | None:
    """Read it from the closure, or from the type of the constant or function that it is in."""
    if return_type := closure.field("return_type"):
        return return_type
    item = next((child for child in closure.ancestors() if child.kind().endswith("_item")), closure)
    declared_type = item.field("type") or item.field("return_type")
    if signatures := find(declared_type, "function_type"):
        return signatures[0].field("return_type")
    is_lazy = declared_type and re.match(r"(\w+::)*Lazy\w*<", declared_type.text())
    return get_children(find(declared_type, "type_arguments")[0])[0] if is_lazy else None


def _build_value(kind: Node | None, nonzero: bool, depth: int) -> str | None:
    """Write a value of a type. A result is always `Ok`, since doing nothing does not fail."""
    if kind is None or depth > 4:
        return None
    name = (get_field_text(kind, "type") if kind.kind() == "generic_type" else kind.text()).split(
        "::"
    )[-1]
    arguments = [
        child for child in get_children(kind.field("type_arguments")) if child.kind() != "lifetime"
    ]
    inner = _build_value(arguments[0], nonzero, depth + 1) if arguments else "()"
    if name == "Option":
        return f"Some({inner})" if nonzero and inner else "None"
    if name.endswith("Result"):
        return inner and f"Ok({inner})"
    if name == "Vec" and nonzero and inner:
        return f"vec![{inner}]"
    if name in ("Box", "Rc", "Arc"):
        return inner and f"{get_field_text(kind, 'type')}::new({inner})"
    if kind.kind() == "tuple_type":
        values = [_build_value(child, nonzero, depth + 1) for child in get_children(kind)]
        return f"({', '.join(map(str, values))},)" if all(values) else None
    known = (pair[nonzero] for shape, pair in _VALUES.items() if re.fullmatch(shape, kind.text()))
    return next(known, None) or _build_declared_value(kind, name, nonzero, depth)


def _build_declared_value(kind: Node, name: str, nonzero: bool, depth: int) -> str | None:
    """Write a value of a struct or an enum that the same file declares."""
    ancestors = kind.ancestors()
    if name == "Self":
        impls = (
            get_field_text(child, "type") for child in ancestors if child.kind() == "impl_item"
        )
        name = next(impls, "").partition("<")[0]
    for item in find(ancestors[-1], "struct_item", "enum_item"):
        if get_field_text(item, "name") != name:
            continue
        members = [child for child in get_children(item.field("body")) if child.field("name")]
        if item.kind() == "enum_item":
            unit_variants = [
                get_field_text(child, "name") for child in members if not child.field("body")
            ]
            return f"{name}::{unit_variants[-nonzero]}" if unit_variants else None
        body = item.field("body")
        kinds = {get_field_text(child, "name"): child.field("type") for child in members}
        kinds = kinds or {
            str(index): e for index, e in enumerate(body.field_children("type") if body else ())
        }
        fields = {field: _build_value(child, nonzero, depth + 1) for field, child in kinds.items()}
        if all(fields.values()):
            return f"{name} {{ {', '.join(f'{k}: {v}' for k, v in fields.items())} }}"
    return None


def _restore_body(function: Function, earlier: Function) -> Edit:
    old_body = f" if true {{ return {earlier.body_text}; }}"
    if function.has_block:
        return insert_at_start(function.body, old_body)
    return *get_span(function.body), f"{{{old_body} {function.body_text} }}"


GRAMMAR = Grammar(
    parser=lambda _: "rust",
    functions=("function_item", "closure_expression"),
    literals=("integer_literal", "float_literal", "string_literal", "raw_string_literal"),
    branches=("if_expression", "match_arm"),
    droppable=("expression_statement",),
    tests=_find_tests,
    empty_body=_empty_body,
    restore_body=_restore_body,
    constructors=r"new|default",
    catch_all_pattern=r"\bcatch_unwind\b",
    inline_tests=rf"{_TEST_ATTRIBUTE.pattern}|```|~~~",
    return_kind="return_expression",
    is_test_code=_is_test_code,
)
