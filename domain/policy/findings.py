"""Whether a run of a finding's reproduction script supports the finding.

The agent wrote the script, so nothing that it prints is evidence. The only evidence is what the
validator's own gateway sent and received.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from purrallel.models.results.authorisations import is_under
from purrallel.models.results.investigations import Conclusion, Finding, Investigation, Sign
from purrallel.support.text import format_list


@dataclass(frozen=True)
class Exchange:
    """A request to the goal's target, and its reply. Both texts have the headers and the body."""

    method: str
    path: str
    request: str
    status: int
    reply: str


@dataclass(frozen=True)
class Replay:
    exit_code: int
    stopped: str | None
    refused: Sequence[str]
    exchanges: Sequence[Exchange]


def contains_revision(text: str, revision: str) -> bool:
    """Whether `text` has `revision` as a whole word. A commit may be cut to seven characters."""
    words = re.findall(r"\w(?:[\w.+-]*\w)?", text)
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", revision):
        return any(len(word) >= 7 and revision.startswith(word) for word in words)
    return revision in words


def check_claim(finding: Finding, investigation: Investigation, revision: str) -> str | None:
    """Say what is wrong with a finding, as far as that shows before anything is run."""
    if finding.conclusion is Conclusion.INCONCLUSIVE:
        return "the agent could neither confirm nor refute it"
    if not contains_revision(finding.revision, revision):
        return f"the finding is for revision {finding.revision}, and the goal is about {revision}"
    if finding.reproduction is None:
        return "the finding has no reproduction"
    if not (finding.observations or investigation.confirmed_by):
        return "the finding has no observations, so there is nothing to look for"
    return None


def check_replay(finding: Finding, investigation: Investigation, replay: Replay) -> str | None:
    if replay.refused:
        return f"the gateway refused part of the reproduction: {format_list(replay.refused)}"
    if replay.stopped:
        return f"the reproduction was stopped: {replay.stopped}"
    if replay.exit_code:
        return f"the reproduction exited with {replay.exit_code}"
    if not replay.exchanges:
        return "the reproduction got no reply from the target, so it shows nothing"

    errors = [_check_observed(sign, replay.exchanges) for sign in finding.observations]
    if proof := investigation.confirmed_by:
        check = _check_observed if finding.conclusion is Conclusion.CONFIRMED else _check_refuted
        errors.append(check(proof, replay.exchanges))
    return next(filter(None, errors), None)


def _check_refuted(proof: Sign, exchanges: Sequence[Exchange]) -> str | None:
    tries = [exchange for exchange in exchanges if _matches_request(proof, exchange)]
    if any(_matches_reply(proof, exchange) for exchange in tries):
        return f"the reproduction does not refute it, since it shows {proof}"
    # A target that is down or busy has refuted nothing.
    if not any(exchange.status < 500 and exchange.status != 429 for exchange in tries):
        return f"the reproduction does not test the claim: that takes {proof.request}"
    return None


def _check_observed(sign: Sign, exchanges: Sequence[Exchange]) -> str | None:
    for exchange in exchanges:
        if sent := next((phrase for phrase in sign.reply_has if phrase in exchange.request), None):
            return f"the reproduction itself sent {sent!r}, so the reply may only be an echo of it"
        if _matches_request(sign, exchange) and _matches_reply(sign, exchange):
            return None
    return f"the reproduction did not show {sign}"


def _matches_request(sign: Sign, actual: Exchange) -> bool:
    # HEAD and OPTIONS are answered without the content, and often without asking who calls.
    return (
        (actual.method == sign.method if sign.method else actual.method not in ("HEAD", "OPTIONS"))
        and is_under(actual.path, sign.path)
        and all(phrase in actual.request for phrase in sign.request_has)
        and not any(phrase in actual.request for phrase in sign.request_lacks)
    )


def _matches_reply(sign: Sign, actual: Exchange) -> bool:
    return sign.status in (None, actual.status) and all(p in actual.reply for p in sign.reply_has)
