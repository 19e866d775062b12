"""Finding how a project tests itself, in its Makefile, its scripts and its CI files."""

import re
from collections.abc import Iterator
from itertools import islice

from purrallel.ecosystems.detected_checks import DetectedCheck, Rank, list_ci_files
from purrallel.ecosystems.files import Tree

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
JUSTFILES = ("justfile", "Justfile", ".justfile")

_TARGETS = {"test": Rank.TASK, "tests": Rank.TASK, "check": Rank.COPIED}  # A check may only lint.
_SCRIPT = re.compile(r"(scripts?/|tests?/)?run[-_]?tests?\.sh|scripts?/tests?(\.sh)?")
_STEP = re.compile(r"""(?m)^ *(?:- +)?(?:(?:run|script|command): +)?(["']?)(.{1,300}?)\1 *$""")
_RUNS_TESTS = re.compile(
    r"""(?x) (\w+=\S+\ )* ((uv|poetry|pdm|pipenv|hatch)\ run\ (-\S+\ )* | bundle\ exec\ | npx\ )?
    ((python[\d.]*|coverage\ run|(ba)?sh)\ (-\S+\ )*)?
    ( py\.?test | unittest | nose2 | bats | prove | rspec | \S*phpunit
    | \S*(run[-_]?tests?|\btests?)\.(py|sh)
    | (\S*manage\.py | django(-admin)? | make | just | rake | mix | dotnet | swift | deno
      | go | cargo | (npm|pnpm|yarn|bun)(\ run)? | zig\ build | meson
      )\ test[\w:-]*
    )(\ [^$`\\|&;<>()#]*)?"""
)
_MAX_CI_COMMANDS = 3


def is_test_command(line: str) -> bool:
    """Whether `line` is one self-contained command that runs tests."""
    is_balanced = line.count('"') % 2 == line.count("'") % 2 == 0
    return is_balanced and "$" not in line and bool(_RUNS_TESTS.fullmatch(line))


def detect_checks(tree: Tree) -> Iterator[DetectedCheck]:
    for tool, names in (("make", MAKEFILES), ("just", JUSTFILES)):
        name = next((file for file in names if file in tree.paths), "")
        rules = re.findall(r"(?m)^@?(\w[^:=#\n]*):(?!=)", tree.text(name))
        if target := next((e for e in _TARGETS if e in " ".join(rules).split()), None):
            yield DetectedCheck(f"{tool} {target}", name, _TARGETS[target])

    for path in sorted(filter(_SCRIPT.fullmatch, tree.paths)):
        if shell := re.match(r"#!.*?\b((ba)?sh)\b", tree.text(path)):
            yield DetectedCheck(f"{shell[1]} {path}", path, Rank.TASK)

    steps = (
        (line, path) for path in list_ci_files(tree) for _, line in _STEP.findall(tree.text(path))
    )
    commands = {line: path for line, path in steps if is_test_command(line)}
    yield from (
        DetectedCheck(*item, Rank.COPIED) for item in islice(commands.items(), _MAX_CI_COMMANDS)
    )
