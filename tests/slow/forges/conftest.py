"""One real Gitea for these tests, and a repository on it for each."""

import pytest

from tests.support.servers.gitea import serve_gitea


@pytest.fixture(scope="session")
def gitea(machine, tmp_path_factory):
    with serve_gitea(tmp_path_factory.mktemp("gitea")) as serving:
        yield serving


@pytest.fixture
def hosted(gitea, repo):
    """The small repository's `origin`."""
    return gitea.host(repo)
