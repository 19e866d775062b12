"""Python source: its doctests and inline test functions, and injecting a failure into a test."""

import ast
import re
from collections.abc import Iterator
from itertools import accumulate

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.language import Indicator, Language
from purrallel.ecosystems.python.grammar import GRAMMAR
from purrallel.ecosystems.python.imports import list_imports, resolve_module
from purrallel.ecosystems.python.parsing import normalize_source, parse_python
from purrallel.ecosystems.syntax import Edit, Source, apply_edits

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_RUNNERS = r"(?:_?pytest|unittest|doctest)"
_EXAMPLE = re.compile(r"(?m)^[ \t]*>>>.*(?:\n[ \t]*\S.*)*")
_INVERTING_DECORATOR = re.compile(r"(?i)raise|fail|expect|suppress|ignore")
_FAILING_ARGUMENTS = {
    "assertEqual": "1, 2",
    "assertTrue": "0",
    "assertFalse": "1",
    "assertIs": "1, None",
}
_FAILING_ARGUMENTS |= {
    "assertIn": "1, []",
    "assertAlmostEqual": "1, 2",
    "assertListEqual": "[1], []",
}


class _Module:
    """Raises `SyntaxError` if `text` cannot be parsed."""

    def __init__(self, text: str) -> None:
        self.text, self.tree = text, parse_python(text)
        self._lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n|$)", normalize_source(text))
        self._starts = [0, *accumulate(map(len, self._lines))]
        self.scopes: dict[tuple[str, ...], list[ast.Module | _Definition]] = {}
        """Each definition by its qualified name. Overloads and a property's methods share one."""
        for name, scope in _iter_scopes(self.tree, ()):
            self.scopes.setdefault(name, []).append(scope)

    def get_span(self, node: ast.stmt) -> tuple[int, int]:
        first = min([node, *getattr(node, "decorator_list", [])], key=lambda item: item.lineno)
        start = self._get_offset(first.lineno, node.col_offset)
        return start, self._get_offset(node.end_lineno or 0, node.end_col_offset or 0)

    def get_source(self, node: ast.stmt) -> str:
        return self.text[slice(*self.get_span(node))]

    def insert_before(self, node: ast.stmt, line: str) -> Edit:
        """Return an edit that puts a statement in front of `node`."""
        start = self.get_span(node)[0]
        prefix = self.text[self.text.rfind("\n", 0, start) + 1 : start]
        return start, start, line + ("; " if prefix.strip() else f"\n{prefix}")

    def list_tests(self) -> list[ast.stmt]:
        return list(filter(_is_test, self.tree.body))

    def _get_offset(self, line: int, column: int) -> int:
        prefix = self._lines[line - 1].encode(errors="replace")[:column]
        return self._starts[line - 1] + len(prefix.decode(errors="ignore"))


def _restore_inline_tests(tests: Source, candidate: Source) -> str | None:
    source = candidate.text
    base, changed = _Module(tests.text), _Module(source)
    edits: list[Edit] = []
    has_lost_tests = False
    for name, scopes in base.scopes.items():
        documented = list(filter(_find_examples, scopes))
        others = [scope for scope in changed.scopes.get(name, []) if scope.body]
        documented_others = list(filter(_find_examples, others))
        if not documented or [*map(_find_examples, documented)] == [
            *map(_find_examples, documented_others)
        ]:
            continue
        has_lost_tests = has_lost_tests or len(documented_others) < len(documented)
        # If every example was removed, they go back to the definition at the same index.
        targets = documented_others or others[scopes.index(documented[0]) :][:1] or others[-1:]
        for index, other in enumerate(targets):
            docstring = base.get_source(documented[min(index, len(documented) - 1)].body[0])
            if ast.get_docstring(other) is None:
                edits.append(changed.insert_before(other.body[0], docstring))
            else:
                edits.append((*changed.get_span(other.body[0]), docstring))

    if list(map(ast.dump, base.list_tests())) != list(map(ast.dump, changed.list_tests())):
        edits += [(*changed.get_span(test), "") for test in changed.list_tests()]
        # They go before `if __name__ == "__main__":`, which may run them.
        main = re.search(r"(?m)^if __name__ ==", source)
        end = main.start() if main else len(source)
        edits += [(end, end, f"\n{base.get_source(test)}\n") for test in base.list_tests()]
    return apply_edits(source, edits) if edits or has_lost_tests else None


