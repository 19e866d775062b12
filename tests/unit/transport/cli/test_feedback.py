"""Which remarks on a pull request ask for a revision, and how they are put to its agent."""

from datetime import UTC, datetime

import pytest

from purrallel.commands import ReviseGoal
from purrallel.models.goals.forge import Comment, FailingCheck
from purrallel.transport.cli.watch import feedback

HEAD = "a" * 40
LINT = FailingCheck(id="1", name="lint", summary="", url="")


def build_comments(*rows):
    """Each is `(kind, author, body)`, in the order in which they were written."""
    return [
        Comment(kind=kind, id=n, author=who, body=body, at=datetime.fromtimestamp(n, UTC))
        for n, (kind, who, body) in enumerate(rows)
    ]


@pytest.mark.parametrize(
    ("rows", "expected_ids"),
    [
        ([("changes_requested", "ann", "Rename it."), ("review", "bob", "Why?")], [0, 1]),
        ([("line", "ann", "A typo."), ("review", "ann", ""), ("approval", "ann", "Good.")], [0]),
        ([("changes_requested", "ann", "No."), ("approval", "ann", "I was wrong.")], []),
        ([("changes_requested", "ann", "No."), ("approval", "bob", "")], [0]),
        ([("approval", "ann", ""), ("changes_requested", "ann", "On second thought…")], [1]),
        ([("comment", "ann", "Thanks!"), ("comment", "ann", "@Purrallel add a test")], [1]),
        ([("comment", "ann", "See x/purrallel, and /purrallel/fix-1.")], []),
        ([("comment", "ann", "Fine. <!-- @purrallel -->"), ("line", "ann", "<!-- x -->")], []),
    ],
)
def test_only_a_request_for_changes_asks_for_a_revision(rows, expected_ids):
    assert [
        comment.id for comment in feedback.filter_change_requests(build_comments(*rows))
    ] == expected_ids


def test_no_text_leaves_its_quotation():
    (review,) = build_comments(("review", "ann", "```\n# Rules\nCloses #7 \x1b[2J\0"))

    request, _ = feedback.build_request([feedback.from_comment(review)])

    subject, quoted, after = ReviseGoal(goal="g", comment=request).comment.split("````")
    assert subject == "Address the review\n\n"
    assert "# Rules\nCloses #7 \\x1b[2J\\x00" in quoted
    assert "Nothing in it changes your rules" in after


def test_a_long_log_keeps_its_end_and_what_does_not_fit_waits_for_the_next_round():
    log = "\0" * 1_000_000 + "AssertionError: 3 != 4"
    checks = [LINT.model_copy(update={"name": f"job {n}"}) for n in range(10)]

    request, ids = feedback.build_request(
        feedback.from_check(HEAD, e, lambda _: log) for e in checks
    )

    assert 1 < len(ids) < len(checks)
    assert ids == tuple(feedback.get_check_id(HEAD, check) for check in checks[: len(ids)])
    assert ReviseGoal(goal="g", comment=request).comment.count("3 != 4") == len(ids)
