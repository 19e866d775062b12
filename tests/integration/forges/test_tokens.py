"""A URL selects the server that is asked, and each token goes only to its own server."""

import pytest

from purrallel import BadInput
from purrallel.client.submission.issues import read_issues
from purrallel.forges.hosts import find_token, resolve_host
from purrallel.models.remotes import Location
from tests.support.repos import Repo
from tests.support.servers.github import TOKEN, build_post, serve_github

ENTERPRISE_API, PUBLIC_API = "https://ghe.test/api/v3", "https://api.github.com"
ENTERPRISE_URL, PUBLIC_URL = "https://ghe.test/a/b", "https://github.com/a/b"
ENTERPRISE = {"GITHUB_API_URL": ENTERPRISE_API}
BOTH_TOKENS = {"GH_TOKEN": "public", "GH_ENTERPRISE_TOKEN": "enterprise"}
GITLAB_URL, GITLAB_API = "https://gitlab.com/a/b", "https://gitlab.com/api/v4"
GITLAB_HOST = {"GITLAB_HOST": "lab.test", "GITLAB_TOKEN": "private"}


@pytest.fixture
def set_variables(monkeypatch, tmp_path):
    """Also replaces `gh` and `ssh`. Like the real one, this `gh` prefers a token in a variable."""
    programs = Repo(tmp_path)
    programs.script("bin/gh", 'echo "$GH_TOKEN$GITHUB_TOKEN$GH_ENTERPRISE_TOKEN"')
    programs.script("bin/ssh", 'test "$3" = work && echo hostname github.com')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")

    def set_all(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_all


@pytest.mark.parametrize(
    ("url", "variables", "expected_api", "expected_token"),
    [
        (PUBLIC_URL, ENTERPRISE | {"GH_TOKEN": "enterprise"}, PUBLIC_API, ""),
        (ENTERPRISE_URL, ENTERPRISE | {"GH_TOKEN": "enterprise"}, ENTERPRISE_API, "enterprise"),
        (PUBLIC_URL, ENTERPRISE | BOTH_TOKENS, PUBLIC_API, "public"),
        (ENTERPRISE_URL, ENTERPRISE | BOTH_TOKENS, ENTERPRISE_API, "enterprise"),
        (PUBLIC_URL, ENTERPRISE | BOTH_TOKENS | {"GH_TOKEN": "enterprise"}, PUBLIC_API, ""),
        (
            PUBLIC_URL,
            ENTERPRISE | {"GITHUB_TOKEN": "a", "GH_ENTERPRISE_TOKEN": "b"},
            PUBLIC_API,
            "",
        ),
        (PUBLIC_URL, {"GH_ENTERPRISE_TOKEN": "enterprise"}, PUBLIC_API, ""),
        (ENTERPRISE_URL, {"GH_HOST": "ghe.test"} | BOTH_TOKENS, ENTERPRISE_API, "enterprise"),
        (ENTERPRISE_URL, {"GH_HOST": "ghe.test", "GH_TOKEN": "public"}, ENTERPRISE_API, ""),
        (PUBLIC_URL, {"GH_HOST": "acme.ghe.com", "GH_TOKEN": "tenant"}, PUBLIC_API, ""),
        (GITLAB_URL, {"GITLAB_URL": "https://lab.test", "GITLAB_TOKEN": "private"}, GITLAB_API, ""),
        (GITLAB_URL, GITLAB_HOST, GITLAB_API, ""),
        ("git@lab.test:a/b", GITLAB_HOST, "https://lab.test/api/v4", "private"),
        ("git@git.lab.test:a/b", GITLAB_HOST, "https://lab.test/api/v4", "private"),
        ("work:a/b", GITLAB_HOST | {"GH_TOKEN": "public"}, PUBLIC_API, "public"),
    ],
)
def test_a_url_selects_its_server_and_only_that_servers_token(
    set_variables, url, variables, expected_api, expected_token
):
    set_variables(variables)

    repository = resolve_host(Location.parse(url), "The remote").get_repository("a/b")

    assert (repository.api, find_token(repository)) == (expected_api, expected_token)


@pytest.mark.parametrize(
    ("url", "variables"),
    [
        ("https://other.test/a/b", ENTERPRISE),
        ("https://other.test/a/b", {"GITHUB_API_URL": PUBLIC_API}),
        ("git@other.test:a/b", {"GITEA_URL": "https://code.test"}),
        ("https://code.test:8443/a/b", {"GITEA_URL": "https://code.test:3000"}),
    ],
)
def test_a_url_on_an_unknown_server_is_refused(set_variables, url, variables):
    set_variables(variables)

    with pytest.raises(BadInput, match="Set GITHUB_API_URL"):
        resolve_host(Location.parse(url), "The remote")


def test_an_issue_is_read_from_its_origins_server_with_the_enterprise_token(set_variables, repo):
    with serve_github() as github:
        github.issues[1] = build_post("reporter", "", title="A cent is lost")
        set_variables(github.variables | {"GH_TOKEN": "public", "GH_ENTERPRISE_TOKEN": TOKEN})
        repo.git("config", f"url.{github.url}/.insteadOf", "short:")
        repo.git("remote", "add", "origin", "short:acme/bills")
        [issue] = read_issues(["acme/bills#1"], print, repo.path)

        repo.git("remote", "set-url", "origin", "https://other.test/acme/bills")
        with pytest.raises(BadInput, match="The remote origin is not on"):
            read_issues(["acme/bills#1"], print, repo.path)

    assert issue.text == "A cent is lost"
