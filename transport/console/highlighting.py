"""Syntax colours for a line of a diff.

An agent wrote the line, and a lexer's patterns run in the board's own process. So only short lines
of a few common languages are coloured, each on its own.
"""

from functools import cache
from itertools import groupby
from pathlib import PurePosixPath

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, Operator, String, _TokenType

_MAX_LINE_LENGTH = 200
_LANGUAGES = {
    "bash": "sh bash",
    "c": "c h",
    "cpp": "cc cpp hpp",
    "css": "css",
    "go": "go",
    "java": "java",
    "javascript": "js mjs cjs jsx",
    "json": "json",
    "python": "py pyi",
    "ruby": "rb",
    "rust": "rs",
    "sql": "sql",
    "toml": "toml",
    "typescript": "ts tsx",
    "yaml": "yml yaml",
}
_BY_SUFFIX = {
    f".{suffix}": name for name, suffixes in _LANGUAGES.items() for suffix in suffixes.split()
}
_COLOURS = {
    Comment: "comment",
    String: "string",
    **dict.fromkeys((Keyword, Operator.Word), "keyword"),
    **dict.fromkeys((Number, Name.Builtin), "constant"),
    **dict.fromkeys((Name.Function, Name.Class, Name.Decorator, Name.Tag), "name"),
}


def highlight_line(path: str, line: str) -> list[tuple[str | None, str]]:
    """Split a line into parts, each with the name of its colour."""
    language = _BY_SUFFIX.get(PurePosixPath(path).suffix)
    if language and len(line) <= _MAX_LINE_LENGTH:
        tokens = _get_lexer(language).get_tokens(line)
        runs = groupby(tokens, lambda token: _get_colour(token[0]))
        parts = [(colour, "".join(text for _, text in run).rstrip("\n")) for colour, run in runs]
        if "".join(text for _, text in parts) == line:  # A lexer may drop or change characters.
            return parts
    return [(None, line)]


@cache
def _get_lexer(language: str) -> Lexer:
    return get_lexer_by_name(language)


@cache
def _get_colour(token: _TokenType) -> str | None:
    return next((_COLOURS[kind] for kind in token.split() if kind in _COLOURS), None)
