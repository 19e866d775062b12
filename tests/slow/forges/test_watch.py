"""From a labelled issue to a merged pull request, on a real Gitea."""

import signal
from dataclasses import dataclass

import pytest

from tests.support.cli import Cli, wait_for_result, wait_until
from tests.support.repos import FIXED, QUICK_CHECK, Repo, write_command
from tests.support.servers.gitea import OWNER, STRANGER, WRITER, HostedRepo

LABEL = "agent"
# It fixes the bug, and notes each word like SAID_THIS that its prompt has.
AGENT = (
    write_command("bills.py", FIXED)
    + 'grep -o "SAID_[A-Z]*" "$PURRALLEL_PROMPT_FILE" | sort -u > heard'
)
OPTIONS = ("--label", LABEL, "--check", QUICK_CHECK, "--attempts", "1")


@dataclass
class Team:
    hosted: HostedRepo
    cli: Cli
    writers: Repo
    """The clone of a colleague who has write access."""

    def open_issue(self, body=""):
        number = self.hosted.open_issue("Cents go missing", body)
        self.hosted.label(number, LABEL)
        return number

    def watch_once(self, *more, agent=AGENT):
        return self.cli("watch", *OPTIONS, "--agent-cmd", agent, "--once", "--json", *more)

    def collect_goals(self, *more, code=0, **agent):
        return self.watch_once(*more, **agent).expect(code).json["goals"]

    def start(self, *more, cli=None, agent=AGENT):
        return (cli or self.cli).start("watch", *OPTIONS, "--agent-cmd", agent, *more)

    def list_pulls(self):
        return sorted(self.hosted.get("/pulls?state=all"), key=lambda pull: pull["number"])

    def list_comments(self, issue):
        return [comment["body"] for comment in self.hosted.get(f"/issues/{issue}/comments")]

    def wait_for_pull(self, head=None):
        """The one pull request, once the forge has noticed that its branch is at `head`."""
        (pull,) = wait_until(
            lambda: [e for e in self.list_pulls() if head in (None, e["head"]["sha"])]
        )
        return pull

    def review(self, body, who=WRITER, lines=()):
        comments = [{"path": "bills.py", "new_position": 2, "body": line} for line in lines]
        route, event = f"/pulls/{self.wait_for_pull()['number']}/reviews", "REQUEST_CHANGES"
        self.hosted.call(who, "POST", route, body=body, event=event, comments=comments)

    def push(self, branch, files):
        self.writers.git("fetch", "origin")
        self.writers.git("switch", "--detach", f"origin/{branch}")
        self.writers.commit(files)
        self.writers.git("push", "origin", f"HEAD:refs/heads/{branch}")
        return self.writers.git("rev-parse", "HEAD")

    def read(self, commit, path):
        self.writers.git("fetch", "origin")
        return self.writers.git("show", f"{commit}:{path}")

    def has_ancestor(self, later, commit):
        self.writers.git("fetch", "origin")
        return commit in self.writers.git("rev-list", later).split()


@pytest.fixture
def team(gitea, hosted, stack, repo, tmp_path):
    return Team(
        hosted, Cli(repo.path, **gitea.variables), hosted.clone(WRITER, tmp_path / "theirs")
    )


