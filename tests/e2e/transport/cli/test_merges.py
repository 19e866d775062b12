"""Is `--merge` safe on a branch that other people commit to?"""

from tests.support.repos import BUGGY, FIX, FIXED, write_command


def test_a_merge_moves_the_checkout_and_a_rollback_takes_it_back(cli, repo):
    repo.git("config", "branch.main.mergeOptions", "--squash")
    repo.write({"scratch": "untracked"})
    helper = write_command("tax.py", "RATE = 2") + write_command(
        "tests/test_tax.py", "import tax\ndef test_it(): ..."
    )
    merged = cli.run(FIX + helper, "--merge").expect(0).json

    assert (merged["risk"], repo.git("rev-parse", "main")) == ("R2", merged["commit"])
    assert (repo.path / "bills.py").read_text() == FIXED
    assert repo.git("status", "--short") == "?? scratch"

    repo.commit({"NOTES": "Someone else's."})
    undone = cli("rollback", merged["goal"], "--json").expect(0)
    assert undone.reason == "the revert loses 2 tests that the goal had fixed or added"
    assert repo.git("ls-files").split() == ["NOTES", "bills.py", "scratch", "tests/test_bills.py"]
    assert (repo.path / "bills.py").read_text() == BUGGY
    assert cli("rollback", merged["goal"], "--json").expect(0).goal == undone.goal


def test_a_merge_needs_a_branch_to_go_into(cli, repo):
    assert "Did you mean main?" in cli.run(FIX, "--merge", "--into", "mian").expect(2).err
    assert "Drop --merge or --pr" in cli.run(FIX, "--merge", "--pr").expect(2).err
    repo.git("switch", "--detach")
    assert "--into BRANCH" in cli.run(FIX, "--merge").expect(2).err
