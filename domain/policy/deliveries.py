"""Whether a change needs review. The rules are in `default.cedar`, and nowhere else.

Furrboard evaluates them, with the project's own rules, before each delivery. `purrallel check` and
MCP evaluate the default rules for a merge, so they report what `run --merge` would wait for.

To make an observation of the validator need review, add it to `Judgement.errors`.
"""

from dataclasses import asdict, dataclass

from purrallel.domain.policy import cedar
from purrallel.models.policy_decisions import ERRORS_RULE, Answer, PolicyDecision, Reason
from purrallel.models.results.evidence import Evidence, Strength, Verdict
from purrallel.models.states import DeliveryMode, Risk


@dataclass(frozen=True)
class DeliveryContext:
    """The attributes of the Cedar context that come from the goal, and not from its evidence."""

    files: int
    agent: str = ""
    target: str = ""
    rollback: bool = False
    hosts: tuple[str, ...] = ()
    credential_inside: bool = False
    dice: int = 99


def evaluate_delivery(
    policy: str,
    evidence: Evidence,
    delivery: DeliveryContext,
    *,
    action: str,
    account: str = "",
    project: str = "",
) -> PolicyDecision:
    """Evaluate the default rules and the Cedar text `policy` for the candidate of `evidence`."""
    context = asdict(delivery) | {"hosts": list(delivery.hosts)} | _build_context(evidence)
    risk = Risk.R1 if action == DeliveryMode.BRANCH else Risk.R2
    decision = cedar.evaluate(policy, cedar.PolicyRequest(account, action, project, context, risk))
    if not evidence.errors:
        return decision
    messages = "; ".join(error.message for error in evidence.errors)
    reasons = tuple(
        Reason(rule=reason.rule, text=messages) if reason.rule == ERRORS_RULE else reason
        for reason in decision.reasons
    )
    return decision.model_copy(update={"reasons": reasons})


def find_review_reasons(evidence: Evidence, file_count: int) -> tuple[Reason, ...]:
    """Return the default rules that would hold an unattended merge of the candidate."""
    if evidence.verdict is Verdict.REJECTED:
        return ()
    decision = evaluate_delivery(
        "", evidence, DeliveryContext(files=file_count), action=DeliveryMode.MERGE
    )
    return () if decision.answer is Answer.ALLOW else decision.reasons


def _build_context(evidence: Evidence) -> dict[str, object]:
    footprint = evidence.footprint
    return {
        "proved": evidence.strength is Strength.PROVED,
        "proved_by": evidence.prover or "",
        "hollow": evidence.hollow,
        "faults": len(evidence.faults),
        "faults_noticed": sum(mutant.noticed for mutant in evidence.faults),
        "changed_expectations": evidence.verdict is Verdict.CHANGED_EXPECTATIONS,
        "errors": [error.code for error in evidence.errors],
        "paths": list(footprint.paths) if footprint else [],
        "paths_complete": bool(footprint and footprint.complete),
        "touches_ci": bool(footprint and footprint.ci),
        "touches_migrations": bool(footprint and footprint.migrations),
        "touches_policy": bool(footprint and footprint.policy),
        "has_secrets": bool(footprint and footprint.secrets),
        "drops_tests": bool(footprint and footprint.dropped),
        "reversible": bool(footprint and footprint.revertible),
    }
