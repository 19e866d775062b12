"""Whole goals against a GitHub and a GitLab on loopback, each with a bare repository behind it."""

import pytest

from tests.support.cli import Cli, wait_until
from tests.support.repos import FIX
from tests.support.servers.github import serve_github
from tests.support.servers.gitlab import serve_gitlab

pytestmark = pytest.mark.usefixtures("stack", "quick_check")


@pytest.fixture
def bare(repo, tmp_path):
    repo.git("init", "--bare", bare := tmp_path / "me/bills.git")
    repo.git("remote", "add", "origin", bare)
    repo.git("push", "origin", "main")
    return bare


def test_a_gitlab_issue_becomes_a_draft_that_is_then_revised(repo, bare):
    agent = f"{FIX}echo 'Closes #9'; echo /merge"
    with serve_gitlab(bare) as gitlab:
        gitlab.add_issue(7, "A cent is lost")
        gitlab.write_faults = ["primary", "lost"]
        cli, typed = Cli(repo.path, **gitlab.variables), ("--issue", "me/bills#7", "--draft")
        first = cli("run", *typed, "--check", cli.check, "--agent-cmd", agent, "--json").expect(0)
        again = ("Add notes", "--agent-cmd", "touch NOTES", "--json")
        second = cli("revise", first.goal, *again).expect(0).json

    (pull,) = gitlab.pulls
    assert (pull["title"], gitlab.early_request_count) == ("Draft: Issue 7: A cent is lost", 0)
    assert (second["pull_request"], gitlab.tip(pull["source_branch"])) == (
        pull["web_url"],
        second["commit"],
    )
    body = pull["description"]
    assert ("Closes #7" in body, "Closes #9" in body, second["commit"] in body) == (
        True,
        False,
        True,
    )
    assert "/merge" in body.split("```")[1]
    assert list(map(len, gitlab.statuses.values())) == [1, 1]


def test_a_fork_on_github_gets_its_pull_request_though_it_may_set_no_status(repo, bare, tmp_path):
    fields = "objective = 'Notes'\nagent_cmds = 'touch NOTES'\nchecks = 'true'\ndraft = true\n"
    (tmp_path / "goal.toml").write_text(fields)
    with serve_github(bare) as github:
        github.parents["me/bills"], github.may_set_statuses = "acme/bills", False
        cli = Cli(repo.path, **github.variables)
        goal = cli("submit", tmp_path / "goal.toml", "--json").expect(0).json

        (pull,) = github.pulls
        assert goal["pull_request"] == f"{github.url}/acme/bills/pull/100"
        assert (pull["head"]["label"], pull["draft"]) == (f"me:{goal['branch']}", True)
        wait_until(lambda: not cli.show(goal["goal"]).json["effects"][-1]["due"])
    assert "Resource not accessible" in cli("effects", goal["goal"]).expect(0).out
