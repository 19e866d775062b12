"""Which functions extreme mutation replaces, and the names by which a test can reach them.

A mutant must keep every name that the change defines. Otherwise a test that only asserts that a
name exists would kill it.
"""

import re
from collections.abc import Iterator

from purrallel.ecosystems.syntax import Function, Source, find_words, get_bound_names, get_span
from purrallel.validation.analyses.changed_code import ChangedCode, ChangedFunction


def find_mutation_targets(code: ChangedCode, test_text: str = "") -> list[ChangedFunction]:
    """Return the changed functions, and the new callable values that `test_text` calls."""
    targets = [
        target
        for function in code.functions
        for target in _find_named_closures(function, test_text) or [function]
    ]
    # A value that wraps a changed function is mutated with that function.
    function_names = {function.now.name for function in code.functions}
    return targets + [
        ChangedFunction(value.source, value, before=None)
        for value in _find_new_values(code)
        if re.search(rf"(?<![\w$]){re.escape(value.name)}\(", test_text)
        and function_names.isdisjoint(find_words(value.node.text()))
    ]


def find_function_names(code: ChangedCode, functions: list[ChangedFunction]) -> set[str]:
    """Return the names of `functions`, and each new name that exports, wraps or registers one."""
    names = {function.now.name for function in functions} - {""}
    aliases: set[str] = set()
    for old, new in code.sources if functions else ():
        nodes = [function.now.node for function in functions if function.source is new]
        nodes += new.find_module_references(names)
        bound_names = {name for node in nodes for name in get_bound_names(node)}
        aliases |= bound_names - find_words(old.text)
    return names | aliases


def find_new_value_names(code: ChangedCode) -> set[str]:
    return {value.name for value in _find_new_values(code)}


def is_function_only_change(code: ChangedCode) -> bool:
    """Whether the change only inserts functions, so that its tests cannot be checking new data.

    A method does not count: even an empty one changes behavior, if it overrides another.
    """
    if code.other_paths or any(function.now.is_method for function in code.functions):
        return False
    for old, new in code.sources:
        functions = [
            function.now
            for function in code.functions
            if function.source is new and not function.before
        ]
        if _get_lines_outside(new, functions) != _get_lines_outside(old, []):
            return False
    return bool(code.functions)


def _get_lines_outside(source: Source, functions: list[Function]) -> list[str]:
    ranges = [function.node.range() for function in functions]
    excluded = {
        index for extent in ranges for index in range(extent.start.line, extent.end.line + 1)
    }
    lines = enumerate(source.text.split("\n"))
    return [line for index, line in lines if index not in excluded and line.strip()]


def _find_named_closures(outer: ChangedFunction, test_text: str) -> list[ChangedFunction]:
    """Return the new functions inside `outer` that `test_text` uses as members of some object."""
    old_names = {old.name for old in outer.before.inner_functions} if outer.before else set()
    closures, previous_end = [], 0
    for inner in outer.now.inner_functions:
        name, (start, end) = re.escape(inner.name), get_span(inner.node)
        is_new = inner.is_named and inner.name not in (*old_names, outer.now.name)
        member_pattern = rf"""\.{name}\b|["']{name}["']|[{{,]\s*{name}\s*(,[\w\s,]*)?}}\s*="""
        if is_new and start >= previous_end and re.search(member_pattern, test_text):
            closures.append(ChangedFunction(outer.source, inner, before=None))
            previous_end = end
    return closures


def _find_new_values(code: ChangedCode) -> Iterator[Function]:
    for old, new in code.sources:
        old_words = find_words(old.text)
        yield from (value for value in new.computed_values if value.name not in old_words)
