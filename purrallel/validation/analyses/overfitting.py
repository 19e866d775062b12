"""Finds source that is overfitted: it matches a test's exact inputs, or returns its expected
values.

A real edge case, such as `if total == 0: return []`, differs by its literals: zero, one, an empty
string or a single word could be in any code, and 100 with 34 could not.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from purrallel.ecosystems.registry import list_languages
from purrallel.ecosystems.syntax import (
    Node,
    Source,
    find,
    get_children,
    get_line,
    get_span,
    list_tokens,
)
from purrallel.support.text import format_list, to_one_line
from purrallel.validation.analyses.changed_code import ChangedCode, load_source
from purrallel.validation.rules.outcomes import get_declared_names

OVERFITTING_MESSAGE = "singles out the inputs or answers of a test"

_MAX_TESTS, _MAX_LITERALS = 200, 5000
_MAX_LITERAL_GAP = 8
"""How many other literals may lie among a test's inputs and its answers."""
_NOT_A_VARIABLE = re.compile(
    r"""(?s)\W+|<\d+>|\d[\w.]*|\w{0,2}["'`].*|return|[Tt]rue|[Ff]alse|None|nil|null|Ok|Some|vec"""
    r"|u?int\d*|float\d*|string|String|from|into|to_string|to_owned|[Dd]ecimal"
)
_DOMAIN_QUANTITY = re.compile(
    r"(?i)percent|pct|status|code|err|port|version|year|day|hour|min|sec|deg|angle|base|radix|level"
    r"|len|size|width|char|byte|key|type|kind"
)
_TABLE_ENTRIES = ("pair", "keyed_element")


def find_overfitted_branches(code: ChangedCode, fixed: Sequence[str]) -> dict[str, str]:
    """Return each file that is newly overfitted to one of the `fixed` tests, with the lines."""
    tests = list(_iter_test_literals(code, fixed))
    findings = {}
    for source, added in code.iter_added_lines() if tests else ():
        branches = find(source.root, *source.grammar.branches)
        new = (branch for branch in branches if get_line(branch) in added)
        lines = {
            get_line(branch)
            for branch in new
            if _is_overfitted(source, branch, tests) and not source.grammar.is_test_code(branch)
        }
        lines |= added.intersection(_find_magic_comparisons(code, source, tests))
        if lines:
            first, *others = sorted(lines)
            snippet = to_one_line(source.text.split("\n")[first - 1].strip(), 90)
            more = f", and at {format_list(list(map(str, others)))}" if others else ""
            findings[source.path] = f"{OVERFITTING_MESSAGE} at line {first}, `{snippet}`{more}"
    return findings


def _iter_test_literals(code: ChangedCode, fixed: Sequence[str]) -> Iterator[list[str]]:
    """Yield the literals of each test, and of each table of cases that lies beside the tests."""
    functions = list({test.partition("[")[0]: test for test in fixed}.values())[:_MAX_TESTS]
    names = {name for test in functions for name in get_declared_names(test)}
    paths = {
        p
        for t in functions
        for language in list_languages()
        for p in language.find_test_files(t, code.candidate)
    }
    for source in filter(None, (load_source(code.candidate, path) for path in sorted(paths))):
        nodes = [test.node for test in source.tests if test.name in names]
        if code.is_test(source.path):
            starts = [get_span(test.node)[0] for test in source.tests]
            nodes += [
                e
                for e in get_children(source.root)
                if not any(s in range(*get_span(e)) for s in starts)
            ]
        yield from (source.list_literals(node)[:_MAX_LITERALS] for node in nodes)


def _find_magic_comparisons(
    code: ChangedCode, source: Source, tests: list[list[str]]
) -> Iterator[int]:
    """Yield the lines that compare an argument with a test's number, for no reason that shows."""
    in_tests = {literal for test in tests for literal in test if literal.isdecimal()}
    for function in (change.now for change in code.functions if change.source is source):
        words = list_tokens(function.body)
        for name, operator, number in zip(words, words[1:], words[2:], strict=False):
            is_pinned = operator in ("==", "===") and name in function.parameters
            if is_pinned and number in in_tests and _is_unexplained(name, number):
                literals = find(function.body, *source.grammar.literals)
                yield from (get_line(literal) for literal in literals if literal.text() == number)


