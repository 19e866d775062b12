"""Which forge and repository a remote means, and where its token goes."""

import pytest

from purrallel import BadInput, GoalSpec, Unavailable
from purrallel.forges.git_access import Remotes
from purrallel.forges.hosts import Host, require_token, resolve_host
from purrallel.forges.upstream import resolve_repository
from purrallel.git.checkout import Checkout
from purrallel.git.git import Git
from purrallel.models.goals.forge import ForgeKind
from purrallel.models.remotes import Location
from tests.support.repos import Repo
from tests.support.servers.github import serve_github
from tests.support.servers.model_calls import serve_raw_http

GITEA, GITLAB = {"GITEA_URL": "https://code.test/git/"}, {"GITLAB_URL": "https://code.test:8443"}
IN_ACTIONS = {"GITHUB_API_URL": "https://api.github.com"}


def set_variables(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("remote", "variables", "expected"),
    [
        ("git@github.com:a/b.git", GITEA, "https://api.github.com a/b"),
        ("ssh://git@ssh.github.com:443/a/b", {}, "https://api.github.com a/b"),
        ("https://me:pw@gitlab.com/a/b/c.git/", IN_ACTIONS, "https://gitlab.com/api/v4 a/b/c"),
        ("https://code.test/git/a/b", GITEA | GITLAB, "https://code.test/git/api/v1 a/b"),
        ("https://code.test:8443/a/b/c", GITEA | GITLAB, "https://code.test:8443/api/v4 a/b/c"),
        ("ssh://git@code.test:22/a/b", GITEA | IN_ACTIONS, "https://code.test/git/api/v1 a/b"),
        ("an-alias:a/b", GITEA, "https://code.test/git/api/v1 a/b"),
        ("git@code.test:a/b", GITEA | GITLAB, "more than one forge"),
        ("https://elsewhere.test/a/b", GITEA, "not on github.com"),
        ("https://github.com.elsewhere.test/a/b", {}, "not on github.com"),
    ],
)
def test_a_remote_is_on_the_forge_that_has_its_host(monkeypatch, remote, variables, expected):
    set_variables(monkeypatch, variables)
    try:
        host = resolve_host(location := Location.parse(remote), "It")
        actual = f"{host.api} {host.extract_path(location)}"
    except BadInput as error:
        actual = str(error)
    assert expected in actual


def test_a_token_is_only_for_the_host_that_is_named_with_it(monkeypatch):
    set_variables(monkeypatch, GITLAB | {"GITLAB_TOKEN": "secret"})
    host = Host(ForgeKind.GITLAB, "https://code.test:8443/api/v4")
    assert require_token(host.get_repository("a/b")) == "secret"
    with pytest.raises(BadInput, match="GITLAB_TOKEN is not for that host"):
        require_token(Host(ForgeKind.GITLAB, "https://gitlab.com/api/v4").get_repository("a/b"))


def test_the_gh_token_is_requested_by_host(monkeypatch, tmp_path):
    Repo(tmp_path).script("gh", 'test "$*" = "auth token --hostname code.test" && echo from-gh')
    set_variables(
        monkeypatch, {"PATH": str(tmp_path), "GITHUB_API_URL": "https://code.test/api/v3"}
    )
    repository = Host(ForgeKind.GITHUB, "https://code.test/api/v3").get_repository("a/b")
    assert require_token(repository) == "from-gh"


@pytest.mark.parametrize(
    ("origin", "variables", "settings", "expected"),
    [
        ("acme/bills", {"GITHUB_REPOSITORY": "acme/ci"}, {}, ("acme/bills", None)),
        ("me/bills", {}, {}, ("acme/bills", "me/bills")),
        ("me/bills", {}, {"pr_repo": "me/bills"}, ("me/bills", None)),
        ("you/bills", {"GH_REPO": "acme/bills"}, {}, ("acme/bills", "you/bills")),
    ],
)
def test_a_pull_request_is_for_the_remote_or_for_a_forks_parent(
    repo, monkeypatch, origin, variables, settings, expected
):
    with serve_github() as github:
        github.parents["me/bills"] = "acme/bills"
        set_variables(monkeypatch, github.variables | variables)
        repo.git("remote", "add", "origin", f"{github.url}/{origin}.git")
        repository = resolve_repository(
            Checkout.discover(repo.path), GoalSpec(objective="Any", **settings), print
        )
    assert (repository.repository, repository.fork) == expected


def test_gh_repo_on_another_server_than_the_remote_is_refused(repo, monkeypatch):
    with serve_github() as github:
        set_variables(monkeypatch, github.variables | {"GH_REPO": "github.com/acme/bills"})
        repo.git("remote", "add", "origin", f"{github.url}/me/bills.git")
        with pytest.raises(BadInput, match="GH_REPO is on another server"):
            resolve_repository(Checkout.discover(repo.path), GoalSpec(objective="Any"), print)

    assert github.answered == []


def fetch(repo, forge, remote, kind=ForgeKind.GITHUB):
    repo.git("remote", "add", "origin", remote)
    repository = Host(kind, forge.url).get_repository("a/b")
    with pytest.raises(Unavailable, match="git cannot read"):
        Remotes.from_token(Git(repo.path), repository, "origin", "secret").fetch_branch("main")


def reject_request(handler):
    handler.reply(403)


def test_git_sends_one_authorization_from_a_ci_jobs_checkout_and_keeps_other_headers(repo):
    with serve_raw_http(reject_request) as forge:
        repo.git("config", f"http.{forge.url}/.extraheader", "AUTHORIZATION: basic the-jobs")
        repo.git("config", "http.extraHeader", "X-Company: yes")
        fetch(repo, forge, f"{forge.url}/a/b")
    (headers,) = (request.headers for request in forge.seen)
    assert headers.get_all("Authorization") == ["Basic eC1hY2Nlc3MtdG9rZW46c2VjcmV0"]
    assert headers.get_all("X-Company") == ["yes"]


def test_git_sends_the_token_to_no_other_host(repo):
    with serve_raw_http(reject_request) as other:
        with serve_raw_http(
            lambda handler: handler.reply(302, Location=other.url + handler.path)
        ) as forge:
            fetch(repo, forge, f"{other.url}/a/b")
            repo.git("remote", "remove", "origin")
            fetch(repo, forge, f"{forge.url}/a/b", ForgeKind.GITLAB)
        assert [request.headers["Authorization"] for request in other.seen] == [None]
        assert [request.path.partition("/info")[0] for request in forge.seen] == ["/a/b.git"]
