"""What whole goals add to a home, and getting their work back whatever became of the repository."""

import os
import shutil

from tests.support.cli import Cli
from tests.support.repos import FIX, FIXED, QUICK_CHECK, Repo

LARGE = 3_000_000
HALF_DONE = "echo Half > NOTES; exit 1"


def get_stored_bytes(cli):
    used = cli("status", "--json").expect(0).json["home"]
    return used["artifact_bytes"] + used["cache_bytes"]


def create_cli(repo, tmp_path, name="stack"):
    return Cli(repo.path, PURRALLEL_HOME=str(tmp_path / name))


def test_goals_rebases_merges_and_checks_add_only_their_changes(repo, tmp_path):
    repo.commit({"data.bin": os.urandom(LARGE)})
    cli, restored = create_cli(repo, tmp_path), create_cli(repo, tmp_path, "restored")
    try:
        failed = cli.run(HALF_DONE, check="true").expect(1).goal
        first = get_stored_bytes(cli)
        assert first > 2 * LARGE

        repo.commit({"one": ""})
        with cli.pause_agents():
            rebased = cli.run("touch two", "--merge", "--detach", check="true").expect(0).goal
            repo.commit({"three": ""})
        assert cli("wait", rebased, "--json").expect(0).states == ["superseded", "accepted"]
        later = cli.run(FIX, check=QUICK_CHECK).expect(0).goal
        repo.commit({"four": ""})
        cli("merge", later).expect(0)
        repo.git("switch", "--create", "by-hand")
        repo.commit({"five": ""})
        repo.git("switch", "main")
        repo.commit({"six": ""})
        cli("merge", "by-hand", "--check", "true").expect(0)
        cli("rollback", rebased).expect(0)
        assert get_stored_bytes(cli) - first < LARGE / 2

        sizes = []
        for name in ("seven", "eight"):
            repo.commit({name: ""})
            cli("check", "--base", "HEAD~", "--check", "true").expect(0)
            sizes.append(get_stored_bytes(cli))
        assert sizes[1] - sizes[0] < LARGE / 10

        cli("clean", "--older-than", "0").expect(0)
        assert cli("status", "--json").json["home"]["cache_bytes"] < LARGE / 10
        cli("backup", tmp_path / "all.tar").expect(0)
        cli("down").expect(0)
        restored("restore", tmp_path / "all.tar").expect(0)
        restored.run("touch nine", check="true").expect(0)
        assert get_stored_bytes(restored) - first < LARGE / 2
        elsewhere = Repo.create(tmp_path / "elsewhere", {"other": ""})
        for name, path in ((failed, "NOTES"), (f"{rebased}.1", "two")):
            fetched = restored("fetch", name, "--repo", elsewhere.path, "--json").expect(0)
            elsewhere.git("checkout", fetched.json["fetched"]["branch"])
            assert (elsewhere.path / path).exists()
    finally:
        for stack_cli in (cli, restored):
            stack_cli("down")


def test_an_agent_sees_nothing_of_another_branch_whose_pack_its_goal_shares(cli, repo):
    repo.commit({"data.bin": os.urandom(LARGE)})
    repo.git("switch", "--create", "private")
    repo.commit({"plan": "a-private-plan\n", "bills.py": FIXED})
    cli.run("touch NOTES", check="true").expect(0)
    repo.git("switch", "main")

    search = "git cat-file --batch-all-objects --batch | grep -ac 'a-private-pla[n]' > FOUND"
    # The candidate has a file that the other branch has too, which its check must be able to read.
    check = "git fsck --connectivity-only && git show HEAD:bills.py"
    goal = cli.run(f"{search}; {FIX}", check=check).expect(0).json
    assert repo.git("show", f"{goal['branch']}:FOUND") == "0"


def test_work_is_fetched_after_its_base_is_pruned_and_its_repository_moved_or_deleted(
    cli, repo, tmp_path
):
    repo.commit({"notes": "A first draft"})
    goal = cli.run(HALF_DONE, check="true").expect(1).goal
    branch = f"purrallel-attempt/{goal}.1"

    def prune():
        repo.git("reflog", "expire", "--expire=now", "--all")
        repo.git("gc", "--prune=now")

    def assert_fetches_into(target):
        assert "lacks the base" in Cli(target.path)("fetch", goal).expect(0).err
        assert target.git("show", f"{branch}:NOTES") == "Half"
        assert target.git("log", "--oneline", branch).count("\n") == 2
        assert target.git("rev-parse", "--is-shallow-repository") == "false"
        target.git("fsck", "--strict")

    repo.git("commit", "--amend", "--message", "Amended")
    prune()
    assert_fetches_into(repo)

    repo.git("branch", "-D", branch)
    prune()
    assert_fetches_into(moved := Repo(repo.path.rename(tmp_path / "moved")))

    shutil.rmtree(moved.path)
    (empty := Repo(tmp_path / "empty")).path.mkdir()
    assert "--repo" in Cli(empty.path)("fetch", goal).expect(2).err
    empty.git("init", "--object-format=sha256")
    assert "cannot take the base" in Cli(empty.path)("fetch", goal).expect(4).err
    shutil.rmtree(empty.path / ".git")
    empty.git("init")
    assert_fetches_into(empty)
