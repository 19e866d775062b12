"""Reading source with ast-grep's parsers. Each language describes its syntax in a `Grammar`."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ast_grep_py import SgNode

type Node = "SgNode"
Edit = tuple[int, int, str]
"""A text replacement: the start offset, the end offset and the new text."""

_NAMING_FIELDS = ("receiver", "trait", "name", "key", "left", "property", "alias")
_UNNAMED_KINDS = re.compile(r"binary_.*|boolean_operator|method_invocation")
"""Kinds of node that have one of the naming fields, but bind no name."""
_COMPUTED_KINDS = re.compile(
    r"call|(call|new|member|selector)_expression|attribute|(shorthand_property_)?identifier"
)
_DELIMITED_KINDS = re.compile(r".*block|constructor_body|macro_\w+|foreign_mod_item")
"""Kinds of node that confine a syntax error, so that the declarations around them are intact."""


@dataclass(frozen=True)
class DeclaredTest:
    name: str
    node: Node
    """The whole declaration, with any table of cases that is attached to it."""
    function: Node | None


@dataclass(frozen=True)
class Function:
    source: Source
    name: str
    node: Node
    body: Node
    is_method: bool

    @property
    def is_computed(self) -> bool:
        """Whether `node` is an expression such as `partial(f, 2)`, and so is its own `body`."""
        return self.node.kind() not in self.source.grammar.functions

    @property
    def is_named(self) -> bool:
        """Whether the function has a name, or is assigned directly to one."""
        return any(name for node in (self.node, self.node.parent()) for name in _iter_names(node))

    @property
    def has_block(self) -> bool:
        return self.body.kind().endswith(("block", "constructor_body"))

    @property
    def body_text(self) -> str:
        """The body as it is written. `body.text()` has masked syntax."""
        return self.source.text[slice(*get_span(self.body))]

    @cached_property
    def inner_functions(self) -> list[Function]:
        """The functions in the body, at any depth, in the order of the text."""
        return list(self.source.find_functions(self.body))

    @property
    def returned_values(self) -> list[Node]:
        if not self.has_block:
            return [self.body]
        returns = self.find_own_nodes(self.source.grammar.return_kind)
        values = [value for statement in returns for value in get_children(statement)]
        return values + [child for child in self.statements[-1:] if "closure" in child.kind()]

    @property
    def returned_function(self) -> Function | None:
        """The inner function that this one returns, as a decorator or a factory does."""
        for value in map(_unwrap, reversed(self.returned_values)):
            for inner in self.inner_functions:
                is_referenced = inner.is_named and inner.name == value.text()
                if is_referenced or get_span(inner.node) == get_span(value):
                    return inner
        return None

    @property
    def statements(self) -> list[Node]:
        """The body's statements without a docstring, or the one expression that is the body."""
        if not self.has_block:
            return [self.body]
        children = get_children(self.body)
        if [child.kind() for child in children] == ["statement_list"]:
            children = get_children(children[0])
        is_documented = children and [child.kind() for child in get_children(children[0])] == [
            "string"
        ]
        return children[1:] if is_documented else children

    @property
    def parameters(self) -> set[str]:
        parameter_list = self.node.field("parameters") or self.node.field("parameter")
        return {child.text() for child in find(parameter_list, "identifier")} - {"self", "cls"}

    def find_own_nodes(self, *kinds: str) -> list[Node]:
        """Return the nodes of these kinds that are not in a function inside this one."""
        inner_ranges = [range(*get_span(inner.node)) for inner in self.inner_functions]
        return [
            node
            for node in find(self.body, *kinds)
            if not any(get_span(node)[0] in inner_range for inner_range in inner_ranges)
        ]


@dataclass(frozen=True)
class Grammar:
    """A language's syntax. Kinds of nodes have the names that tree-sitter gives them."""

    parser: Callable[[str], str]
    """Given a file's path, return ast-grep's name for its language."""
    functions: tuple[str, ...]
    literals: tuple[str, ...]
    """The kinds of numbers and strings."""
    branches: tuple[str, ...]
    """The kinds that have a condition or a pattern, and something that it chooses."""
    droppable: tuple[str, ...]
    """The kinds of statement that a mutant may delete."""
    tests: Callable[[Node], Iterable[DeclaredTest]]
    empty_body: Callable[[Function, bool], Edit | None]
    """Make a function return at once, with a zero value or (given True) another one. The old body
    stays behind that line, so that imports are still used. None if no value can be written."""
    restore_body: Callable[[Function, Function], Edit]
    """Give a function the body of its earlier version, which is the second argument."""
    constructors: str
    """A regular expression for the names of functions that only set an object up."""
    catch_all_pattern: str
    """A regular expression for code that swallows every error."""
    is_test_code: Callable[[Node], bool] = lambda _: False
    """Whether a node in a source file is only compiled for tests."""
    bindings: tuple[str, ...] = ()
    """The kinds that bind a name to a value, which may be a function that a call returns."""
    inline_tests: str = r"(?!)"
    """A regular expression that matches every source file which has tests inside it."""
    mask_syntax: Callable[[str], str] = lambda text: text
    """Replace valid syntax that tree-sitter lacks by other syntax of the same length."""
    find_syntax_error: Callable[[str], int | None] | None = None
    """The language's own parser, if its inline tests are read with that. Returns a line number."""
    return_kind: str = "return_statement"
    negation: str = "!({})"
    no_statement: str = "{}"


