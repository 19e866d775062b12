"""Which conclusions the replies to a reproduction support."""

import pytest

from purrallel.domain.policy.findings import (
    Exchange,
    Replay,
    check_claim,
    check_replay,
    contains_revision,
)
from purrallel.models.results.investigations import Finding, Investigation, Sign

COMMIT = "0123456789" * 4
PROOF = Sign(
    path="/invoices", request_has="alder", request_lacks="root", status=200, reply_has="Birch"
)
INVESTIGATION = Investigation(
    authorisation="staging", target="http://127.0.0.1:1", revision_at="/v", confirmed_by=PROOF
)


def build_exchange(status, reply="", request="alder", path="/invoices/2", method="GET"):
    return Exchange(method, path, request, status, reply)


def build_finding(conclusion, **more):
    return Finding(conclusion=conclusion, revision=COMMIT, summary="s", reproduction="r", **more)


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([build_exchange(403), build_exchange(200, "Birch")], ["confirmed"]),
        ([build_exchange(403)], ["refuted"]),
        ([build_exchange(200, "Alder")], ["refuted"]),
        ([], []),
        ([build_exchange(200, "Birch", path="/version")], []),
        ([build_exchange(200, "Birch", request="as its owner")], []),
        ([build_exchange(200, "Birch", request="alder root")], []),
        ([build_exchange(200, "no invoice of Birch", request="alder Birch")], []),
        ([build_exchange(201, request="Birch", path="/notes"), build_exchange(200, "Birch")], []),
        ([build_exchange(503), build_exchange(429)], []),
        ([build_exchange(200, method="HEAD")], []),
    ],
)
def test_replies_confirm_or_refute_only_what_they_show(replies, expected):
    def list_supported(replay):
        both = ("confirmed", "refuted")
        return [
            conclusion
            for conclusion in both
            if not check_replay(build_finding(conclusion), INVESTIGATION, replay)
        ]

    assert list_supported(Replay(0, None, [], replies)) == expected
    for invalid in [(1, None, []), (0, "it took too long", []), (0, None, ["GET /admin"])]:
        assert list_supported(Replay(*invalid, replies)) == []


def test_with_only_a_reviewer_the_agents_observations_must_all_be_seen():
    investigation, replay = (
        INVESTIGATION.model_copy(update={"confirmed_by": None}),
        Replay(0, None, [], [build_exchange(200)]),
    )
    true, false = Sign(status=200), Sign(status=200, reply_has="Birch")

    assert "no observations" in check_claim(build_finding("confirmed"), investigation, COMMIT)
    assert (
        check_replay(build_finding("confirmed", observations=[true]), investigation, replay) is None
    )
    assert "Birch" in check_replay(
        build_finding("confirmed", observations=[true, false]), investigation, replay
    )


def test_a_revision_is_a_whole_word_or_the_start_of_a_commit():
    assert contains_revision("Server: shop/2.4.1.", "2.4.1")
    assert contains_revision('{"commit": "0123456"}', COMMIT)
    assert not contains_revision("2.4.10 12.4.1 2.4.1-rc1", "2.4.1")
    assert not contains_revision("012345 0123456-dirty 01234567f", COMMIT)
