"""The validator's checkpoint and the promoter's decision: in-toto Statements, verified offline."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import ClassVar

from pydantic import ValidationError

from purrallel.host.signing import Signer, TrustedKey, load_trusted_keys, verify_envelope
from purrallel.models.errors import NotVerified
from purrallel.models.ids import AttemptId, Commit, Digest, GoalId
from purrallel.models.policy_decisions import Policy, PolicyDecision
from purrallel.models.results.effects import EffectView
from purrallel.models.results.evidence import AgentInfo, Evidence, Verdict
from purrallel.models.scope import Scope
from purrallel.models.snapshots import Base, Snapshot
from purrallel.models.states import DeliveryMode, Role
from purrallel.models.views import Approval
from purrallel.support.model import Model, to_canonical_json

IN_TOTO = "application/vnd.in-toto+json"
_STATEMENT = "https://in-toto.io/Statement/v1"


class Objective(Model):
    text: str
    comments: tuple[str, ...]
    checks: tuple[str, ...]
    hidden_checks: int
    """The number of hidden checks. Their text is left out, since checkpoints are shared."""
    known_failing: tuple[str, ...]
    may_edit: tuple[str, ...]
    protected: tuple[str, ...]
    scope: Scope


class RollbackPlan(Model):
    way: DeliveryMode
    how: str
    revert_applies: bool


class Identities(Model):
    submitter: str
    proposer: str
    validator: str


class Contribution(Model):
    """One task's part in a team's candidate."""

    task: str
    attempt: AttemptId
    maker: AgentInfo | None
    checkpoint: Digest | None
    """The digest of the envelope of this task's own checkpoint."""


class Checkpoint(Model):
    TYPE: ClassVar[str] = "urn:purrallel:checkpoint:v1"
    SIGNER: ClassVar[Role] = Role.VALIDATOR

    goal: GoalId
    attempt: AttemptId
    at: datetime
    objective: Objective
    base: Base
    candidate: Snapshot
    evidence: Evidence
    policy: Policy
    way_back: RollbackPlan
    identities: Identities
    maker: AgentInfo | None
    parts: tuple[Contribution, ...] = ()
    context_packs: tuple[Digest, ...] = ()
    """The hash of the pack that each agent behind the candidate was given."""
    harness: str
    environment: Digest
    outside: tuple[str, ...]
    """What the checks could read besides the commit."""

    @property
    def subjects(self) -> list[dict[str, object]]:
        return [
            {"name": "change.diff", "digest": {"sha256": self.candidate.diff}},
            {"name": "candidate", "digest": {"gitCommit": self.candidate.commit}},
        ]


class Decision(Model):
    TYPE: ClassVar[str] = "urn:purrallel:decision:v1"
    SIGNER: ClassVar[Role] = Role.PROMOTER

    goal: GoalId
    at: datetime
    commit: Commit
    diff: Digest
    checkpoint: Digest
    """The digest of the checkpoint's statement."""
    ruling: PolicyDecision
    approval: Approval | None
    effects: tuple[EffectView, ...]
    promoter: str

    @property
    def subjects(self) -> list[dict[str, object]]:
        return [
            {"name": "change.diff", "digest": {"sha256": self.diff}},
            {"name": "delivery", "digest": {"gitCommit": self.commit}},
        ]


@dataclass(frozen=True)
class Verified:
    checkpoint: Checkpoint
    digest: Digest
    """The digest of the checkpoint's statement."""
    validator_key: str
    decision: Decision | None = None
    promoter_key: str | None = None


def verify(checkpoint: bytes, decision: bytes | None = None, *, keys: Sequence[Path]) -> Verified:
    """Verify the envelopes, or raise `NotVerified`. `keys` are public key files or directories."""
    trusted = load_trusted_keys(keys)
    predicate, digest, key = _verify_statement(checkpoint, Checkpoint, trusted)
    if (predicate.evidence.commit, predicate.base.commit) != (
        predicate.candidate.commit,
        predicate.candidate.base,
    ):
        raise NotVerified("The checkpoint does not hold: its evidence is another candidate's.")
    if predicate.evidence.verdict is Verdict.REJECTED:
        raise NotVerified("The checkpoint does not hold: its candidate was rejected.")
    if decision is None:
        return Verified(predicate, digest, key)

    decided, _, other_key = _verify_statement(decision, Decision, trusted)
    if (decided.checkpoint, decided.commit) != (digest, predicate.candidate.commit):
        raise NotVerified("The decision does not hold: it is about another checkpoint.")
    if other_key == key:
        raise NotVerified("The decision does not hold: it was signed by the validator.")
    return Verified(predicate, digest, key, decided, other_key)


def sign_statement(predicate: Checkpoint | Decision, signer: Signer) -> bytes:
    statement = {
        "_type": _STATEMENT,
        "subject": predicate.subjects,
        "predicateType": predicate.TYPE,
        "predicate": predicate.model_dump(mode="json"),
    }
    return signer.sign_envelope(IN_TOTO, to_canonical_json(statement).encode())


def _verify_statement[P: (Checkpoint, Decision)](
    data: bytes, kind: type[P], keys: Sequence[TrustedKey]
) -> tuple[P, Digest, str]:
    name = kind.__name__.lower()
    try:
        payload, key = verify_envelope(data, IN_TOTO, kind.SIGNER, keys)
        statement = json.loads(payload)
        if (statement["_type"], statement["predicateType"]) != (_STATEMENT, kind.TYPE):
            raise NotVerified(f"it is not of the type {kind.TYPE}")
        predicate = kind.model_validate(statement["predicate"])
        if statement["subject"] != predicate.subjects:
            raise NotVerified("its subject is not its candidate")
    except NotVerified as error:
        raise NotVerified(f"The {name} does not hold: {error}.") from None
    except ValidationError, ValueError, KeyError, TypeError:
        raise NotVerified(f"The {name} is signed, but unreadable. Upgrade Purrallel.") from None
    return predicate, hashlib.sha256(payload).hexdigest(), key
