"""Packing a later base of a cluster's goal."""

import pytest

from purrallel import Unavailable
from purrallel.git.git import Git
from purrallel.git.packs.packing import upload_base
from purrallel.models.remotes import get_mount_path
from purrallel.models.snapshots import Base
from tests.support import samples


async def test_a_base_from_a_mirror_keeps_its_submodules_or_raises(board_server, repo):
    def commit_gitlink(commit):
        repo.git("update-index", "--add", "--cacheinfo", f"160000,{commit},library")
        repo.git("commit", "--allow-empty", "--message", "Pin")
        return repo.git("rev-parse", "HEAD")

    url, artifacts = "https://git.example/bills", board_server.owner.artifacts("any")
    base = Base(commit=commit_gitlink("1" * 40), packs=("a" * 64, "b" * 64))
    cluster_fields = {
        "cluster": True,
        "remote_url": url,
        "shell": samples.make_spec().shell.portable,
    }
    spec = samples.make_spec(checkout=get_mount_path(url), base=base, **cluster_fields)

    new_base = await upload_base(artifacts, Git(repo.path), commit_gitlink("1" * 40), spec)
    assert new_base.packs[1:] == base.packs[1:]
    with pytest.raises(Unavailable, match="submodule library has changed"):
        await upload_base(artifacts, Git(repo.path), commit_gitlink("2" * 40), spec)