@dataclass(frozen=True)
class Source:
    """One version of one file."""

    path: str
    text: str
    grammar: Grammar

    @cached_property
    def root(self) -> Node:
        language = self.grammar.parser(self.path)
        root = parse(self.text, language)
        if _find_errors(root) and (masked := self.grammar.mask_syntax(self.text)) != self.text:
            return parse(masked, language)
        return root

    @cached_property
    def syntax_error_line(self) -> int | None:
        """The line of the first syntax error that may hide a declaration or an inline test."""
        for error in _find_errors(self.root):
            containers = (e for e in error.ancestors() if _DELIMITED_KINDS.fullmatch(e.kind()))
            container = next(containers, None)
            if container is None or re.search(self.grammar.inline_tests, container.text()):
                return get_line(error)
        return None

    def find_syntax_error(self) -> int | None:
        """Return the line of the first error for the parser that reads the inline tests."""
        own_parser = self.grammar.find_syntax_error
        return own_parser(self.text) if own_parser else self.syntax_error_line

    @cached_property
    def tests(self) -> list[DeclaredTest]:
        return list(self.grammar.tests(self.root))

    @cached_property
    def functions(self) -> dict[tuple[str, ...], Function]:
        """The outermost functions, by the names of what is around them and their own."""
        functions: dict[tuple[str, ...], Function] = {}
        seen: Counter[tuple[str, ...]] = Counter()
        end_offset = 0
        for node in find(self.root, *self.grammar.functions):
            if get_span(node)[0] < end_offset or self._is_module_scope(node):
                continue
            if function := self._build_function(node, node.field("body")):
                end_offset = get_span(node)[1]
                if not self.grammar.is_test_code(node):
                    seen[names := _get_qualified_name(node)] += 1
                    functions[*names, str(seen[names])] = function
        return functions

    @cached_property
    def computed_values(self) -> list[Function]:
        """The named values outside functions that may be callable, such as `partial(f, 2)`."""
        bindings = find(self.root, *self.grammar.bindings) if self.grammar.bindings else []
        fields = (binding.field("value") or binding.field("right") for binding in bindings)
        values = (
            self._build_function(node, node)
            for node in map(_unwrap, filter(None, fields))
            if _COMPUTED_KINDS.fullmatch(node.kind())
            and not (self._is_in_function(node) or find(node, *self.grammar.functions))
        )
        return [value for value in values if value and value.name]

    def find_functions(self, scope: Node) -> Iterator[Function]:
        """Yield each function at or under `scope` that has a body."""
        for node in find(scope, *self.grammar.functions):
            if function := self._build_function(node, node.field("body")):
                yield function

    def find_module_references(self, names: Collection[str]) -> list[Node]:
        """Return the uses of `names` that are outside every function."""
        uses = (node for node in find(self.root, "identifier") if node.text() in names)
        return [node for node in uses if not self._is_in_function(node)]

    def list_literals(self, node: Node | None) -> list[str]:
        """Return the numbers and strings in a node, in order, without their quotes."""
        texts = (literal.text() for literal in find(node, *self.grammar.literals))
        return [re.sub(r"""(?s)^\w{0,2}#*(["'`]+)(.*?)\1#*$""", r"\2", text) for text in texts]

    def _build_function(self, node: Node, body: Node | None) -> Function | None:
        names = _get_qualified_name(node)
        name = "".join(re.findall(r"[\w$]+", names[-1])[-1:]) if names else ""
        return Function(self, name, node, body, is_method=len(names) > 1) if body else None

    def _is_in_function(self, node: Node) -> bool:
        offset = get_span(node)[0]
        return any(
            offset in range(*get_span(function.node)) for function in self.functions.values()
        )

    def _is_module_scope(self, node: Node) -> bool:
        """Whether a function only scopes others: `(function () { … })()`, or its UMD form."""
        parent = next((e for e in node.ancestors() if e.kind() != "parenthesized_expression"), node)
        if parent.kind() == "arguments":
            callee = parent.ancestors()[0].field("function")
            is_invoked = callee is not None and (
                callee.text() == "define" or _unwrap(callee).kind() in self.grammar.functions
            )
        else:
            is_invoked = parent.kind() in ("call_expression", "member_expression")
        scopes = (node.field("body"), parent.field("arguments"))
        return is_invoked and any(find(scope, *self.grammar.functions) for scope in scopes)


