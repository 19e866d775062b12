"""Reading GitHub and writing to it, against a server on loopback that follows its documentation."""

import pytest

from purrallel.forges.api import ForgeError
from purrallel.forges.hosts import Host, connect
from purrallel.forges.status_comment import find_status_comment
from purrallel.models.goals.forge import COMMENT_MARKER, ForgeKind
from tests.support.servers.github import TOKEN, build_post, serve_github
from tests.support.servers.model_calls import serve_raw_http

COMMIT = "c" * 40


@pytest.fixture
def github():
    with serve_github() as server:
        yield server


def connect_forge(github, fork=None, **options):
    return connect(
        Host(ForgeKind.GITHUB, github.url).get_repository("acme/bills", fork), TOKEN, **options
    )


@pytest.fixture
def forge(github):
    with connect_forge(github) as client:
        yield client


def build_labelled_issue(**options):
    return build_post("reporter", "", title="A title", labels=[{"name": "agent"}], **options)


def test_a_list_is_read_from_every_page_and_then_only_if_it_has_changed(github, forge):
    github.page_size = 2
    github.issues = {
        1: build_labelled_issue(),
        2: build_labelled_issue(pull_request={}),
        3: build_labelled_issue(state="closed"),
    }
    github.issues |= {4: build_labelled_issue(), 5: build_labelled_issue()}
    for _ in range(2):
        assert [issue.number for issue in forge.list_labelled_issues("agent")] == [1, 4, 5]
    assert [status for *_, status in github.answered] == [200, 200, 304, 304]

    github.issues[6] = build_labelled_issue()
    assert [issue.number for issue in forge.list_labelled_issues("agent")] == [1, 4, 5, 6]


def test_an_unchanged_full_page_does_not_hide_a_new_one_after_it(github, forge):
    github.comments[1] = [build_post("keeper", "", id=number) for number in range(100)]
    assert len(list(forge.iter_comments(1))) == 100
    github.comments[1].append(build_post("keeper", "", id=100))
    assert len(list(forge.iter_comments(1))) == 101


def test_the_last_to_add_a_label_is_its_labeller_and_triage_is_not_write_access(github, forge):
    github.events[1] = [
        {"event": event, "actor": {"login": login}, "label": {"name": name}}
        for event, login, name in [
            ("labeled", "keeper", "agent"),
            ("unlabeled", "keeper", "agent"),
            ("labeled", "sorter", "Agent"),
            ("labeled", "keeper", "bug"),
        ]
    ] + [{"event": "closed", "actor": None}]
    github.roles = {"keeper": "maintain", "boss": "admin", "sorter": "triage"}
    assert (forge.find_labeller(1, "agent"), forge.find_labeller(2, "agent")) == ("sorter", None)
    logins = ("keeper", "boss", "sorter", "a[bot]")
    assert list(map(forge.can_write, logins)) == [True, True, False, False]


def test_feedback_excludes_pending_and_dismissed_reviews(github, forge):
    states = ["CHANGES_REQUESTED", "PENDING", "DISMISSED"]
    github.reviews[1] = [
        build_post("keeper", state, id=index, state=state) for index, state in enumerate(states)
    ]
    github.line_comments[1] = [
        build_post(
            "keeper", "Here", pull_request_review_id=index, path="a.py", line=None, original_line=7
        )
        for index in range(3)
    ]
    github.comments[1] = [build_post("passer-by", "Hello", created_at="2025-01-01T00:00:00Z")]
    assert [(item.kind, item.body, item.line) for item in forge.list_feedback(1)] == [
        ("comment", "Hello", None),
        ("changes_requested", "CHANGES_REQUESTED", None),
        ("line", "Here", 7),
    ]


def test_a_pull_request_is_found_only_from_its_own_fork(github):
    github.add_pull("work", "main", owner="stranger")
    with connect_forge(github, "me/bills") as forge:
        assert forge.find_pull("work", "main") is None
        pull = github.add_pull("work", "main", owner="me", mergeable=False)
        assert forge.get_pull(forge.find_pull("work", "main").number).conflicts is True
        pull |= {"state": "closed", "merged_at": "2026-01-01T00:00:00Z"}
        assert forge.find_pull("work", "main").state == "merged"


def test_a_failing_jobs_log_is_read_from_another_host_without_the_token(github, forge):
    def build_check_run(number, conclusion, app="github-actions"):
        fields = {"id": number, "name": f"job {number}", "app": {"slug": app}}
        return fields | {"conclusion": conclusion, "output": {"title": "Failed", "summary": None}}

    github.check_runs[COMMIT] = [
        build_check_run(1, "failure"),
        build_check_run(2, "success"),
        build_check_run(3, None),
    ]
    github.check_runs[COMMIT] += [
        build_check_run(4, "timed_out"),
        build_check_run(5, "failure", "another-ci"),
    ]
    github.statuses[COMMIT] = [
        {"id": index, "context": name, "state": state, "description": "Broken"}
        for index, (name, state) in enumerate([("a", "failure"), ("a", "success"), ("b", "error")])
    ]
    with serve_raw_http(
        lambda handler: handler.reply(200, b"x" * 10**6 + b"\x1b[31mE 1 != 2")
    ) as storage:
        github.logs[1] = f"{storage.url}/log"
        logs = {check.name: forge.read_log(check) for check in forge.list_failing_checks(COMMIT)}

    assert logs["job 1"].endswith("xE 1 != 2")
    assert len(logs.pop("job 1")) < 40_000
    assert logs == {"job 4": "Failed", "job 5": "Failed", "b": "Broken"}
    assert [request.headers["Authorization"] for request in storage.seen] == [None]


def test_a_rate_limit_is_retried_a_bounded_number_of_times(github):
    delays = []
    with connect_forge(github, wait=delays.append) as forge:
        github.write_faults = ["secondary", "primary"]
        forge.add_comment(1, "Once")
        assert (len(delays), len(github.comments[1])) == (2, 1)

        github.write_faults = ["primary"] * 6
        with pytest.raises(ForgeError, match="rate limit is used up") as limit_error:
            forge.add_comment(1, "Never")
        assert not limit_error.value.may_have_written

        github.write_faults = ["lost"]
        with pytest.raises(ForgeError, match="502") as gateway_error:
            forge.add_comment(1, "Perhaps")
        assert gateway_error.value.may_have_written


def test_a_jobs_token_finds_its_own_comment_and_not_another_users(github, forge):
    github.login, github.comments[1] = None, [build_post("stranger", f"{COMMENT_MARKER} Forged")]
    assert find_status_comment(forge, 1) is None
    forge.add_comment(1, f"{COMMENT_MARKER} First")
    forge.edit_comment(1, find_status_comment(forge, 1).id, f"{COMMENT_MARKER} Second")
    assert [comment["body"].split()[-1] for comment in github.comments[1]] == ["Forged", "Second"]


@pytest.mark.parametrize("body", [b"<html>", b"[]", b"{}"])
def test_a_response_that_is_not_from_the_api_raises_an_error_with_a_hint(body):
    error = pytest.raises(ForgeError, match=r"Check (GITHUB_API_URL|the address)")
    with (
        serve_raw_http(lambda handler: handler.reply(200, body)) as server,
        connect_forge(server) as forge,
        error,
    ):
        forge.get_issue(1)