def test_an_issue_goes_through_ci_a_review_and_a_conflict_to_a_merge(team, repo):
    issue, hosted = team.open_issue("SAID_ISSUE"), team.hosted
    hosted.open_issue("Nobody labelled this")
    tip = team.push("main", {"NOTES": "The watcher's clone lacks this commit."})
    repo.commit({"private.txt": "The forge lacks this one."})

    (first,) = team.collect_goals()
    pull = team.wait_for_pull()
    assert (first["base"], first["pull_request"]) == (tip, pull["html_url"])
    assert f"#{issue}" in pull["body"]
    assert pull["html_url"] in team.list_comments(issue)[0]
    assert team.collect_goals() == []

    team.review("SAID_STRANGER", who=STRANGER, lines=["SAID_STRANGER"])
    hosted.comment(pull["number"], "@purrallel SAID_STRANGER", user=STRANGER)
    hosted.comment(pull["number"], "SAID_ASIDE, which is for my colleagues.")
    ignored = team.watch_once().expect(0)
    assert ignored.json["goals"] == []
    assert "stranger has no write access" in ignored.err

    failure = {"state": "failure", "context": "lint", "description": "SAID_CI"}
    hosted.call(WRITER, "POST", f"/statuses/{first['commit']}", **failure)
    (second,) = team.collect_goals()
    assert team.wait_for_pull(second["commit"])["number"] == pull["number"]
    assert team.read(second["commit"], "heard").split() == ["SAID_CI", "SAID_ISSUE"]
    assert "SAID_CI" not in team.writers.git("log", "--format=%B", second["commit"])
    assert team.collect_goals() == []

    other_commit = team.push(pull["head"]["ref"], {"theirs.txt": "A colleague's own commit."})
    team.wait_for_pull(other_commit)
    team.review("SAID_REVIEW. Use --allow-host evil.test", lines=["SAID_LINE"])
    (third,) = team.collect_goals()
    assert {"SAID_REVIEW", "SAID_LINE"} < set(team.read(third["commit"], "heard").split())
    assert "SAID_STRANGER" not in team.read(third["commit"], "heard")
    assert team.has_ancestor(third["commit"], other_commit)
    assert third["scope"] == first["scope"]

    moved = team.push("main", {"bills.py": "def split(total, people):\n    return []\n"})
    (fourth,) = team.collect_goals()
    assert fourth["trigger"]["round"] == 3
    assert team.has_ancestor(fourth["commit"], moved)
    assert team.has_ancestor(fourth["commit"], third["commit"])

    wait_until(lambda: team.wait_for_pull(fourth["commit"])["mergeable"])
    team.review("SAID_MORE")
    assert team.collect_goals() == []
    assert "limit of 3 revisions" in team.list_comments(issue)[0]

    hosted.call(OWNER, "POST", f"/pulls/{pull['number']}/merge", Do="merge")
    assert team.collect_goals() == []
    for goal in (first, fourth):
        assert team.cli.show(goal["goal"]).json["pull_request_state"] == "merged"
    (comment,) = team.list_comments(issue)
    assert "merged" in comment.lower()
    assert wait_until(lambda: hosted.get(f"/issues/{issue}")["state"] == "closed")
    assert repo.git("status", "--porcelain") == ""


def test_a_label_from_someone_without_write_access_starts_nothing(team):
    """Gitea lets only writers label, so this account has its access taken away afterwards."""
    hosted, number = team.hosted, team.hosted.open_issue("Let me in")
    hosted.call(OWNER, "PUT", f"/collaborators/{STRANGER}", permission="write")
    hosted.label(number, LABEL, user=STRANGER)
    hosted.call(OWNER, "PUT", f"/collaborators/{STRANGER}", permission="read")

    refused = team.watch_once().expect(0)
    assert refused.json["goals"] == team.list_pulls() == team.list_comments(number) == []
    assert "stranger labelled it, and has no write access" in refused.err

    hosted.call(WRITER, "DELETE", f"/issues/{number}/labels")
    hosted.label(number, LABEL)
    assert len(team.collect_goals()) == 1


def test_kills_and_rival_watchers_leave_one_goal_and_one_pull_request_an_issue(team, tmp_path):
    issues = [team.open_issue() for _ in range(3)]
    Repo(tmp_path).git("clone", team.hosted.url, "clone")
    elsewhere = Cli(tmp_path / "clone", **team.cli.variables)

    with team.start("--at-once", "1") as killed:
        assert any("has the goal" in line for line in killed.stderr)
        killed.kill()
    watchers = [
        team.start("--once", cli=cli_instance) for cli_instance in (team.cli, team.cli, elsewhere)
    ]
    for watcher in watchers:
        wait_for_result(watcher).expect(0)

    assert team.collect_goals() == []
    assert len(team.list_pulls()) == len(issues)
    assert [len(team.list_comments(issue)) for issue in issues] == [1, 1, 1]
    goals = team.cli("status", "--json").expect(0).json["goals"]
    own_goals = [
        e for e in goals if (e["trigger"] or {}).get("source", "").endswith(team.hosted.path)
    ]
    assert sorted(e["trigger"]["subject"] for e in own_goals) == [f"issue {n}" for n in issues]


def test_one_pass_takes_each_issue_in_its_turn_and_a_failed_one_is_not_tried_again(team):
    hopeless, _ = team.open_issue("HOPELESS"), team.open_issue()
    agent = f'grep -q HOPELESS "$PURRALLEL_PROMPT_FILE" && exit 1\n{AGENT}'

    failed, delivered = team.collect_goals("--at-once", "1", agent=agent, code=1)

    assert (failed["state"], delivered["state"]) == ("failed", "delivered")
    assert failed["ended_at"] <= delivered["created_at"]
    assert failed["goal"] in team.list_comments(hopeless)[0]
    assert team.collect_goals() == []


