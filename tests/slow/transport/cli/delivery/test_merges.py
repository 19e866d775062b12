"""Is `--merge` safe on a branch that other people commit to?"""

from tests.support.repos import BUGGY, FIX, FIXED, write_command

PASSES = "test -f bills.py"
"""A check for the tests in which only git matters."""


def list_subjects(repo, branch="main"):
    return repo.git("log", "--format=%s", branch).splitlines()


def test_a_rollback_may_not_break_what_others_built_on_the_goal(cli, repo):
    delivered = cli.run(FIX).expect(0).goal
    assert "nothing to roll back" in cli("rollback", delivered).expect(2).err
    repo.commit({"NOTES": ""})
    assert "Merged" in cli("merge", delivered).expect(0).out

    repo.commit(
        {"tests/test_new.py": "import bills\ndef test_it(): assert bills.split(3, 2)[0] == 2"}
    )
    refused = cli("rollback", delivered, "--json").expect(1)
    assert refused.reason.endswith("had not fixed: tests/test_new.py::test_it")
    assert (repo.path / "bills.py").read_text() == FIXED


def test_local_changes_block_a_merge_until_they_are_out_of_the_way(cli, repo):
    repo.git("config", "merge.autoStash", "true")
    repo.write({"bills.py": BUGGY + "# Mine\n"})
    blocked = cli.run(FIX, "--merge", check=PASSES).expect(3)

    assert "your changes to bills.py are in the way" in blocked.err
    assert (repo.path / "bills.py").read_text().endswith("# Mine\n")
    assert repo.git("rev-parse", blocked.json["branch"]) == blocked.json["commit"]
    cli("merge", blocked.goal).expect(3)

    repo.commit({"bills.py": BUGGY, "NOTES": "Mine"})
    finished = cli("merge", blocked.goal, "--json").expect(0)
    assert finished.states == ["superseded", "accepted"]
    assert repo.git("rev-parse", "main") == finished.json["commit"]
    assert list_subjects(repo) == ["fix the rounding bug", "A commit", "A commit"]


def test_an_ignored_file_is_not_overwritten_and_a_blocked_goal_can_be_cancelled(cli, repo):
    with cli.pause_agents():
        goal = cli.run("echo x > NOTES", "--merge", "--detach", check=PASSES).expect(0).goal
        repo.write({"NOTES": "mine", ".git/info/exclude": "NOTES"})
    cli("wait", goal).expect(3)

    assert cli("cancel", goal, "--json").expect(0).json["state"] == "cancelled"
    assert (repo.path / "NOTES").read_text() == "mine"
    cli("merge", goal).expect(2)


def test_of_two_goals_that_only_pass_apart_the_second_is_not_merged(cli, repo):
    repo.commit({"bills.py": FIXED + "def fee():\n    return 1\n"})
    raises = "sed -i 's/return 1/return 2/' bills.py"
    relies = write_command(
        "tests/test_fee.py", "import bills\ndef test_fee(): assert bills.fee() == 1"
    )
    with cli.pause_agents():
        goals = [cli.run(agent, "--merge", "--detach").expect(0).goal for agent in (raises, relies)]

    ended = sorted((cli("wait", goal, "--json") for goal in goals), key=lambda result: result.code)
    assert [result.code for result in ended] == [0, 1]
    assert ended[1].states == ["superseded", "rejected"]
    assert "test_fee" in ended[1].reason
    assert repo.git("rev-parse", "main") == ended[0].json["commit"]


def test_a_conflict_goes_back_to_the_agent_on_a_branch_that_is_not_checked_out(cli, repo):
    prompt_check = (
        "grep -q 'conflicts with main in NOTES' && grep -q '^+agent' /purrallel/task/earlier.diff"
    )
    agent = f"if test -f NOTES; then {prompt_check} || exit 9; fi; echo agent >> NOTES"
    with cli.pause_agents():
        goal = cli.run(agent, "--merge", "--detach", check=PASSES, attempts=2).expect(0).goal
        repo.commit({"NOTES": "colleague\n"})
        repo.git("switch", "--create", "elsewhere")

    assert cli("wait", goal, "--json").expect(0).states == ["superseded", "failed", "accepted"]
    assert repo.git("show", "main:NOTES") == "colleague\nagent"
    assert list_subjects(repo, "elsewhere") == ["A commit", "A commit"]


def test_an_approval_outlasts_a_rebase_only_while_the_patch_is_the_same(cli, repo):
    repo.commit({".ci/run": "a\nb\nc\nd\ne\nf\ng\nh\n"})
    edit = "sed -i 's/^a$/A/; s/^h$/H/' .ci/run"
    waiting = cli.run(edit, "--merge", check=PASSES).expect(3)
    output = cli("show", waiting.goal).expect(0).out
    for words in ("R3: it touches CI files", "CI: .ci/run", "and merge it into main", "rollback"):
        assert words in output

    repo.commit({".ci/run": "A\nb\nc\nd\ne\nf\ng\nh\n"})
    again = cli("approve", waiting.goal, "--json").expect(0).json
    assert (again["state"], again["commit"] != waiting.json["commit"]) == (
        "awaiting_approval",
        True,
    )

    repo.commit({".ci/run": "A\nb\nc\nmoved down\nd\ne\nf\ng\nh\n"})
    assert cli("approve", waiting.goal, "--json").expect(0).json["state"] == "delivered"
    assert repo.git("show", "main:.ci/run").split("\n")[3::5] == ["moved down", "H"]


def test_dropping_a_test_needs_review_for_a_merge(cli):
    waiting = cli.run(f"{FIX}sed -i s/test_even/even/ tests/test_bills.py", "--merge").expect(3)

    assert [reason["rule"] for reason in waiting.json["ruling"]["reasons"]] == ["dropped-tests"]