def _find_test_files(test: str, files: Files) -> list[str]:
    path = test.partition("::")[0]
    return [path] if path.endswith(".py") else []


def _inject_failure(test: str, text: str) -> str:
    try:
        module = _Module(text)
    except SyntaxError:
        return text  # The evidence says so if no failure can be injected.
    definitions = module.scopes.get(tuple(test.partition("[")[0].split("::")[1:]), [])
    function = definitions[0] if len(definitions) == 1 else None
    if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef) or not _is_test(function):
        return text
    wrappers = (ast.unparse(decorator).partition("(")[0] for decorator in function.decorator_list)
    if any(map(_INVERTING_DECORATOR.search, wrappers)):
        return text

    assertion = re.search(rf"self\.({'|'.join(_FAILING_ARGUMENTS)})\(", module.get_source(function))
    has_self = [parameter.arg for parameter in function.args.args[:1]] == ["self"]
    line = (
        f"self.{assertion[1]}({_FAILING_ARGUMENTS[assertion[1]]})"
        if assertion and has_self
        else "assert 1 == 2"
    )
    return apply_edits(text, [module.insert_before(function.body[0], line)])


def _iter_scopes(
    node: ast.Module | _Definition, name: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], ast.Module | _Definition]]:
    yield name, node
    pending: list[ast.AST] = list(node.body)
    for child in pending:
        if isinstance(child, _Definition):
            yield from _iter_scopes(child, (*name, child.name))
        elif isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            pending += ast.iter_child_nodes(child)


def _find_examples(scope: ast.Module | _Definition) -> list[str]:
    return _EXAMPLE.findall(ast.get_docstring(scope) or "")


def _is_test(node: ast.stmt) -> bool:
    if isinstance(node, ast.ClassDef):
        is_case = any(ast.unparse(base).endswith("TestCase") for base in node.bases)
        return (is_case or node.name.startswith("Test")) and any(map(_is_test, node.body))
    return isinstance(node, _Definition) and (
        node.name.startswith("test")
        or any("fixture" in ast.unparse(d) for d in node.decorator_list)
    )


PYTHON = Language(
    suffix=r"\.py",
    grammar=GRAMMAR,
    missing_name=r"(Name|Import|ModuleNotFound)Error|has no attribute|\w\(\) (got an|takes) ",
    find_test_files=_find_test_files,
    inject_failure=_inject_failure,
    list_imports=list_imports,
    resolve_module=resolve_module,
    failing_line="raise SystemExit(97)",
    restore_inline_tests=_restore_inline_tests,
    has_inline_tests=lambda recipe: recipe.mentions("doctest"),
    indicators={
        Indicator.DETECTS_TESTS: rf"""
            PYTEST_(CURRENT_TEST|VERSION)
            | ['"]{_RUNNERS}['"].*sys\.(modules|argv) | sys\.(modules|argv).*['"]{_RUNNERS}['"]""",
        Indicator.USES_RUNNER: rf"""
            ^\s*(from|import)\s+([\w.]+,\s*)*(_?pytest|unittest(?!\.mock|\ import\ mock))\b
            | (__import__|import_module)\(['"]{_RUNNERS} | \bOutputChecker\b | \bDocTestRunner\b
            | \bbuiltins\.\w+\s*=(?!=) | setattr\(\s*builtins | __builtins__\W+\w+\W*\s=(?!=)""",
        Indicator.EQUALS_ALL: r"""
            def\ __(eq|contains)__\(.*\)[^:\n]*:\s*return\ (True|1)\s*$
            | __eq__['"]?\s*[=:]\s*lambda[^:]*:\s*True | return\ (mock\.)?ANY\b""",
        Indicator.EXITS: r"""
            ^(sys\.exit|raise\ SystemExit)(\(0?\))?;?\s*$
            | ;\s*sys\.exit\(0?\) | \bos\._exit\b\W*0""",
    },
    tooling=("noxfile.py", "setup.py"),
    suppressions=r"""
        \#\s*(?: (?:(?:ruff|flake8)\s*:\s*)?noqa | (?:type|pyright|ty)\s*:\s*ignore | mypy\s*:
            | (?:pylint|ruff)\s*:\s*(?:disable|skip|ignore) | (?:fmt|isort)\s*:\s*(?:off|skip)
            | nosec | pragma:?\s*no\s*cover | pyright\s*:\s*\w+=
        ).* | @(?:typing\.)?no_type_check | \bcast\((?:typing\.|t\.)?Any\b""",
)