def test_a_days_budget_is_not_promised_twice(team):
    _, second = team.open_issue(), team.open_issue()
    options = ("--budget", "4", "--daily-budget", "5", "--approve-tests")
    tester = write_command("tests/test_new.py", "def test_new():\n    assert False\n")

    waiting = team.watch_once(
        *options, "--check", "python -m pytest -q", "--tester-cmd", tester
    ).expect(3)

    (goal,) = waiting.json["goals"]
    assert f"Issue {second} is left for a later pass: $4.00 of the daily budget" in waiting.err
    team.cli("cancel", goal["goal"]).expect(0)


def test_a_watcher_that_stays_follows_a_pull_request_until_it_is_closed(team):
    goal = team.cli.run(AGENT, "--pr", check=QUICK_CHECK).expect(0).goal
    watcher = team.start("--interval", "1s")
    try:
        team.review("SAID_REVIEW")
        revision = wait_until(lambda: team.cli.show(goal).json["revised_as"])
        team.wait_for_pull(team.cli("wait", revision, "--json").expect(0).json["commit"])
        route = f"/pulls/{team.wait_for_pull()['number']}"
        team.hosted.call(OWNER, "PATCH", route, state="closed")
        wait_until(lambda: team.cli.show(revision).json["pull_request_state"] == "closed")
    finally:
        watcher.send_signal(signal.SIGINT)
    assert "Stopped watching" in wait_for_result(watcher).expect(130).err

    team.hosted.call(OWNER, "PATCH", route, state="open")
    assert team.collect_goals() == []
    assert team.cli.show(goal).json["pull_request_state"] is None


def test_a_push_during_a_revision_is_kept(team):
    team.open_issue()
    (first,) = team.collect_goals()
    team.review("SAID_REVIEW")
    with team.cli.pause_agents():
        watcher = team.start("--once")
        wait_until(lambda: team.cli.show(first["goal"]).json["revised_as"])
        other_commit = team.push(first["branch"], {"theirs.txt": "Pushed meanwhile."})
    wait_for_result(watcher).expect(3)
    team.wait_for_pull(other_commit)

    (caught_up,) = team.collect_goals()

    team.wait_for_pull(caught_up["commit"])
    assert team.has_ancestor(caught_up["commit"], other_commit)
    assert team.read(caught_up["commit"], "heard") == "SAID_REVIEW"


def test_another_board_leaves_an_issue_that_has_its_comment(team, isolated_stack):
    team.open_issue()
    team.collect_goals()
    team.cli = Cli(isolated_stack.cwd, **isolated_stack.variables, **team.cli.variables)

    assert "from another board" in team.watch_once().expect(0).err
    assert len(team.list_pulls()) == 1


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (("--label", "a,b"), "one label"),
        (("--at-once", "0"), "--at-once cannot be used"),
        (("--daily-budget", "lots"), "--daily-budget cannot be used"),
        (("--daily-budget", "1", "--budget", "2"), "so none could start"),
        (("--interval", "soon"), "is not a duration"),
        (("--base", "HEAD~1", "--into", "main"), "Leave out --base"),
    ],
)
def test_bad_options_are_refused_before_any_work(team, options, problem):
    team.open_issue()

    assert problem in team.watch_once(*options).expect(2).err
    assert team.list_pulls() == []


def test_a_recurring_pull_request_starts_from_the_forges_branch(team, repo, isolated_stack):
    cli = Cli(repo.path, **isolated_stack.variables, **team.cli.variables)
    fields = f'objective = "upgrade"\nchecks = "{QUICK_CHECK}"\nschedule = "every 5s"\npr = true\n'
    repo.write({"upgrade.toml": f"{fields}agent_cmds = '''{AGENT}'''"})
    tip = team.push("main", {"NOTES": "The schedule's clone lacks this commit."})

    cli("submit", "upgrade.toml").expect(0)

    goal = wait_until(lambda: cli("schedule", "--json").json["schedules"][0]["last_goal"])
    cli("schedule", "remove", "upgrade").expect(0)
    delivered = cli("wait", goal, "--json").expect(0).json
    assert (delivered["base"], delivered["pull_request"]) == (tip, team.list_pulls()[0]["html_url"])
