"""Is every commit that Purrallel delivers signed, however it came about? Can agents be asked?"""

import subprocess
import tempfile

import pytest

from tests.support.cases.merge_queue import MergeQueue
from tests.support.programs.agent_clis import PINNED_VERSIONS, install_agent_cli
from tests.support.provider import Provider, Shell, TextReply
from tests.support.repos import FIX
from tests.support.servers.model_calls import KEY


@pytest.fixture
def gpg(cli, repo):
    """A key known only to the submitter's shell. Its directory's path fits a socket address."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        options = [
            "--batch",
            "--passphrase",
            "",
            "--quick-generate-key",
            "s@example.com",
            "ed25519",
        ]
        subprocess.run(["gpg", "--homedir", home, *options], check=True, capture_output=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GNUPGHOME", home)
            repo.git("config", "user.signingKey", "s@example.com")
            repo.git("config", "commit.gpgSign", "true")
            yield
        subprocess.run(["gpgconf", "--homedir", home, "--kill", "all"], check=True)


@pytest.mark.usefixtures("gpg", "quick_check")
def test_a_rebase_keeps_the_message_and_the_summary_and_a_rollback_is_signed_too(cli, repo):
    first = cli.run(f"{FIX}echo 'A caveat.'", "--message", "fix: share it\n\nFixes #12").expect(0)
    repo.commit({"NOTES": "Someone else's."})
    merged = cli("merge", first.goal, "--json").expect(0).json

    assert (merged["agent_summary"], merged["commit"]) == ("A caveat.", repo.git("rev-parse", "@"))
    assert repo.git("log", "-1", "--format=%G? %B").startswith("G fix: share it\n\nFixes #12\n\n")
    cli("rollback", first.goal).expect(0)
    assert repo.git("log", "-1", "--format=%G? %s") == 'G Revert "fix: share it"'


@pytest.mark.usefixtures("gpg", "quick_check")
def test_work_that_a_hook_refused_is_signed_and_delivered_with_another_message(cli, repo):
    repo.script(".git/hooks/commit-msg", 'grep -q ^fix: "$1"')
    refused = cli.run(FIX).expect(1).goal
    assert "--no-verify" in cli("show", refused).out

    retried = cli("retry", refused, "--message", "fix: it", "--json").expect(0)
    assert repo.git("log", "-1", "--format=%G? %s", retried.json["commit"]) == "G fix: it"
    assert retried.states == ["accepted"]


@pytest.mark.usefixtures("gpg")
def test_each_commit_of_a_merge_batch_is_signed(cli, repo):
    queue = MergeQueue(cli, repo, "cd")
    assert len(queue.wait_for_batch()) == 2
    for goal in queue.finish().values():
        repo.git("verify-commit", goal["commit"])


@pytest.mark.usefixtures("gpg")
def test_a_teams_commit_is_signed_and_passes_the_hooks(cli, repo, tmp_path):
    repo.script(".git/hooks/commit-msg", 'grep -q ^feat: "$1"')
    repo.script(
        "../agent", "touch $PURRALLEL_ATTEMPT; echo 'feat: a part' > $PURRALLEL_MESSAGE_FILE"
    )
    tasks = "".join(f'[[tasks]]\nid = "{name}"\nobjective = "Part {name}"\n' for name in "ab")
    settings = (
        f'objective = "Do it"\nrepo = "{repo.path}"\nchecks = "true"\nagent_cmds = "../agent"\n'
    )
    (file := tmp_path / "goal.toml").write_text(settings + tasks)

    commit = cli("submit", str(file), "--json").expect(0).json["commit"]
    assert repo.git("log", "-1", "--format=%G? %s", commit) == "G feat: a part"


@pytest.mark.parametrize(
    ("agent", "name", "path"), [("claude", "ANTHROPIC", ""), ("model:gpt-4o", "OPENAI", "/v1")]
)
def test_a_real_agent_answers_a_question_within_a_budget(cli_with_path, repo, agent, name, path):
    repo.commit({"purrallel.toml": 'checks = ["false"]\nmerge = true\nreview = "person"\n'})
    with Provider([Shell("cat bills.py"), TextReply("It rounds down.")]) as provider:
        keys = {f"{name}_API_KEY": KEY, f"{name}_BASE_URL": provider.url + path}
        cli = cli_with_path(
            *([install_agent_cli(agent)] if agent in PINNED_VERSIONS else []), **keys
        )
        result = cli("ask", "How does it round?", "--agent", agent, "--budget", "2").expect(0)

    assert result.out.startswith("It rounds down.\n\nUnvalidated")
    assert "Cost: $0." in result.err
