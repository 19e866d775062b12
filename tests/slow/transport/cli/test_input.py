"""Is input taken as people give it, and is bad input refused with its cause?"""

import json

import pytest

from tests.support.repos import CHECK, FIX

pytestmark = pytest.mark.usefixtures("quick_check")


def test_a_goal_file_as_notepad_saves_it_is_delivered(cli, repo, tmp_path):
    agent = f"grep -q 'Café bills' || exit 1\n{FIX}"
    text = f"objective = 'Café bills'\nrepo = 'bills'\nchecks = '{CHECK}'\n"
    text += f"agent_cmds = {json.dumps([agent])}\n"
    (tmp_path / "goal.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")

    assert cli("submit", "../goal.toml", "--json").expect(0).goal.startswith("cafe-bills-")


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ("python -m pytset", "No module named pytset"),
        ("true && pytset", "not found"),
        ("python -m pytest tsets", "tsets"),
    ],
)
def test_a_check_that_cannot_start_is_an_error_before_any_agent(cli, check, expected):
    result = cli.run(FIX, check=check).expect(2)

    assert expected in result.err
    assert result.states == []


def test_a_misspelt_goal_gets_the_nearest_one(cli):
    goal = cli.run("exit 1", objective="an unusual quest").expect(1).goal

    assert f"Did you mean {goal}?" in cli("show", goal.replace("quest", "qest")).expect(2).err
    assert f"Did you mean {goal}.1?" in cli("logs", f"{goal}.11").expect(2).err
    for odd in ("../audit", "a b?c#", "", "\x1b[0m"):
        assert "There is no goal" in cli("show", odd).expect(2).err


def test_init_writes_defaults_that_count_once_committed(cli, repo):
    assert "git add purrallel.toml" in cli("init", "--agent-cmd", FIX).expect(0).out
    assert "Commit it first" in cli("run", "Fix", "--check", CHECK).expect(2).err

    repo.commit({})
    assert f"Using the checks in purrallel.toml: {CHECK}" in cli("run", "Fix").expect(0).err
    assert "left as it is" in cli("init").expect(0).out
