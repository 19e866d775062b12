"""Guessed check commands are tried in the sandbox until one runs tests."""

from purrallel.client.submission.preparation import prepare
from purrallel.models.goals.spec import GoalSpec
from tests.support.repos import BILLS, Repo


def detect_checks(directory, files):
    repo, notices = Repo.create(directory / "bills", BILLS | files), []
    spec = GoalSpec(objective="x", repo=repo.path, agent_cmds="true")
    return prepare(spec, directory, notices.append).terms.checks, "\n".join(notices)


def test_a_guess_that_cannot_start_falls_back_to_the_next(tmp_path):
    files = {
        "pytest.ini": "[pytest]\naddopts = --of-a-plugin",
        "Makefile": "test:\n\tpython -m pytest -o addopts= && sleep 600",
        "tox.ini": "[testenv]\ncommands = ./check",
    }
    checks, notices = detect_checks(tmp_path, files)

    assert checks == ("make test",)
    assert "Tried `python -m pytest -q` (from the test files): it cannot start: " in notices
    assert "unrecognized arguments: --of-a-plugin" in notices
    assert "for --check: see tox.ini" in notices
