"""Pull requests on a real Gitea: opening them, and pushing revisions to them."""

import base64

import pytest

from purrallel.models.goals.forge import parse_pull_number
from tests.support.cli import Cli, wait_until
from tests.support.repos import FIX
from tests.support.servers.corporate_proxy import CorporateProxy
from tests.support.servers.gitea import BOT, OWNER, STRANGER, WRITER, HostedRepo

pytestmark = pytest.mark.usefixtures("quick_check")


@pytest.fixture
def cli(stack, repo, gitea, hosted):
    return Cli(repo.path, **gitea.variables)


@pytest.fixture
def other_clone(hosted, tmp_path):
    """A colleague's checkout."""
    return hosted.clone(WRITER, tmp_path / "theirs")


def push(checkout, branch, files):
    checkout.git("fetch")
    checkout.git("switch", "--force-create", branch, f"origin/{branch}")
    checkout.commit(files)
    checkout.git("push", "origin", branch)
    return checkout.git("rev-parse", "HEAD")


def revise(cli, goal, agent, *more):
    return cli("revise", goal, "Do more", "--agent-cmd", agent, "--json", *more)


def fetch_tip(checkout, branch):
    checkout.git("fetch")
    return checkout.git("rev-parse", f"origin/{branch}")


def test_an_issue_becomes_a_pull_request_that_closes_it_and_no_other(cli, hosted, repo):
    other, issue = hosted.open_issue("Another"), hosted.open_issue("A cent is lost", "Fixes #1")
    required = {"enable_status_check": True, "status_check_contexts": ["purrallel"]}
    hosted.call(OWNER, "POST", "/branch_protections", rule_name="main", **required)
    agent = f"{FIX}touch 'closes #1'; echo 'I spread the remainder. Closes #1, @{STRANGER}'"
    typed = ("--issue", f"{hosted.gitea.url}/{hosted.path}/issues/{issue}", "--pr", "--json")
    goal = cli("run", *typed, "--check", cli.check, "--agent-cmd", agent).expect(0).json

    (pull,) = hosted.get("/pulls")
    assert (pull["html_url"], pull["head"]["sha"]) == (goal["pull_request"], goal["commit"])
    assert (pull["title"], pull["draft"]) == ("Issue 2: A cent is lost", False)
    for part in ("Closes #2", "Verdict", "Evidence", "nobody checked", "I spread the remainder"):
        assert part in pull["body"]
    (status,) = hosted.get(f"/commits/{goal['commit']}/statuses")
    assert (status["context"], status["status"]) == ("purrallel", "success")
    assert hosted.get(f"/issues/{issue}/comments") == []

    wait_until(lambda: hosted.get(f"/pulls/{pull['number']}")["mergeable"])
    hosted.call(WRITER, "POST", f"/pulls/{pull['number']}/merge", Do="squash")
    wait_until(lambda: hosted.get(f"/issues/{issue}")["state"] == "closed")
    assert hosted.get(f"/issues/{other}")["state"] == "open"

    undone = cli("rollback", goal["goal"], "--json").expect(0).json
    assert "Closes" not in hosted.get(f"/pulls/{parse_pull_number(undone['pull_request'])}")["body"]


def test_a_draft_and_its_revision_are_pushed_over_ssh(cli, gitea, hosted, repo, tmp_path):
    repo.git("config", "core.sshCommand", gitea.ssh_command(BOT, tmp_path))
    repo.git("remote", "set-url", "origin", hosted.ssh_url)
    first = cli.run(FIX, "--draft").expect(0)
    second = revise(cli, first.goal, "touch NOTES").expect(0).json

    (pull,) = hosted.get("/pulls")
    assert (pull["draft"], pull["html_url"]) == (True, second["pull_request"])
    assert fetch_tip(repo, first.json["branch"]) == second["commit"]


def test_a_goal_and_its_revision_go_through_a_proxy_with_its_own_authority(
    stack, gitea, hosted, repo, other_clone, tmp_path
):
    repo.git("remote", "set-url", "origin", f"https://forge.test/{hosted.path}.git")
    with CorporateProxy(tmp_path, forge=gitea.url) as proxy:
        named = {"GITEA_URL": "https://forge.test"}
        cli = Cli(repo.path, **gitea.variables | named | proxy.variables())
        first = cli.run(FIX, "--pr").expect(0)
        push(other_clone, first.json["branch"], {"THEIRS": ""})
        second = revise(cli, first.goal, "touch NOTES").expect(0).json
    assert fetch_tip(other_clone, first.json["branch"]) == second["commit"]


