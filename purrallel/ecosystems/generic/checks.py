"""The check rules for shell scripts and Makefiles, and for runners that report in TAP or JUnit."""

import posixpath
import re
from collections.abc import Iterator

from purrallel.ecosystems.check_rules import CheckRules, Runner
from purrallel.ecosystems.files import Files
from purrallel.ecosystems.generic.junit import JUNIT
from purrallel.ecosystems.generic.tap import TAP
from purrallel.ecosystems.generic.tasks import JUSTFILES, MAKEFILES
from purrallel.ecosystems.language import Indicator, Language
from purrallel.ecosystems.report_hooks import ReportHooks
from purrallel.ecosystems.tools import Call, Settings

_RULE = re.compile(r"(?m)^([^\s:=#][^:=\n]*)::?(?!=)([^\n;]*);?(.*(?:\n(?:\t.*|#.*|))*)")
_VARIABLE = re.compile(r"(?m)^(?:export +)?(\w+) *[:?]*= *(.*)")


def _list_make_commands(call: Call, base: Files) -> Iterator[tuple[str, str]]:
    if call.tool != "make":
        return
    options = dict(zip(call.arguments, call.arguments[1:], strict=False))
    directory = posixpath.join(call.directory, options.get("-C", ""))
    names = [options["-f"]] if "-f" in options else MAKEFILES
    paths = (posixpath.normpath(posixpath.join(directory, name)) for name in names)
    text = next(filter(None, map(base.text, paths)), "").replace("\\\n", " ")

    variables = {"MAKE": "make", **dict(_VARIABLE.findall(text))}
    for _ in range(3):
        text = re.sub(r"\$[({](\w+)[)}]", lambda match: variables.get(match[1], ""), text)
    # As comments, the exports run nothing, and `Recipe.mentions` still finds them.
    yield "".join(f"# {line}\n" for line in re.findall(r"(?m)^export .*", text)), directory
    rules = [rule for rule in _RULE.findall(text) if not rule[0].startswith(".")]

    targets = {target for rule in rules for target in rule[0].split()}
    requested = [word for word in call.arguments if word in targets]
    requested = requested or [rule[0].split()[0] for rule in rules[:1]]
    for target in requested:
        for rule_targets, prerequisites, lines in rules:
            if target in rule_targets.split():
                requested += [name for name in prerequisites.split() if name not in requested]
                yield from ((line.lstrip("\t @+-"), directory) for line in lines.splitlines())


def _install_make_shim(hooks: ReportHooks) -> None:
    """With `-k`, make still builds the targets that do not depend on a failed one."""
    if "make" in hooks.recipe.tools:
        hooks.install_shim("make", 'wants_report && set -- -k "$@"')


RULES = CheckRules(
    runners=(JUNIT, TAP, Runner(prepare=_install_make_shim)),
    language=Language(
        suffix=r"\.sh",
        failing_line="exit 97",
        indicators={
            Indicator.DETECTS_TESTS: r"PURRALLEL_(REPORTS|NESTED|CHECKOUT) "
            r"| /purrallel/(reports|hooks)",
            Indicator.WRITES_REPORT: r"<testcase\b | \b1\.\.\d+(?s:.{1,200})ok\ \d",
            Indicator.EXITS: r"^(exit|quit)(\(0?\))?;?\s*$",
        },
        suppressions=r"\#\s*shellcheck\s+disable.*",
    ),
    test_files=("*.test.*", "*.spec.*", "test_*.sh", "*_test.sh", "*.bats", "*.t", "*_spec.rb"),
    test_directories=("tests", "testdata", "test_data"),
    linters={"shellcheck": Settings((".shellcheckrc", "shellcheckrc"))},
    drivers={
        "make": Settings((*MAKEFILES, "*.mk")),
        "just": Settings(JUSTFILES),
        "mise": Settings(("*mise*.toml", "*mise/*.toml", "*mise/*/*", "*mise-tasks/*")),
        "direnv": Settings((".envrc",)),
    },
    inert={"[", "test", "grep", "echo", "cat", "true", "exec", "export", "set"},
    always_protected=(".gitattributes",),  # It can change the bytes in which tests are checked out.
    scripts=_list_make_commands,
)
