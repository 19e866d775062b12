"""A tester's tests through a moved target, a rollback, a dispute and a revision."""

from tests.support.cases.refunds import (
    PASSING_FILES,
    REFUND,
    REFUND_TESTS,
    WITH_REFUND,
    WRITES_TESTS,
)
from tests.support.programs.agent_clis import install_agent_cli
from tests.support.provider import Provider, Shell, TextReply
from tests.support.repos import write_command
from tests.support.servers.model_calls import KEY


def test_codex_writes_the_tests_that_prove_the_work_of_claude_code(cli_with_path, repo):
    repo.commit(PASSING_FILES)
    tests, code = (
        [Shell(WRITES_TESTS), TextReply("A private thought.")],
        [Shell(REFUND), TextReply("Done.")],
    )
    with Provider(tests) as tester, Provider(code) as author:
        keys = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": author.url}
        keys |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{tester.url}/v1"}
        cli = cli_with_path(install_agent_cli("claude"), install_agent_cli("codex"), **keys)
        options = ("--check", cli.check, "--agent", "claude", "--tester", "codex", "--json")
        result = cli("run", "add refunds", *options).expect(0)

    assert result.json["proved_by"] == "tester"
    assert repo.git("diff", "--name-only", "main", result.json["branch"]).split() == [
        "bills.py",
        "tests/test_refund.py",
    ]
    prompt = str(author.requests[0].body)
    assert "test_refund" in prompt
    assert "A private thought." not in prompt


def test_tests_and_code_are_merged_into_a_moved_target_and_rolled_back_together(cli, repo):
    repo.commit(PASSING_FILES)
    passes = write_command("tests/test_more.py", "def test_more():\n    assert 1 + 1 == 2")
    options = ("--tester-cmd", WRITES_TESTS + passes, "--approve-tests", "--merge")
    goal = cli.run(REFUND, *options, "--known-failing", "all").expect(3).goal
    repo.commit({"README": "Moved.\n"})
    moved = repo.git("rev-parse", "main")

    cli("approve", goal).expect(0)
    assert cli("wait", goal, "--json").expect(0).json["proved_by"] == "tester"
    changed = repo.git("diff", "--name-only", moved, "main").split()
    assert changed == ["bills.py", "tests/test_more.py", "tests/test_refund.py"]

    cli("rollback", goal).expect(0)
    assert repo.git("diff", moved, "main") == ""


def test_a_disputed_test_goes_to_a_person_and_a_revision_keeps_the_tests(cli, repo):
    repo.commit(PASSING_FILES)
    wrong = write_command("tests/test_refund.py", REFUND_TESTS.replace("-12", "99"))
    dispute = """echo '{"test": "test_refund", "reason": "5 and 7 are not 99"}'"""
    first = f"{dispute} | purrallel-tool dispute_test; {REFUND}{WRITES_TESTS}"
    later = write_command("bills.py", f"# Revised.\n{WITH_REFUND}")
    author = f"if grep -q 'add a comment'; then {later} else {first} fi"

    goal = cli.run(author, "--tester-cmd", wrong, "--merge").expect(3).goal

    output = cli("show", goal).out
    assert "test_refund: 5 and 7 are not 99" in output
    assert "-    assert refund([5, 7]) == 99" in output

    revised = cli("revise", goal, "add a comment", "--json").expect(3)
    assert revised.states == ["validated"]
    cli("approve", revised.goal).expect(0)
    cli("wait", revised.goal).expect(0)
    assert repo.git("show", "main:tests/test_refund.py") == REFUND_TESTS.rstrip()


def test_rejected_tests_are_written_again_only_if_there_is_a_reason(cli, repo):
    repo.commit(PASSING_FILES)
    tester = f"grep 'rejected by'; {WRITES_TESTS}"
    goal = cli.run(REFUND, "--tester-cmd", tester, "--approve-tests", attempts=3).expect(3).goal

    cli("reject", goal, "--reason", "try an empty list").expect(0)
    assert cli("wait", goal, "--json").expect(3).states == ["rejected", "validated"]
    assert "try an empty list" in cli.logs(goal)

    cli("reject", goal).expect(0)
    assert cli("wait", goal, "--json").expect(1).states == ["rejected", "rejected"]


def test_a_secret_gets_no_branch_and_is_not_repeated_and_temporary_file_is_named(cli, repo):
    repo.commit(PASSING_FILES)
    leaves = "echo TOKEN=hunter2hunter2 > .env; cp bills.py bills.py.orig; touch nohup.out"
    waiting = cli.run(f"{REFUND}{WRITES_TESTS}{leaves}".replace("hunter2h", "hunter2''h")).expect(3)

    output = cli("show", waiting.goal).out
    assert repo.git("branch", "--list", "purrallel/*") == ""
    assert "It seems to add a secret: .env:1" in output
    assert "temporary files: bills.py.orig, nohup.out" in output
    assert "Only its author says so; --tests-first" in output
    assert "hunter2hunter2" not in output + waiting.out + waiting.err


def test_tests_that_conflict_with_a_moved_target_are_left_to_a_person(cli, repo):
    repo.commit(PASSING_FILES)
    options = ("--tester-cmd", WRITES_TESTS, "--approve-tests", "--merge")
    adds = WRITES_TESTS.replace("cat >", "grep -q 'def test_refund' tests/test_refund.py || cat >>")
    goal = cli.run(REFUND + adds, *options, attempts=2)
    repo.commit({"tests/test_refund.py": "def test_other():\n    assert 1 + 1 == 2\n"})

    cli("approve", goal.expect(3).goal).expect(0)
    result = cli("wait", goal.goal, "--json").expect(3)

    assert "tests/test_refund.py conflict with what was merged" in result.reason
    assert result.json["proved_by"] == "author"


def test_a_testers_tests_that_kill_no_mutant_prove_nothing(cli, repo):
    repo.commit(PASSING_FILES)
    weak = write_command(
        "tests/test_refund.py", REFUND_TESTS.replace("refund([5, 7]) == -12", "refund")
    )

    result = cli.run(REFUND, "--tester-cmd", weak, "--merge").expect(3)

    assert (result.json["evidence"], result.json["proved_by"]) == ("no regression only", None)
