"""Pushing and pull requests, on a bare repository and a GitHub on loopback."""

import pytest

from tests.support.cli import Cli
from tests.support.repos import Repo
from tests.support.servers.github import TOKEN, serve_github


@pytest.fixture
def github(stack, repo, tmp_path):
    repo.git("init", "--bare", bare := tmp_path / "acme/bills.git")
    repo.git("remote", "add", "origin", bare)
    repo.git("push", "origin", "main")
    with serve_github(bare) as serving:
        yield serving


def open_pull_request(repo, github, objective="Add notes", **variables):
    cli = Cli(repo.path, **github.variables | variables)
    return cli, cli.run("env > NOTES", "--pr", check="true", objective=objective)


@pytest.mark.slow
def test_a_pull_request_is_opened_once_through_rate_limits_and_a_lost_answer(repo, github):
    github.write_faults = ["primary", "secondary", "lost"]
    repo.git("config", "push.followTags", "true")
    repo.git("tag", "--annotate", "--message", "Private", "v0")
    cli, result = open_pull_request(repo, github, "Add notes\n``` @everyone closes #1")
    goal, (pull,) = result.expect(0).json, github.pulls

    assert (goal["pull_request"], goal["risk"], github.early_request_count) == (
        pull["html_url"],
        "R2",
        0,
    )
    assert (pull["title"], pull["base"]["ref"]) == ("Add notes", "main")
    assert "Add notes ```` ``` ```` `@everyone` closes `#1`" in pull["body"]
    assert [status["state"] for status in github.statuses[goal["commit"]]] == ["success"]
    pushed = Repo(github.bare).git("for-each-ref", "--format=%(refname:short) %(objectname)")
    assert pushed.splitlines() == [f"main {goal['base']}", f"{goal['branch']} {goal['commit']}"]
    assert TOKEN not in repo.git("show", f"{goal['branch']}:NOTES") + result.out
    assert cli("effects", goal["goal"]).expect(0).out.count(": done\n") == 4


def test_a_push_that_moved_nothing_is_not_a_delivery(repo, github):
    Repo(github.bare).script("hooks/post-receive", "read _ _ ref; git update-ref -d $ref")
    cli, result = open_pull_request(repo, github)
    assert "reported success, but an observer found: it is not there" in result.expect(3).err
    assert [effect["state"] for effect in result.json["effects"]] == [
        "done",
        "absent",
        *2 * ["proposed"],
    ]
    assert github.pulls == []

    # Meanwhile, someone has opened and closed it by hand.
    (github.bare / "hooks/post-receive").unlink()
    github.page_size, branch = 1, result.json["branch"]
    github.add_pull(branch, "main", state="closed")
    github.add_pull(branch, "release")
    assert cli("retry", result.goal, "--json").expect(0).json["state"] == "delivered"
    assert len(github.pulls) == 2


def test_what_a_pull_request_lacks_is_said_before_any_agent_starts(repo, github):
    assert "GH_TOKEN is not set" in open_pull_request(repo, github, GH_TOKEN="")[1].expect(2).err
    assert (
        "not on github.com" in open_pull_request(repo, github, GITHUB_API_URL="")[1].expect(2).err
    )
    assert (
        "Bad credentials. Check GH_TOKEN"
        in open_pull_request(repo, github, GH_TOKEN="no")[1].expect(2).err
    )
    repo.commit({"private": ""})
    assert "would publish them" in open_pull_request(repo, github)[1].expect(2).err
