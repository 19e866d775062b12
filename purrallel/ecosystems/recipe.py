"""A check's recipe: all that it runs on the base, through wrappers, drivers and shell scripts.

This reading is approximate. It decides what is protected, and never what is run.
"""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from pkgutil import resolve_name

from purrallel.ecosystems.catalog import ECOSYSTEMS
from purrallel.ecosystems.files import Files
from purrallel.ecosystems.shell_parser import find_launchers, parse_calls
from purrallel.ecosystems.tools import Call, ToolRules

FILE_TOOLS = {"[", "test", "grep", "rg", "wc", "head", "tail", "diff", "cmp", "ls", "jq"}
FILE_TOOLS |= {"chmod", "cp", "mv", "ln", "rm"}
"""Programs whose arguments are only files to work on, and neither commands nor settings."""

_TOOLING = re.compile(r"test|check|lint|(^|/)(\.?ci|hack|scripts?|tools|\.venv|node_modules)[/.]")
_MAX_CALLS = 5000


class Recipe:
    def __init__(self, check: str, directory: str, base: Files) -> None:
        self.base = base
        self._rules: list[ToolRules] = [resolve_name(item.check_rules) for item in ECOSYSTEMS]
        self.calls: list[Call] = []
        self.steps: list[Call] = []
        """The calls, less those by which a shell script runs the code under test."""
        self.children: dict[Call, list[Call]] = {}
        """For each call, the calls that it makes, directly or not."""
        self.inert = {name for rules in self._rules for name in rules.inert}
        self._linters = {name for rules in self._rules for name in rules.linters}
        self._drivers = {name for rules in self._rules for name in rules.drivers}
        self._transparent = {name for rules in self._rules for name in rules.transparent}
        self._test_runners = {name for rules in self._rules for name in rules.test_runners}
        self.commands: set[str] = set()
        self._followed: set[tuple[Call, bool]] = set()
        self._follow(check, directory)

    @property
    def tools(self) -> set[str]:
        return self._get_tool_names(self.calls)

    @property
    def linters(self) -> set[str]:
        return self.tools & self._linters

    @property
    def skippable_linters(self) -> set[str]:
        """The linters that a run can go without. A subcommand cannot be skipped by its name."""
        compilers = {name for rules in self._rules for name in rules.compilers}
        return {
            name for name in self._confirmed_tools & self._linters - compilers if " " not in name
        }

    @property
    def only_lints(self) -> bool:
        """Whether the check runs no tests, both with the guessed calls and without them."""
        return all(
            not tools or (bool(tools & self._linters) and tools <= self._linters | self._drivers)
            for tools in (self._confirmed_tools, self.tools)
        )

    @property
    def may_run_any_linter(self) -> bool:
        return not self.only_lints and bool(self.tools - self._linters - self._transparent)

    @property
    def is_single_runner(self) -> bool:
        return len(self.calls) == 1 and self.is_runner(self.calls[0])

    def is_runner(self, call: Call) -> bool:
        names = {call.tool, *(f"{call.tool} {argument}" for argument in call.arguments)}
        return not names.isdisjoint(self._test_runners)

    def is_linter(self, call: Call) -> bool:
        return bool(self._get_tool_names([call]) & self._linters)

    def is_driver(self, call: Call) -> bool:
        return call.tool in self._drivers

    def may_start(self, tools: Set[str]) -> bool:
        """Whether the check calls one of these programs, or another that might."""
        return bool(self.tools & tools) or self.may_run_any_linter

    def mentions(self, text: str) -> bool:
        return any(text in command for command in self.commands)

    @property
    def _confirmed_tools(self) -> set[str]:
        return self._get_tool_names(call for call in self.calls if not call.is_guess)

    def _get_tool_names(self, tool_calls: Iterable[Call]) -> set[str]:
        """A subcommand that lints, such as `go vet`, counts as a tool of its own."""
        names = ((call.tool, " ".join([call.tool, *call.arguments[:1]])) for call in tool_calls)
        return {long if long in self._linters else short for short, long in names} - self.inert

    def _follow(
        self, command: str, directory: str, is_guess: bool = False, in_script: bool = False
    ) -> None:
        self.commands.add(command)
        directory = directory and posixpath.normpath(
            directory
        )  # Or `make -C .` would never repeat.
        parsed = [
            replace(e, is_guess=is_guess or e.is_guess) for e in parse_calls(command, directory)
        ]
        for index, call in enumerate(parsed):
            if (call, in_script) in self._followed or len(self._followed) > _MAX_CALLS:
                continue
            self._followed.add((call, in_script))
            self.calls.append(call)
            first_child_index = len(self.calls)

            # In `uv run --unknown mypy app.py`, app.py is far likelier to be checked than run.
            follows_linter = (
                call.is_guess and self._get_tool_names(parsed[:index][-1:]) & self._linters
            )
            path = self.get_script_path(call)
            if not (in_script or follows_linter) or not path or _TOOLING.search(path):
                self.steps.append(call)
                text = self.base.text(path)
                if path.endswith(".sh") or call.tool.endswith("sh") or re.match(r"#!.*sh\b", text):
                    self._follow(text, call.directory, call.is_guess, in_script=True)
            for rules in self._rules:
                for script in rules.scripts(call, self.base):
                    self._follow(*script, call.is_guess)
            for guess in self._infer_commands(call):
                self._follow(guess, call.directory, True, in_script)
            self.children[call] = self.calls[first_child_index:]

    def _infer_commands(self, call: Call) -> Iterator[str]:
        """Yield the commands that a program may be wrapping, though it is no known launcher: those
        of its arguments that start with a known tool, or with an executable of the base's."""
        if call.tool in self._linters | self.inert | FILE_TOOLS:
            return
        known = self._linters | self._drivers | self._transparent
        # A script of the repository's is likelier to be given the code under test than a command.
        may_be_command = not self.get_script_path(call)
        for index, word in enumerate(call.arguments):
            first = Call(word.partition(" ")[0], directory=call.directory)
            path = self.get_script_path(first)
            is_tool = first.tool in known or (word != "." and find_launchers(first.tool))
            is_script = _TOOLING.search(path) or (may_be_command and word.startswith("./"))
            is_executable = path in self.base.entries and self.base.entries[path].mode == "100755"
            if f"{call.tool} {word}" in self._linters:
                yield f"{call.tool} {word}"
            elif is_tool or (is_executable and is_script):
                may_be_command = False
                yield word if " " in word else shlex.join(call.arguments[index:])

    def get_script_path(self, call: Call) -> str:
        """Return the file that a call runs, where it names one."""
        path = posixpath.normpath(posixpath.join(call.directory, call.script or call.program))
        return path if call.script or "/" in call.program or path in self.base.entries else ""
