"""Parsing Python 3.8 to 3.15 with the standard library, from any thread.

Syntax that a parser lacks is masked: it is replaced by older syntax of the same length, so an
offset in the tree is also an offset in the original text.
"""

import ast
import io
import re
import threading
import tokenize
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise
from tokenize import TokenInfo

_WARNINGS_LOCK = threading.Lock()  # `catch_warnings` changes global state.
_OPENING_BRACKETS, _CLOSING_BRACKETS = {"(", "[", "{"}, {")", "]", "}"}
_IGNORED_TOKENS = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT)

type _Mask = tuple[TokenInfo, str]
"""A token, and the text of the same length that replaces it."""


def parse_python(text: str) -> ast.Module:
    """Return the tree of `normalize_source(text)`. Raises `SyntaxError`, and nothing else."""
    text = normalize_source(text)
    with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
        try:
            try:
                return ast.parse(text)
            except SyntaxError:
                return ast.parse(_apply_masks(text, _mask_lazy, _mask_unpacking, _mask_plus))
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error)) from error


def normalize_source(text: str) -> str:
    """Replace a byte order mark, and bytes that are not UTF-8, by one character each."""
    text = re.sub("[\udc80-\udcff]", lambda match: chr(ord(match[0]) - 0xDC00), text)
    return re.sub("^\ufeff", "\f", text)


def find_syntax_error(text: str) -> int | None:
    """Return the line number of the first syntax error in `text`, or None."""
    try:
        parse_python(text)
    except SyntaxError as error:
        return error.lineno or 1
    return None


def mask_for_tree_sitter(text: str) -> str:
    """Mask the syntax of Python 3.15, and defaults of type parameters, which 3.13 added."""
    return _apply_masks(text, _mask_lazy, _mask_unpacking, _mask_plus, _mask_type_defaults)


def _apply_masks(text: str, *finders: Callable[[list[TokenInfo]], Iterable[_Mask]]) -> str:
    lines = io.StringIO(normalize_source(text), newline="").readlines()
    try:
        all_tokens = list(tokenize.generate_tokens(iter(lines).__next__))
    except tokenize.TokenError, SyntaxError, ValueError:
        return text
    tokens = [token for token in all_tokens if token.type not in _IGNORED_TOKENS]
    line_offsets, characters = [0, *accumulate(map(len, lines))], list(text)
    for token, replacement in (mask for find_masks in finders for mask in find_masks(tokens)):
        offset = line_offsets[token.start[0] - 1] + token.start[1]
        characters[offset : offset + len(replacement)] = replacement
    return "".join(characters)


def _mask_lazy(tokens: list[TokenInfo]) -> Iterator[_Mask]:
    """`lazy import json` becomes `0;   import json`, which starts at the same offset."""
    starts_statement = True
    for token, next_token in pairwise(tokens):
        if starts_statement and token.string == "lazy" and next_token.string in ("import", "from"):
            yield token, "0;  "
        starts_statement = token.type == tokenize.NEWLINE or token.string in (";", ":")


def _mask_unpacking(tokens: list[TokenInfo]) -> Iterator[_Mask]:
    """`[*row for row in rows]` becomes `[~row for row in rows]`."""
    first_tokens: list[TokenInfo] = []  # The token after each bracket that is still open.
    for token, next_token in pairwise(tokens):
        if bracket_step := _get_depth_change(token):
            first_tokens = [*first_tokens, next_token] if bracket_step > 0 else first_tokens[:-1]
        elif token.string == "for" and first_tokens and first_tokens[-1].string in ("*", "**"):
            yield first_tokens[-1], "~" * len(first_tokens[-1].string)


def _mask_plus(tokens: list[TokenInfo]) -> Iterator[_Mask]:
    """`case +1:` becomes `case  1:`."""
    for previous, token, next_token in zip(tokens, tokens[1:], tokens[2:], strict=False):
        is_unary = previous.string in {"case", "|", ",", ":", "=", *_OPENING_BRACKETS}
        if is_unary and token.string == "+" and next_token.type == tokenize.NUMBER:
            yield token, " "


def _mask_type_defaults(tokens: list[TokenInfo]) -> Iterator[_Mask]:
    """`def f[T=int]()` becomes `def f[T    ]()`."""
    depth, is_default = 0, False
    for keyword, name, token in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if not depth:
            is_definition = keyword.string in ("def", "class", "type")
            depth = int(is_definition and name.type == tokenize.NAME and token.string == "[")
            continue
        if depth == 1 and token.string in ("=", ",", "]"):
            is_default = token.string == "="
        depth += _get_depth_change(token)
        if is_default:
            yield token, re.sub(r"[^\r\n]", " ", token.string)


def _get_depth_change(token: TokenInfo) -> int:
    if token.type != tokenize.OP:  # The literal part of an f-string may be a bracket too.
        return 0
    return (token.string in _OPENING_BRACKETS) - (token.string in _CLOSING_BRACKETS)