def parse(text: str, language: str) -> Node:
    from ast_grep_py import SgRoot  # Imported here, so that the command line starts sooner.

    # Each character keeps its offset, so that offsets in the tree are offsets in `text`. Without a
    # final newline, Go's last declaration would lack its terminator.
    return SgRoot(re.sub("[\ud800-\udfff]", "?", text) + "\n", language).root()


def find(node: Node | None, *kinds: str) -> list[Node]:
    """Return the nodes of these kinds at or under `node`, in the order of the text."""
    return node.find_all(any=[{"kind": kind} for kind in kinds]) if node else []


def get_children(node: Node | None) -> list[Node]:
    """Return a node's children, without punctuation, keywords and comments."""
    return [child for child in node.named_children() if not is_comment(child)] if node else []


def is_comment(node: Node) -> bool:
    return node.kind().endswith("comment")


def get_span(node: Node) -> tuple[int, int]:
    node_range = node.range()
    return node_range.start.index, node_range.end.index


def get_line(node: Node) -> int:
    return node.range().start.line + 1


def get_field_text(node: Node, name: str) -> str:
    return child.text() if (child := node.field(name)) else ""


def list_tokens(*nodes: Node) -> list[str]:
    """Return the text of nodes, in a form that comments and layout do not change."""
    texts, pending = [], list(reversed(nodes))
    while pending:
        node = pending.pop()
        if is_comment(node):
            continue
        if node.is_leaf() or "string" in node.kind():
            texts.append(node.text())
        else:
            # In Python, only a block's length shows where it ends.
            texts += [f"<{len(get_children(node))}>"] if node.kind() == "block" else []
            pending += reversed(node.children())
    return texts


def insert_at_start(block: Node, code: str) -> Edit:
    """Return an edit that puts code straight after a block's opening brace."""
    start = get_span(block)[0] + 1
    return start, start, code


def choose_return_value(
    hints: Iterable[str], values: Mapping[str, tuple[str, str]], nonzero: bool
) -> str:
    """Choose the return value of an extreme mutant, in a dynamically typed language.

    `hints` describe what it really returns. `values` has a zero value and another one for each
    regular expression that may match a hint. Its last entry is the default.
    """
    matching = (pair for hint in hints for shape, pair in values.items() if re.match(shape, hint))
    return next(matching, [*values.values()][-1])[nonzero]


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Apply several edits at once. One that lies inside another is dropped."""
    pieces, offset = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        if start >= offset:
            pieces += [text[offset:start], new]
            offset = end
    return "".join([*pieces, text[offset:]])


def find_words(text: str) -> set[str]:
    return set(re.findall(r"[\w$]+", text))


def get_bound_names(node: Node) -> set[str]:
    """Return the words that the code around `node` binds it to. Those include string arguments,
    as in `Object.defineProperty(exports, "name", …)` and `@register("name")`."""
    texts = list(_get_qualified_name(node))
    for ancestor in node.ancestors():
        decorators = [child for child in get_children(ancestor) if child.kind() == "decorator"]
        texts += [text.text() for decorator in decorators for text in find(decorator, "string")]
        if ancestor.kind() in ("arguments", "argument_list"):
            texts += [child.text() for child in get_children(ancestor) if "string" in child.kind()]
        elif ancestor.kind() == "export_statement":
            texts += [child.text() for child in ancestor.children() if child.kind() == "default"]
    return find_words(" ".join(texts))


def _find_errors(root: Node) -> list[Node]:
    """Return the ERROR nodes, and the empty tokens that tree-sitter inserts for missing ones."""
    matches = root.find_all(any=[{"kind": "ERROR"}, {"regex": "^$"}])
    return [node for node in matches if node.kind() == "ERROR" or not node.is_named()]


def _unwrap(node: Node) -> Node:
    """Remove parentheses, and Go's list around a single expression."""
    while (
        node.kind() in ("parenthesized_expression", "expression_list")
        and len(get_children(node)) == 1
    ):
        node = get_children(node)[0]
    return node


def _get_qualified_name(node: Node) -> tuple[str, ...]:
    return tuple(name for scope in [*node.ancestors()[::-1], node] for name in _iter_names(scope))


def _iter_names(node: Node | None) -> Iterator[str]:
    if node is None or _UNNAMED_KINDS.fullmatch(node.kind()):
        return
    for field in ("trait", "type") if node.kind() == "impl_item" else _NAMING_FIELDS:
        if name := get_field_text(node, field):
            yield name.split()[-1].strip("(*)") if field == "receiver" else name
