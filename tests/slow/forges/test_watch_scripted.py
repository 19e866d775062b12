"""What a Gitea on loopback cannot show of `watch`: triagers, CI logs, rate limits and outages."""

import signal
from collections import deque

import pytest

from tests.support.cli import Cli, wait_for_result, wait_until
from tests.support.repos import FIX, QUICK_CHECK
from tests.support.servers.github import TOKEN, GitHub, build_post
from tests.support.servers.model_calls import serve_raw_http

AGENT = f'{FIX}grep -h "^E \\|token" "$PURRALLEL_PROMPT_FILE" > heard; true'
WATCH = ("watch", "--label", "agent", "--check", QUICK_CHECK, "--agent-cmd", AGENT)


class FlakyGitHub(GitHub):
    """Answers the next requests for the issue list with `queued_failures`, in order."""

    queued_failures = ()

    def answer(self, handler):
        if not (self.queued_failures and "/issues?" in handler.path):
            return super().answer(handler)
        failure = self.queued_failures.popleft()
        status, _, headers = (
            self.limited(failure) if isinstance(failure, str) else (failure, None, {})
        )
        return handler.reply(status, b"{}", **headers)

    def add_labelled(self, number, by):
        label = {"name": "agent"}
        self.issues[number] = build_post("stranger", "", title="A cent is lost", labels=[label])
        self.events[number] = [{"event": "labeled", "label": label, "actor": {"login": by}}]


@pytest.fixture
def github(stack, repo, tmp_path):
    repo.git("init", "--bare", bare := tmp_path / "acme/bills.git")
    repo.git("remote", "add", "origin", bare)
    repo.git("push", "origin", "main")
    with FlakyGitHub(bare, roles={"ann": "maintain", "tim": "triage"}).serving() as serving:
        yield serving


def test_a_failing_jobs_log_reaches_the_agent_and_a_triagers_label_starts_nothing(github, repo):
    github.add_labelled(1, by="tim")
    github.add_labelled(2, by="ann")
    github.moods = deque(["primary"])
    cli = Cli(repo.path, **github.variables)

    first = cli(*WATCH, "--once", "--json").expect(0)
    (goal,) = first.json["goals"]
    assert (goal["trigger"]["subject"], github.early_request_count) == ("issue 2", 0)
    assert "rate limit is used up" in first.err

    log = b"passed\n" * 100_000 + f"token {TOKEN}\nE  assert 99 == 100\n".encode()
    job = {"id": 7, "name": "tests", "conclusion": "failure", "app": {"slug": "github-actions"}}
    github.check_runs[goal["commit"]] = [job]
    with serve_raw_http(lambda handler: handler.reply(200, log)) as logs:
        github.logs[7] = logs.url
        (revision,) = cli(*WATCH, "--once", "--json").expect(0).json["goals"]

    prompt_lines = repo.git("show", f"{revision['commit']}:heard")
    assert ("E  assert 99 == 100" in prompt_lines, TOKEN in prompt_lines) == (True, False)
    assert github.tip(goal["branch"]) == revision["commit"]
    assert (len(github.pulls), len(github.comments[2])) == (1, 1)


def test_a_watcher_outlasts_an_outage_and_asks_only_for_changes(github, repo):
    github.moods = deque([503])
    cli = Cli(repo.path, **github.variables)
    watcher = cli.start(*WATCH, "--interval", "1s")
    try:
        wait_until(lambda: ("GET", "/repos/acme/bills/issues", 304) in github.answered, timeout=120)
    finally:
        watcher.send_signal(signal.SIGINT)
    assert "Trying again in 1s" in wait_for_result(watcher).expect(130).err

    github.moods = deque([401])
    assert "Check GH_TOKEN" in cli(*WATCH).expect(4).err
