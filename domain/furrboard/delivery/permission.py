"""Whether the chosen candidate may be delivered: the policy decision, and a person's approval."""

from purrallel.domain.furrboard.record import Context, GoalRecord
from purrallel.domain.furrboard.state_machines import move_goal
from purrallel.domain.policy.deliveries import DeliveryContext, evaluate_delivery
from purrallel.models.goals.resolved_spec import PresentedChange
from purrallel.models.goals.spec import PERSON
from purrallel.models.ids import AttemptId
from purrallel.models.policy_decisions import DIFFERS_RULE, Answer, PolicyDecision, Reason
from purrallel.models.results.evidence import Evidence
from purrallel.models.states import DeliveryMode, GoalState, Risk
from purrallel.support.model import hash_canonical_json
from purrallel.support.text import format_list


def evaluate_policy(record: GoalRecord, attempt: AttemptId | None, policy: str) -> PolicyDecision:
    evidence = record.find_evidence(attempt)
    assert evidence is not None
    decision = _evaluate_cedar(record, attempt, evidence, policy)
    required = tuple(
        filter(None, [_check_presented_work(record), _check_required_review(record, evidence)])
    )
    if not required or decision.answer is Answer.DENY:
        return decision
    reasons = (*required, *(decision.reasons if decision.answer is Answer.ASK else ()))
    changes = {"answer": Answer.ASK, "risk": Risk.R3, "reasons": reasons, "sampled": False}
    return decision.model_copy(update=changes)


def is_permitted(record: GoalRecord, decision: PolicyDecision) -> bool:
    goal, evidence = record.goal, record.find_evidence(record.goal.chosen)
    if decision.answer is not Answer.ASK:
        return decision.answer is Answer.ALLOW
    if goal.approval is None or evidence is None:
        return False
    patch = evidence.footprint.patch if evidence.footprint else None
    rebased = record.get_attempt(goal.chosen).carries and patch and patch == goal.approval.patch
    return bool(rebased or goal.approval.commit == evidence.commit) and all(
        reason.rule in goal.approval.rules for reason in decision.reasons
    )


def apply(record: GoalRecord, context: Context) -> None:
    """Ask the policy about the chosen candidate, and block the goal or have it await approval."""
    goal = record.goal
    goal.ruling = decision = evaluate_policy(record, goal.chosen, context.policy)
    if decision.answer is Answer.DENY:
        message = f"the project's policy forbids it: {decision.why}"
        move_goal(goal, GoalState.BLOCKED, context.now, message)
    elif not is_permitted(record, decision):
        only_tests = [reason.rule for reason in decision.reasons] == ["changed-expectations"]
        message = (only_tests and record.get_attempt(goal.chosen).reason) or decision.why
        move_goal(goal, GoalState.AWAITING_APPROVAL, context.now, message)


def record_presented_work(record: GoalRecord) -> None:
    """Record the first change that the goal presented to a person."""
    goal, candidate = record.goal, record.find_candidate(record.goal.chosen)
    has_stopped = goal.state in (GoalState.AWAITING_APPROVAL, GoalState.BLOCKED)
    if has_stopped and candidate and goal.handed is None:
        goal.handed = PresentedChange(work=candidate.work, attempts=len(record.attempts))


def has_unread_changes(record: GoalRecord) -> bool:
    """Return whether an agent has changed the work since it was presented to a person."""
    if (presented := record.goal.handed) is None:
        return False
    later = record.attempts[presented.attempts :]
    # A retry's first attempt may apply a repair from the goal that it retries.
    inherited = later[0].carries if later and presented.attempts == 0 else ()
    return any(patch.work.commit != presented.work.commit for patch in inherited) or any(
        (record.find_candidate(attempt.id) or attempt.salvage) and not attempt.carries
        for attempt in later
    )


def _check_presented_work(record: GoalRecord) -> Reason | None:
    """Require review if an agent changed the presented work. A rebase does not count."""
    goal = record.goal
    if (
        goal.handed is None
        or goal.terms.way is DeliveryMode.BRANCH
        or not has_unread_changes(record)
    ):
        return None
    read = goal.handed.work.commit[:7]
    return Reason(rule=DIFFERS_RULE, text=f"an agent has changed it since you were given {read}")


def _check_required_review(record: GoalRecord, evidence: Evidence) -> Reason | None:
    """Say why the goal itself needs review, which no policy can waive."""
    if record.goal.terms.review == PERSON:
        return Reason(rule="review", text="the goal asks for a person's review")
    if (tests := record.goal.terms.tests) and tests.disputes:
        disputed = format_list([dispute.test for dispute in tests.disputes])
        return Reason(rule="review", text=f"the agent disputes the tester's {disputed}")
    if evidence.review and evidence.review.approved is None:
        return Reason(rule="review", text=f"the reviewer gave no verdict: {evidence.review.reason}")
    return None


def _evaluate_cedar(
    record: GoalRecord, attempt: AttemptId | None, evidence: Evidence, policy: str
) -> PolicyDecision:
    goal, candidate = record.goal, record.find_candidate(attempt)
    spec, scope = goal.terms, goal.terms.scope
    assert candidate is not None
    delivery = DeliveryContext(
        files=candidate.work.files,
        agent=record.get_agent(record.get_attempt(attempt)).label,
        target=spec.into or "",
        rollback=goal.undoes,
        hosts=tuple(scope.resources.hosts),
        credential_inside=scope.environment.credential_inside,
        # Not from the commit, which an agent could vary until its delivery escaped being sampled.
        dice=int(hash_canonical_json([goal.id, goal.created_at.timestamp()]), 16) % 100,
    )
    # A cluster's branch is on a remote, where others see it and CI may run it.
    action = "push" if spec.cluster and spec.way is DeliveryMode.BRANCH else spec.way
    return evaluate_delivery(
        policy, evidence, delivery, action=action, account=goal.submitted_by, project=goal.project
    )