def test_a_cluster_goals_revision_goes_to_its_pull_request(cli, hosted, repo, other_clone):
    push(other_clone, "main", {"purrallel.toml": "cluster = true\nsetup = []\n"})
    repo.git("pull", "origin", "main")
    first = cli.run(FIX, "--pr").expect(0)
    pushed = push(other_clone, first.json["branch"], {"THEIRS": ""})
    second = revise(cli, first.goal, "touch NOTES").expect(0).json

    assert (
        other_clone.git("rev-parse", f"{fetch_tip(other_clone, first.json['branch'])}^") == pushed
    )
    assert [pull["html_url"] for pull in hosted.get("/pulls")] == [second["pull_request"]]


def test_a_refused_push_gives_the_forges_reason_and_can_be_retried(cli, hosted):
    hosted.call(OWNER, "POST", "/branch_protections", rule_name="purrallel/*")
    blocked = cli.run(FIX, "--pr").expect(3)
    assert "Not allowed to push to protected branch" in blocked.json["reason"]
    assert hosted.get("/pulls") == []

    hosted.call(OWNER, "DELETE", "/branch_protections/purrallel%2F*")
    assert cli("retry", blocked.goal, "--json").expect(0).goal == blocked.goal
    assert len(hosted.get("/pulls")) == 1


def test_the_token_replaces_the_one_that_a_ci_checkout_has(cli, gitea, hosted, repo):
    login = base64.b64encode(f"x-access-token:{gitea.tokens[STRANGER]}".encode()).decode()
    repo.git("config", f"http.{gitea.url}/.extraheader", f"AUTHORIZATION: basic {login}")
    cli.run(FIX, "--pr").expect(0)
    assert len(hosted.get("/pulls")) == 1


def test_a_forks_pull_request_and_its_revision_go_to_the_parent(
    gitea, stack, hosted, repo, other_clone
):
    fork = HostedRepo(gitea, hosted.call(STRANGER, "POST", "/forks")["full_name"])
    repo.git("remote", "set-url", "origin", fork.url)
    cli = Cli(repo.path, **gitea.variables | {"GITEA_TOKEN": gitea.tokens[STRANGER]})
    first = cli.run(f"{FIX}echo ours > NOTES", "--pr").expect(0)
    assert "is a fork" in first.err

    push(other_clone, "main", {"NOTES": "theirs\n"})
    second = revise(cli, first.goal, "echo both > NOTES").expect(0).json
    (pull,) = hosted.get("/pulls")
    assert (pull["head"]["repo"]["full_name"], fork.get("/pulls")) == (fork.path, [])
    assert (pull["html_url"], fetch_tip(repo, pull["head"]["ref"])) == (
        second["pull_request"],
        second["commit"],
    )


def test_a_revision_keeps_what_people_pushed_and_wrote(cli, hosted, other_clone):
    first = cli.run(f"{FIX}echo 'The first account.'", "--pr").expect(0)
    branch, route = first.json["branch"], f"/pulls/{parse_pull_number(first.json['pull_request'])}"
    hosted.call(WRITER, "PATCH", route, body=f"Above.\n\n{hosted.get(route)['body']}\n\nBelow.")
    push(other_clone, "main", {"LATER": ""})
    push(other_clone, branch, {"THEIRS": ""})
    other_clone.git("merge", "--no-edit", "origin/main")
    other_clone.git("push", "origin", branch)
    merged = other_clone.git("rev-parse", "HEAD")

    failed = revise(cli, first.goal, "exit 1").expect(1)
    assert failed.json["pull_request"] == first.json["pull_request"]
    agent = "test -e THEIRS && test -e LATER && touch NOTES; echo 'The second account.'"
    second = cli("retry", failed.goal, "--agent-cmd", agent, "--json").expect(0).json

    assert (fetch_tip(other_clone, branch), len(hosted.get("/pulls"))) == (second["commit"], 1)
    assert other_clone.git("log", "-1", "--format=%P", second["commit"]) == merged
    assert second["base"] == fetch_tip(other_clone, "main")
    body = hosted.get(route)["body"]
    assert (body[:6], body[-6:], body.count("### Verdict")) == ("Above.", "Below.", 1)
    assert all(text in body for text in (second["commit"], "first account", "second account"))
    assert hosted.get(f"/commits/{second['commit']}/status")["state"] == "success"


