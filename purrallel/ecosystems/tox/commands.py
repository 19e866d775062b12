"""Reading the commands in tox's settings and in a noxfile. Nothing is run."""

import ast
import configparser
import contextlib
import re
import shlex
from collections.abc import Iterator

from purrallel.ecosystems.detected_checks import DetectedCheck, Rank
from purrallel.ecosystems.files import Document, Tree, get_table, to_list
from purrallel.ecosystems.generic.tasks import is_test_command
from purrallel.ecosystems.python.parsing import parse_python

_COMMANDS = ("commands_pre", "commands", "commands_post")
_SUBSTITUTIONS = {
    r"\{posargs(?::([^{}]*))?\}": r"\1",
    r"\{(env_?python|base_?python)\}": "python",
    r"\{(tox_?ini_?dir|tox_root)\}": ".",
    r"\{env_?bin_?dir\}(/|\{/\})": "",
    r"\{/\}": "/",
}
_CONDITION = re.compile(r"^[\w!{},. -]+:\s+")


def detect_checks(tree: Tree) -> Iterator[DetectedCheck]:
    file, sections = read_tox_settings(tree)
    if sections:
        # Not plain `tox`, which wants every version of Python that the project supports.
        yield DetectedCheck("tox -e py", file, Rank.TASK)
    if session := re.search(r"(?m)^def ((unit_?)?(py)?tests?|unit)\(", tree.text("noxfile.py")):
        yield DetectedCheck(f"nox -s {session[1]}", "noxfile.py", Rank.TASK)

    testenv = sections.get("testenv", {})
    settings = _split_lines(testenv.get("set_env") or testenv.get("setenv"))
    pairs = (line.partition("=") for line in settings if re.fullmatch(r"\w+ *= *[^{]*", line))
    variables = "".join(f"{name.strip()}={shlex.quote(value.strip())} " for name, _, value in pairs)
    copies = [(variables + line, file) for line in _split_lines(testenv.get("commands"))]
    copies += [(line, "noxfile.py") for line in list_nox_commands(tree)]
    runnable = (copy for copy in copies if is_test_command(copy[0]) and "{" not in copy[0])
    if first := next(runnable, None):
        yield DetectedCheck(*first, Rank.COPIED)


def read_tox_settings(tree: Tree) -> tuple[str, dict[str, Document]]:
    """Return the file that configures tox, and its sections as `tox.ini` would name them."""
    table = get_table(tree.toml("pyproject.toml"), "tool", "tox")
    texts = {name: tree.text(name) for name in ("tox.ini", "setup.cfg")}
    for name, text in (texts | {"pyproject.toml": str(table.get("legacy_tox_ini", ""))}).items():
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        with contextlib.suppress(configparser.Error):
            parser.read_string(text)
        if any(section.startswith("testenv") for section in parser.sections()):
            return name, {section: dict(parser[section]) for section in parser.sections()}

    name, table = ("pyproject.toml", table) if table else ("tox.toml", tree.toml("tox.toml"))
    sections = {
        f"testenv:{key}": get_table(section) for key, section in get_table(table, "env").items()
    }
    return name, sections | ({"testenv": get_table(table, "env_run_base")} if table else {})


def list_tox_commands(tree: Tree) -> Iterator[str]:
    """Yield the commands of every environment, whatever their conditions."""
    for section in read_tox_settings(tree)[1].values():
        for line in (line for key in _COMMANDS for line in _split_lines(section.get(key))):
            yield _CONDITION.sub("", line).lstrip("-! ")


def _split_lines(setting: object) -> list[str]:
    """Return a setting's lines. In TOML it is a table of variables, or lists of words."""
    if isinstance(setting, str):
        lines = re.sub(r"\\\n", " ", setting).splitlines()
    else:
        lines = [f"{name}={value}" for name, value in get_table(setting).items()]
        lines += [" ".join(e for e in to_list(c) if isinstance(e, str)) for c in to_list(setting)]
    for pattern, replacement in _SUBSTITUTIONS.items():
        lines = [re.sub(pattern, replacement, line) for line in lines]
    return [" ".join(line.split()) for line in lines if line.strip()]


def list_nox_commands(tree: Tree, method: str = "run") -> Iterator[str]:
    """Yield the words that are written out in each call to a method of a session."""
    try:
        nodes = ast.walk(parse_python(tree.text("noxfile.py")))
    except SyntaxError:  # The file is still protected, and may start any test runner.
        return
    for node in nodes:
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == method:
            words = (argument for argument in node.args if not isinstance(argument, ast.Starred))
            yield shlex.join(str(e.value) if isinstance(e, ast.Constant) else "$_" for e in words)
