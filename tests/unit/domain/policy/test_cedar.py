"""A policy's text is checked before it is stored."""

import pytest

from purrallel import BadInput
from purrallel.domain.policy import cedar

FORBID = """@id("{}") @reason("bills are frozen")
forbid (principal, action in Action::"deliver", resource) {};"""


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("permit everything", "not valid Cedar"),
        ("permit (principal, action, resource);", "has no id"),
        (FORBID.format("a", "") * 2, "Two rules"),
        (FORBID.format("a", "when { context.touches_cl }"), "touches_cl"),
        (FORBID.format("a", "when { " + "(" * 9000 + "true" + ")" * 9000 + " }"), "limit"),
        (FORBID.format("a", "when { " + "true && " * 7000 + "true }"), "limit"),
    ],
    ids=range(6),
)
def test_a_malformed_policy_is_refused_with_its_fault(text, words):
    with pytest.raises(BadInput, match=words):
        cedar.require_valid(text)
