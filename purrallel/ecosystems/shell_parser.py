"""Reading a shell command far enough to tell which programs it runs. Nothing is executed."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import PurePosixPath

from purrallel.ecosystems.catalog import ECOSYSTEMS
from purrallel.ecosystems.ecosystem import Launcher
from purrallel.ecosystems.tools import Call

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_KEYWORDS = {"!", "{", "if", "then", "elif", "else", "while", "until", "do"}
_PUNCTUATION = "();<>|&\n"
_MAX_LAUNCHES = 100


def parse_calls(command: str, directory: str = "") -> list[Call]:
    """Return the command's calls in order, each followed by those that it launches."""
    result: list[Call] = []
    for words in _split_commands(command):
        prefix = tuple(takewhile(lambda word: word in _KEYWORDS or _ASSIGNMENT.match(word), words))
        del words[: len(prefix)]
        if words[:1] == ["cd"] and len(words) > 1:
            directory = str(PurePosixPath(directory, words[-1]))
        elif words:
            result += _expand_launchers(
                Call(words[0], tuple(words[1:]), directory=directory, prefix=prefix)
            )
    return result


def find_launchers(tool: str) -> list[Launcher]:
    return [
        item
        for ecosystem in ECOSYSTEMS
        for item in ecosystem.launchers
        if re.fullmatch(item.name, tool)
    ]


def _split_commands(command: str) -> list[list[str]]:
    # What follows the line that opens a here-document may be data, so reading ends there.
    command = re.sub(r"(<<.*)\n(?s:.*)", r"\1", command.replace("\\\n", ""))
    command = re.sub(r"(?m)^\s*#.*$|(?<!\S)\d(?=[<>])", "", command)  # Comments, and the 2 of 2>.
    lexer = shlex.shlex(command, posix=True, punctuation_chars=_PUNCTUATION)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if re.fullmatch(r"[<>][<>&|]*", word):
                lexer.get_token()
            elif re.fullmatch(r"[();|&\n<>]+", word):
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:  # Quoting that only a real shell can follow. What came before still holds.
        pass
    return commands


def _expand_launchers(first: Call) -> Iterator[Call]:
    """A wrapper or an interpreter is left out where it is certain what it runs."""
    queue = [first]
    for call in islice(queue, _MAX_LAUNCHES):
        is_replaced = False
        for launcher in () if call.script else find_launchers(call.tool):
            launched = list(_iter_launched(call, launcher))
            queue += [child for child in launched if child not in queue]
            is_certain = launched and launched[0].is_guess == call.is_guess
            is_relative = "/" in call.program and not call.program.startswith("/")
            if is_certain and (
                launcher.is_interpreter or (launcher.is_wrapper and not is_relative)
            ):
                is_replaced = True
        if not is_replaced:
            yield call
    yield from queue[_MAX_LAUNCHES:]


def _iter_launched(call: Call, launcher: Launcher) -> Iterator[Call]:
    """Yield what a call launches. The word after an unknown option may be that option's value, so
    it is yielded as a guess, and so is the word that would then be the command."""
    words, operands = list(call.arguments), list(launcher.operands)
    may_be_value = False
    while words:
        word = words.pop(0)
        option, equals, value = word.partition("=")
        if re.fullmatch(launcher.no_script, option or word):
            return
        if word.startswith(("-", "+")) or _ASSIGNMENT.match(word):
            takes = (launcher.value_options, launcher.cwd, launcher.command, launcher.module)
            if words and not equals and re.fullmatch("|".join(takes), option):
                value = words.pop(0)
            may_be_value = not (equals or value or re.fullmatch(f"--|{launcher.flags}", word))
            call = replace(call, prefix=(*call.prefix, f"{option}={value}" if value else word))

            if re.fullmatch(launcher.cwd, option):
                call = replace(call, directory=str(PurePosixPath(call.directory, value)))
            elif re.fullmatch(launcher.module, option):
                yield replace(call, module=value, arguments=tuple(words))
                return
            elif re.fullmatch(launcher.command, option):
                inner = parse_calls(value, call.directory)
                yield from (replace(e, is_guess=e.is_guess or call.is_guess) for e in inner)
                return
            continue

        if operands and re.fullmatch(operands[0], word):
            del operands[0]
            continue
        if may_be_value:
            call = replace(call, prefix=(*call.prefix, word))
        if not operands:
            call = replace(call, arguments=tuple(words), is_guess=call.is_guess or may_be_value)
            if launcher.is_interpreter:
                yield replace(call, script=word)
            else:
                yield replace(call, program=word, module=None)
        if not may_be_value:
            return
        may_be_value = False
