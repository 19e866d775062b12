"""What a project's policy answers, and why."""

from enum import StrEnum

from purrallel.models.ids import Digest
from purrallel.models.states import Risk
from purrallel.support.model import DisplayText, Model

DIFFERS_RULE = "differs"
"""The rule by which a change waits, when it is no longer the one that a person was given."""
ERRORS_RULE = "errors"
"""The default rule that holds a change for `Judgement.errors`."""


class Answer(StrEnum):
    ALLOW = "allow"
    ASK = "ask"  # Allowed once a person has approved it.
    DENY = "deny"


class Reason(Model):
    rule: DisplayText
    """The `@id` of a Cedar policy."""
    text: DisplayText


class PolicyDecision(Model):
    answer: Answer
    risk: Risk
    reasons: tuple[Reason, ...]
    policy: Digest
    sampled: bool = False
    """Whether the delivery was picked for a person to look at afterwards."""

    @property
    def why(self) -> str:
        return "; ".join(reason.text for reason in self.reasons)


class Policy(Model):
    """Cedar text. A project's rule replaces the default one that has the same `@id`."""

    defaults: str
    project: str
    digest: Digest
