"""Mutants of a candidate's changed lines, each of which a good test would kill."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass

from purrallel.ecosystems.syntax import (
    Edit,
    Grammar,
    Node,
    Source,
    apply_edits,
    get_children,
    get_line,
    get_span,
)
from purrallel.validation.analyses.changed_code import ChangedCode

_SWAPS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "==", "===": "!=="}
_SWAPS |= {"!==": "===", "+": "-", "-": "+", "*": "+", "/": "*", "//": "*", "%": "*"}
_SWAPS |= {"and": "or", "or": "and", "&&": "||", "||": "&&"}
_OPPOSITES = {"True": "False", "False": "True", "true": "false", "false": "true"}
_OPERATIONS = ("binary_expression", "binary_operator", "boolean_operator", "comparison_operator")
_UNINTERESTING = re.compile(
    r"(?i)(self\.|this\.)?_?(log(ger|ging)?|console|warnings|tracing|super)\b"
    r"|(debug|trace|info|warn|debug_assert\w*)!|assert\b"
)


@dataclass(frozen=True)
class Mutant:
    source: Source
    line: int
    description: str
    edit: Edit

    @property
    def text(self) -> str:
        """The mutated file's text."""
        return apply_edits(self.source.text, [self.edit])


def generate_mutants(code: ChangedCode) -> list[Mutant]:
    """Return at most one mutant for each changed line of a function. The choice and the order are
    random, and deterministic for a given change."""
    added = {source.path: lines for source, lines in code.iter_added_lines()}
    by_line: dict[tuple[str, int], list[Mutant]] = {}
    for function in code.functions:
        source, pending = function.source, function.now.statements
        while pending:
            node = pending.pop()
            if node.kind().endswith("statement") and _UNINTERESTING.match(node.text()):
                continue
            pending += get_children(node)
            for target, description, new in _iter_mutations(node, source):
                if (line := get_line(target)) in added[source.path]:
                    mutant = Mutant(source, line, description, (*get_span(target), new))
                    by_line.setdefault((source.path, line), []).append(mutant)

    rng = random.Random(repr(sorted(by_line)))
    chosen = [rng.choice(by_line[location]) for location in sorted(by_line)]
    rng.shuffle(chosen)
    return chosen


def _iter_mutations(node: Node, source: Source) -> Iterator[tuple[Node, str, str]]:
    """Yield the node to replace, a description, and the new text."""
    grammar, kind = source.grammar, node.kind()
    condition = node.field("condition") if kind in grammar.branches else None
    if condition and not condition.kind().startswith("let_"):
        negated = grammar.negation.format(condition.text())
        has_brackets = condition.kind() == "parenthesized_expression"
        yield condition, "the condition negated", f"({negated})" if has_brackets else negated
    elif kind in _OPERATIONS:
        # Arithmetic on a string or a list would crash by itself.
        is_on_text = any(re.search("string|list", operand.kind()) for operand in get_children(node))
        for operator in node.children():
            new = _SWAPS.get(old := operator.kind())
            if new and not (is_on_text and old in "+*%/"):
                yield operator, f"`{old}` changed to `{new}`", new
    elif kind in _OPPOSITES:
        yield node, f"`{node.text()}` changed to its opposite", _OPPOSITES[node.text()]
    elif kind in grammar.literals and re.fullmatch(r"0|[1-9]\d{0,8}", node.text()):
        yield node, f"{node.text()} changed to {int(node.text()) + 1}", str(int(node.text()) + 1)
    elif _can_be_dropped(node, grammar):
        yield node, "the statement dropped", grammar.no_statement


def _can_be_dropped(node: Node, grammar: Grammar) -> bool:
    """Without a statement that defines a name, the next one would crash by itself."""
    if node.kind() not in grammar.droppable:
        return False
    first = (get_children(node) or [node])[0]
    defines = first.kind() == "assignment" and not re.match(r"\w+\[", first.text())
    has_block = first.field("body") or first.field("consequence")
    return not (defines or has_block or first.kind() == "string")