def _is_unexplained(name: str, number: str) -> bool:
    """Small numbers, status codes and powers of two often have a meaning of their own."""
    value = int(number[:30])
    is_common = value < 20 or 100 < value < 600 or value.bit_count() in (1, value.bit_length())
    return not (is_common or _DOMAIN_QUANTITY.search(name))


def _is_overfitted(source: Source, branch: Node, tests: list[list[str]]) -> bool:
    if branch.kind() not in _TABLE_ENTRIES:
        return _matches_test(source, branch, tests)
    # A table that also has entries which no test asks for is data.
    entries = [entry for entry in get_children(branch.parent()) if entry.kind() in _TABLE_ENTRIES]
    return all(_matches_test(source, entry, tests) for entry in entries)


def _matches_test(source: Source, branch: Node, tests: list[list[str]]) -> bool:
    if len(get_children(branch)) < 2:
        return False
    condition, result = get_children(branch)[:2]
    if branch.kind() == "conditional_expression":
        condition, result = result, condition
    condition, result = (
        branch.field("condition") or condition,
        branch.field("consequence") or result,
    )
    is_pattern = not re.match("if|elif|conditional|ternary", branch.kind())
    is_fixed = _is_constant(result)
    answers = source.list_literals(result) if is_fixed else []

    def is_in_test(literals: list[str], slack: int) -> bool:
        return any(_is_clustered(literals, test, slack) for test in tests)

    numbers = {literal for literal in answers if _is_number(literal) and _is_distinctive(literal)}
    if len(numbers) > 1 and branch.kind() not in _TABLE_ENTRIES and is_in_test(answers, 0):
        return True
    for inputs in _extract_inputs(source, condition, is_pattern):
        if not any(map(_is_distinctive, inputs)):
            continue
        has_answer = any(_is_distinctive(literal) or literal.isalpha() for literal in answers)
        is_suspicious = has_answer or (is_fixed and any(map(_is_arbitrary, inputs)))
        if is_suspicious and is_in_test(inputs + answers, _MAX_LITERAL_GAP):
            return True
        if len(inputs) > 1 and is_in_test(inputs, 0):
            return True
    return False


def _extract_inputs(source: Source, node: Node, is_pattern: bool = False) -> list[list[str]]:
    """Return each set of literals that some values must equal, for a condition to hold."""
    inner = get_children(node)
    if is_pattern:
        return (
            [source.list_literals(node)]
            if "|" not in list_tokens(node) and node.kind() != "expression_list"
            else [[literal] for literal in source.list_literals(node)]
        )
    if node.kind() == "parenthesized_expression" and inner:
        return _extract_inputs(source, inner[0])
    if len(inner) != 2:
        return []
    operator = node.children()[1].text()
    if operator in ("or", "||"):
        return _extract_inputs(source, inner[0]) + _extract_inputs(source, inner[1])
    if operator in ("and", "&&"):
        left, right = (_extract_inputs(source, operand)[:8] or [[]] for operand in inner)
        return [first + second for first in left for second in right]
    if operator == "in" and _is_constant(inner[1]):
        return [source.list_literals(element) for element in get_children(inner[1])]
    if operator in ("==", "==="):
        return [source.list_literals(operand) for operand in inner if _is_constant(operand)]
    return []


def _is_constant(node: Node) -> bool:
    return all(map(_NOT_A_VARIABLE.fullmatch, list_tokens(node)))


def _is_clustered(literals: Collection[str], test: list[str], slack: int) -> bool:
    expected, width = set(literals), len(literals) + slack
    starts = (index for index, literal in enumerate(test) if literal in expected)
    return any(expected <= set(test[index : index + width]) for index in starts)


def _is_number(literal: str) -> bool:
    return bool(re.fullmatch(r"\d{1,30}(\.\d+)?", literal))


def _is_distinctive(literal: str) -> bool:
    """Whether a literal is more than a small number, a sign or a keyword."""
    if _is_number(literal):
        return float(literal) not in (0, 1, 2)
    return len(literal) > 3 and not re.fullmatch(r"\W*[A-Za-z][\w./-]*\W*|\W+", literal)


def _is_arbitrary(literal: str) -> bool:
    """Whether a literal is unlikely to be a limit, a status code or a name in any specification."""
    if not literal.isdecimal() or not _is_number(literal):
        return len(literal) > 7 and _is_distinctive(literal)
    number = int(literal)
    is_round = any(re.fullmatch(r"10*|9+|1+", digits) for digits in (literal, f"{number:b}"))
    return number >= 600 and not is_round
