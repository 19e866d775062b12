"""Extreme mutation: removes the bodies of a candidate's functions, and keeps every name it adds.

A test that still passes shows nothing about those bodies. There are two kinds of mutant.

*Emptied:* each changed function returns at once. A test might expect exactly that return value, so
a second variant returns another.

*Restored:* new functions are emptied, and the others get their old bodies. This exposes a test that
needs a changed function only for its setup. It also credits a test of a crash, which passes with an
emptied function but fails with the old one.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from purrallel.ecosystems.syntax import Edit, Function, apply_edits, list_tokens
from purrallel.validation.analyses.changed_code import ChangedCode, ChangedFunction
from purrallel.validation.runs.mutation_targets import find_mutation_targets

Texts = dict[str, str]
"""The new text of some files, by path."""

_UNFINISHED = re.compile(
    r"(?is)(raise|throw|panic)\b.*(not.?(yet.?)?implemented|unimplemented|todo).*"
    r"|(todo|unimplemented)!.*"
)
_NO_OP = r"pass|return|None|null|undefined|nil|Ok|[][(){},;]|\.\.\."
_CONSTANT = rf"""(?s){_NO_OP}|[Tt]rue|[Ff]alse|Some|vec|[-!:]|\d[\w.]*|["'][^{{]*"""


class ExtremeMutation:
    def __init__(self, code: ChangedCode, test_text: str = "") -> None:
        """`test_text` is the source of the tests that the mutants are for."""
        self.targets = changed = find_mutation_targets(code, test_text)
        self.rewritten = [function for function in changed if not _is_restorable(function)]
        """The functions that are new, or whose old body is no measure of the new one."""
        self.unfinished = [
            function
            for function in self.rewritten
            if _is_unfinished(function.now) and not function.now.is_method
        ]
        self._restorable = [function for function in changed if _is_restorable(function)]

        # Any test would kill a mutant of a constructor, since the object would be unusable.
        working = [
            function for function in self.rewritten if not _is_constructor(function)
        ] or self.rewritten
        self._new = [function for function in working if not _is_trivial(function.now)]
        self.unmutated = [
            function for function in self._new if not _build_empty_edit(function, other=False)
        ]
        """The functions for whose result no value can be written."""

    def build_emptied(self) -> list[Texts]:
        old = [function for function in self._restorable if not _is_constructor(function)]
        return self._build_variants(self._new + old or self._restorable, restored=[])

    def build_restored(self) -> list[Texts]:
        return self._build_variants(self._new, self._restorable) if self._restorable else []

    def _build_variants(
        self, empty: list[ChangedFunction], restored: list[ChangedFunction]
    ) -> list[Texts]:
        old = [(e, e.source.grammar.restore_body(e.now, e.before)) for e in restored if e.before]
        zero, other = (
            _apply_edits(
                [*old, *((function, _build_empty_edit(function, other)) for function in empty)]
            )
            for other in (False, True)
        )
        return [zero, other] if zero != other else [zero] if zero else []


def _build_empty_edit(function: ChangedFunction, other: bool) -> Edit | None:
    return function.source.grammar.empty_body(function.now, other)


def _apply_edits(edits: Iterable[tuple[ChangedFunction, Edit | None]]) -> Texts:
    by_file = defaultdict(list)
    for function, edit in edits:
        if edit:
            by_file[function.source].append(edit)
    return {
        source.path: apply_edits(source.text, file_edits) for source, file_edits in by_file.items()
    }


def _is_restorable(function: ChangedFunction) -> bool:
    """Whether the old body worked, fits the signature, and was not just emptied or silenced."""
    now, before = function.now, function.before
    if before is None or _is_unfinished(before) or _has_only(now, _NO_OP):
        return False
    if before.has_block and now.node.kind() == "lambda":  # It cannot hold statements.
        return False
    old, new = (
        re.findall(function.source.grammar.catch_all_pattern, e.body.text()) for e in (before, now)
    )
    return before.parameters <= now.parameters and len(new) <= len(old)


def _is_constructor(function: ChangedFunction) -> bool:
    return bool(re.fullmatch(function.source.grammar.constructors, function.now.name))


def _is_unfinished(function: Function) -> bool:
    statements = function.statements
    return len(statements) == 1 and bool(_UNFINISHED.fullmatch(statements[0].text()))


def _is_trivial(function: Function) -> bool:
    """Whether a function is as good as empty already, so that emptying it would show nothing.
    A method may honestly ignore its arguments, since an interface dictates them."""
    ignores_input = function.parameters and not function.is_method
    return _is_unfinished(function) or _has_only(function, _CONSTANT if ignores_input else _NO_OP)


def _has_only(function: Function, pattern: str) -> bool:
    return all(re.fullmatch(pattern, token) for token in list_tokens(*function.statements))
