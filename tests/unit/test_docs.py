"""The manual's tables, links and reference are true."""

import re
from pathlib import Path

import pytest

from purrallel import GoalSpec, read_goal
from purrallel.domain.furrboard.state_machines import ATTEMPT_TRANSITIONS, GOAL_TRANSITIONS
from purrallel.transport.cli.main import build_app
from purrallel.transport.cli.reference import render_reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read_page(name):
    return (ROOT / "docs" / name).read_text()


def test_the_example_goal_file_is_valid():
    assert read_goal(ROOT / "examples/goal.toml").timeout == 1200


@pytest.mark.parametrize(
    "machine", [GOAL_TRANSITIONS, ATTEMPT_TRANSITIONS], ids=["goal", "attempt"]
)
def test_the_tables_of_states_are_the_codes(machine):
    rows = (f"| `{old}` | `{'`, `'.join(new)}` |\n" for old, new in machine.items())

    assert f"|---|---|\n{''.join(rows)}\n" in read_page("architecture.md")


def test_every_command_and_key_is_documented():
    commands = [command.callback.__name__ for command in build_app().registered_commands]
    documented = set(re.findall(r"`\[*(\w+)", read_page("commands.md")))

    assert {*commands, *GoalSpec.model_fields} <= documented


def test_the_reference_is_current():
    assert read_page("reference.md") == render_reference(), "run `make reference`"


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", path.read_text())

    assert [target for target in targets if not (path.parent / target).exists()] == []
