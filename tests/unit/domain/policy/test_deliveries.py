"""`check` and a merge need review for the same reasons."""

import pytest

from purrallel.domain.policy.deliveries import (
    DeliveryContext,
    evaluate_delivery,
    find_review_reasons,
)
from purrallel.models.policy_decisions import Answer
from purrallel.models.results.evidence import Diagnostic, Evidence, Footprint, Verdict

DIGEST = "0" * 64
FLAKY = Diagnostic(code="new_flaky_test", message="test_order is flaky")


def build_evidence(footprint=None, **fields):
    defaults = {"paths": ("a.py",), "complete": True, "revertible": True, "patch": DIGEST}
    return Evidence(
        **{"verdict": Verdict.VALIDATED} | fields,
        reason="",
        commit="1" * 40,
        results=DIGEST,
        footprint=Footprint(**defaults | (footprint or {})),
    )


@pytest.mark.parametrize(
    ("fields", "expected_rules"),
    [
        ({}, []),
        ({"verdict": Verdict.REJECTED, "hollow": True}, []),
        ({"verdict": Verdict.CHANGED_EXPECTATIONS}, ["changed-expectations"]),
        ({"hollow": True}, ["hollow"]),
        ({"errors": (FLAKY,)}, ["errors"]),
        ({"footprint": {"dropped": ("test_a",)}}, ["dropped-tests"]),
        ({"footprint": {"secrets": ("a.py:1",), "ci": ("ci/run",)}}, ["secrets", "ci"]),
    ],
)
def test_review_reasons_are_the_default_rules_for_a_merge(fields, expected_rules):
    reasons = find_review_reasons(build_evidence(**fields), file_count=1)

    assert [reason.rule for reason in reasons] == expected_rules


def test_an_error_holds_a_pull_request_with_its_message_but_not_a_local_branch():
    evidence, delivery = build_evidence(errors=(FLAKY,)), DeliveryContext(files=1)

    decision = evaluate_delivery("", evidence, delivery, action="pull_request")

    assert (decision.answer, decision.why) == (Answer.ASK, FLAKY.message)
    assert evaluate_delivery("", evidence, delivery, action="branch").answer is Answer.ALLOW