def test_a_push_during_a_revision_is_never_overwritten(cli, hosted, other_clone):
    first = cli.run(FIX, "--pr").expect(0)
    branch = first.json["branch"]
    with cli.pause_agents():
        second = revise(cli, first.goal, "touch NOTES", "--detach").expect(0)
        meanwhile = push(other_clone, branch, {"THEIRS": ""})
    assert "Someone else has pushed" in cli("wait", second.goal, "--json").expect(3).json["reason"]
    assert fetch_tip(other_clone, branch) == meanwhile

    third = cli("retry", second.goal, "--json").expect(0).json
    assert fetch_tip(other_clone, branch) == third["commit"]
    assert other_clone.git("log", "-1", "--format=%P %an", third["commit"]) == f"{meanwhile} Tester"
    assert other_clone.git("diff", "--name-only", meanwhile, third["commit"]) == "NOTES"
    assert [bool(attempt["carries"]) for attempt in third["attempts"]] == [True]


def test_a_conflict_with_the_target_is_resolved_in_a_merge_commit(cli, hosted, repo, other_clone):
    first = cli.run(f"{FIX}echo ours > NOTES", "--pr").expect(0)
    branch = first.json["branch"]
    for number in range(55):  # More than the history that is packed with a base.
        other_clone.git("commit", "--allow-empty", "--message", f"Commit {number}")
    other_clone.git("push")
    target = push(other_clone, "main", {"NOTES": "theirs\n"})
    before = repo.git("status", "--porcelain"), repo.git("rev-parse", "HEAD")

    unresolved = revise(cli, first.goal, "touch OTHER").expect(1)
    assert "conflict markers are left in NOTES" in unresolved.reason
    agent = "grep -q '# Conflicts' && grep -q theirs NOTES && rm OTHER && echo ours > NOTES"
    second = cli("retry", unresolved.goal, "--agent-cmd", agent, "--json").expect(0).json

    assert fetch_tip(other_clone, branch) == second["commit"]
    parents = other_clone.git("log", "-1", "--format=%P", second["commit"]).split()
    assert (parents, second["base"]) == ([first.json["commit"], target], target)
    assert (repo.git("status", "--porcelain"), repo.git("rev-parse", "HEAD")) == before
    wait_until(lambda: hosted.get("/pulls")[0]["mergeable"])

    third = revise(cli, second["goal"], "touch MORE").expect(0).json
    assert (
        other_clone.git("log", "-1", "--format=%P", fetch_tip(other_clone, branch))
        == second["commit"]
    )
    assert cli("verify", third["goal"]).expect(0)


def test_a_branch_that_was_rewritten_is_revised_as_it_now_is(cli, hosted, other_clone):
    first = cli.run(f"{FIX}touch UNWANTED", "--pr").expect(0)
    branch = first.json["branch"]
    other_clone.git("switch", "--detach", fetch_tip(other_clone, branch))
    other_clone.git("rm", "UNWANTED")
    other_clone.git("commit", "--amend", "--no-edit")
    other_clone.git("push", "--force", "origin", f"HEAD:{branch}")

    second = revise(cli, first.goal, "touch NOTES").expect(0)
    assert other_clone.git("rev-parse", f"{fetch_tip(other_clone, branch)}^") == other_clone.git(
        "rev-parse", "HEAD"
    )
    assert other_clone.changed(f"origin/{branch}") == ["NOTES"]

    other_clone.git("push", "--force", "origin", f"HEAD:{branch}")  # That drops the revision.
    revise(cli, second.goal, "touch OTHER").expect(0)
    assert other_clone.changed(fetch_tip(other_clone, branch)) == ["OTHER"]


def test_nothing_is_pushed_to_a_pull_request_that_was_closed_meanwhile(cli, hosted, other_clone):
    first = cli.run(FIX, "--pr").expect(0)
    with cli.pause_agents():
        second = revise(cli, first.goal, "touch NOTES", "--detach").expect(0)
        hosted.call(OWNER, "PATCH", "/pulls/1", state="closed")
    assert "has been closed" in cli("wait", second.goal, "--json").expect(3).json["reason"]
    assert fetch_tip(other_clone, first.json["branch"]) == first.json["commit"]

    third = cli("retry", second.goal, "--json").expect(0).json
    assert [pull["html_url"] for pull in hosted.get("/pulls?state=open")] == [third["pull_request"]]
