"""`--help` lists every command under a heading, in full, and a command loads only itself."""

import re

import pytest
import typer
from typer.testing import CliRunner

from purrallel.transport.cli.main import COMMANDS, build_app

LISTED = [name for rows in COMMANDS.values() for names in rows.values() for name in names.split()]


def render_help(*words, width=78):
    result = CliRunner().invoke(build_app(), [*words, "--help"], terminal_width=width)
    assert result.exit_code == 0, result.output
    return result.output


def test_each_command_is_listed_once_under_a_heading_with_run_first():
    output = render_help().partition("Show this message and exit.")[2].partition("Exit codes")[0]

    assert re.findall(r"(?m)^(\S.*):$", output) == list(COMMANDS)
    assert re.findall(r"(?m)^  (\S+)", output) == LISTED
    assert len(set(LISTED)) == len(LISTED)
    assert LISTED[0] == "run"


@pytest.mark.parametrize("words", [(), ("access",), ("audit",), ("authorisation",), ("knowledge",)])
def test_no_summary_is_cut_off_in_a_narrow_terminal(words):
    group = typer.main.get_command(build_app())
    for word in words:
        group = group.commands[word]

    output = " ".join(render_help(*words, width=50).split())

    for name, command in group.commands.items():
        assert f"{name} {re.split(r'[.](?: |$)', command.help)[0]}" in output


@pytest.mark.parametrize("name", ["status", "knowledge"])
def test_a_command_that_was_typed_is_the_only_one_loaded(name):
    assert list(typer.main.get_command(build_app(name)).commands) == [name]
