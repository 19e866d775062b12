"""Which project a remote's address names, and what is no address."""

import pytest

from purrallel.models.remotes import get_mount_path, strip_credentials


@pytest.mark.parametrize(
    "url",
    [
        "git@Git.example:team/bills.git",
        "ssh://git@git.example/team/bills",
        "https://user:token@git.example/team/bills.git/",
    ],
)
def test_every_address_of_a_remote_is_one_project(url):
    assert get_mount_path(strip_credentials(url)) == "/src/git.example/team/bills"
    assert "token" not in strip_credentials(url)


@pytest.mark.parametrize(
    "url",
    ["ext::sh -c id", "../bills", "--upload-pack=id:x", "https://host/../etc", "https://host"],
)
def test_what_is_no_remote_is_refused(url):
    with pytest.raises(ValueError, match=r"address|no repository"):
        get_mount_path(strip_credentials(url))
