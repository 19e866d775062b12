"""Bad input is refused with its cause, before any stack starts."""

import pytest

from tests.support.cli import Cli
from tests.support.repos import Repo


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        (["run", "Fix", "--chek", "true"], "--check"),
        (["staus"], "status"),
        (["demo", "bils"], "Did you mean bills?"),
        (["run", "Fix", "--agent-cmd", "true", "--base", "mian"], "Did you mean main?"),
        (["run", "Fix", "--agent-cmd", "true", "--timeout", "soon"], "like 90s"),
        (["run", "Fix", "--agent-cmd", "true", "--attempts", "0"], "--attempts"),
        (["run", "Fix", "--agent-cmd", "true", "--attempts", "21"], "the limit is 20"),
        (["run", "x" * 70_000, "--agent-cmd", "true"], "the limit is 65,536"),
        (["run", " ", "--agent-cmd", "true"], "it is empty"),
        (["run", "Fix", "--agent-cmd", "./nowhere"], "nowhere does not exist"),
        (["run", "Fix", "--agent-cmd", "echo 'open"], "Check its quoting"),
        (["run", "Fix", "--agent-cmd", "true", "--check", "pytset -q"], "pytset was not found"),
        (["run", "Fix", "--agent-cmd", "true", "--repo", "nowhere"], "is not a directory"),
        (["submit", "nowhere.toml"], "Cannot read nowhere.toml"),
        (["revise", "any", ""], "it is empty"),
    ],
)
def test_bad_input_is_refused_before_the_stack_starts(repo, tmp_path, typed, hint):
    home = tmp_path / "unused"

    assert hint in Cli(repo.path, PURRALLEL_HOME=str(home))(*typed).expect(2).err
    assert not home.exists()


def test_a_directory_that_is_no_repository_or_has_no_commits(tmp_path):
    cli = Cli(tmp_path)
    assert "not a git repository" in cli.run("true").expect(2).json["error"]

    Repo(tmp_path).git("init")
    assert "has no commits" in cli.run("true").expect(2).err
