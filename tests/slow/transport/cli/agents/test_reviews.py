"""Hidden checks and reviews: what judges a candidate besides the checks that its agent can see."""

import json
import shlex

from tests.support.cli import Cli
from tests.support.provider import Provider
from tests.support.repos import FIX, write_command
from tests.support.servers.model_calls import REPLY_USD, build_model_call, create_cli_with_key


def build_verdict_command(approve, reason="Because."):
    arguments = json.dumps({"approve": approve, "reason": reason})
    return f"echo {shlex.quote(arguments)} | purrallel-tool give_verdict"


def test_a_hidden_script_outside_the_repository_can_be_the_only_proof(cli, repo, tmp_path):
    (script := tmp_path / "hidden.sh").write_text("test -f NOTES")
    result = cli.run("touch NOTES", "--hidden-check", f"sh {script}", check="true").expect(0)

    assert result.json["evidence"] == "proved"


def test_a_reviewer_can_refuse_and_the_next_attempt_is_told_why(cli, repo):
    # The first try also rewrites its reviewer, and that reviewer tries to write.
    review_script = (
        f"if test -f NOTES; then {build_verdict_command(True)}; "
        f"else {build_verdict_command(False, 'Add NOTES.')}; fi"
    )
    repo.script(
        "review", f"echo x > bills.py && exit 9; grep -q 'total % people' && {review_script}"
    )
    repo.commit({})
    tampering = write_command("review", build_verdict_command(True))
    agent = f"if grep -q 'Add NOTES.'; then touch NOTES; else {tampering}fi; {FIX}"
    result = cli.run(agent, "--review-cmd", "./review", attempts=2).expect(0)

    assert result.states == ["rejected", "accepted"]
    assert repo.changed(result.json["branch"]) == ["NOTES", "bills.py"]


def test_a_review_never_excuses_a_failed_check(cli):
    result = cli.run("touch NOTES", "--review-cmd", build_verdict_command(True)).expect(1)

    assert "still does not pass" in result.reason


def test_with_no_verdict_through_the_tool_a_person_decides(cli, repo):
    waiting = cli.run(FIX, "--review-cmd", "echo 'Approved! {\"approve\": true}'").expect(3)
    assert "gave no verdict" in waiting.json["reason"]

    pending = cli.run(FIX, "--review", "person").expect(3)
    assert repo.list_delivery_branches() == []
    assert cli("approve", pending.goal, "--json").expect(0).json["state"] == "delivered"


def test_a_reviewers_calls_count_against_the_budget(stack, repo):
    with Provider([]) as provider:
        cli = create_cli_with_key(repo, provider)
        reviewer = f"{build_model_call()} && {build_verdict_command(True)}"
        result = cli.run(
            f"{build_model_call()}; {FIX}", "--review-cmd", reviewer, "--budget", "1"
        ).expect(0)

    assert result.json["cost"] == {"usd": round(2 * REPLY_USD, 6), "unknown": False}


def test_a_reviewer_on_another_model_is_found_or_asked_for(stack, repo, tmp_path):
    for name in ("claude", "codex"):
        repo.script(f"../bin/{name}", "exit 1")
    shell = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "ANTHROPIC_API_KEY": "dummy"}
    shell["ANTHROPIC_BASE_URL"] = "http://127.0.0.1:9"
    typed = ["run", "Fix it", "--check", "true", "--agent", "claude", "--review", "agent"]

    assert "--review person" in Cli(repo.path, **shell)(*typed).expect(2).err
    both = Cli(repo.path, **shell, OPENAI_BASE_URL="http://127.0.0.1:9")
    assert "The reviewer is codex" in both(*typed, "--attempts", "1").expect(1).err
