"""The effect ledger: how each fact changes an effect's state, and when it may be tried again.

An executor's report alone never makes an effect done. That takes an observation or, where the
destination cannot be read, the caller's confirmation. A person settles what stays unknown.
"""

from collections.abc import Sequence
from datetime import datetime

from purrallel.domain.furrboard.record import Effect, GoalRecord
from purrallel.models.ids import EffectId
from purrallel.models.policy_decisions import Answer
from purrallel.models.results.effects import (
    CommitStatus,
    CreateArtifact,
    DueAction,
    EffectState,
    ExecutionReport,
    Fact,
    FactKind,
    IssueComment,
    MoveRef,
    Proposal,
    PullRequest,
    PullText,
    Push,
    Sample,
    ToolCall,
)
from purrallel.support.model import hash_canonical_json

BOARD = "furrboard"
"""The caller of the effects that the board proposes itself."""
PRESENT, ABSENT, UNCLEAR = "present", "absent", "unclear"


def propose(record: GoalRecord, proposal: Proposal, by: str, now: datetime) -> Effect:
    goal, number = record.goal, len(record.effects) + 1
    name = EffectId(f"{goal.id}.e{number}")
    key = hash_canonical_json([goal.engagement, name, proposal.hash, goal.created_at.timestamp()])
    effect = Effect(id=name, goal=goal.id, number=number, proposal=proposal, key=key[:32])
    add_fact(effect, FactKind.PROPOSAL, by, now, detail=proposal.hash)
    record.effects.append(effect)
    return effect


def add_fact(effect: Effect, kind: FactKind, by: str, now: datetime, **fields: str | int) -> None:
    effect.facts += (Fact.model_validate({"kind": kind, "by": by, "at": now, **fields}),)


def needs_approval(effect: Effect) -> bool:
    asks = effect.ruling is not None and effect.ruling.answer is Answer.ASK
    return asks and effect.state is EffectState.PROPOSED and not effect.get_facts(FactKind.APPROVAL)


def can_execute(effect: Effect) -> bool:
    if effect.state is EffectState.UNKNOWN:
        return effect.proposal.repeatable
    return effect.state is not EffectState.DONE


def is_leased(record: GoalRecord, effect: Effect) -> bool:
    subjects = {effect.id, *([f"{effect.goal}/promote"] if effect.delivers else [])}
    return any(lease.subject in subjects and not lease.ended for lease in record.leases)


def dispatch(effect: Effect, by: str, now: datetime) -> None:
    add_fact(effect, FactKind.DISPATCH, by, now)
    effect.state, effect.due = EffectState.UNKNOWN, DueAction.EXECUTION


def begin(effect: Effect, by: str, now: datetime) -> int:
    execution = len(effect.get_facts(FactKind.EXECUTION)) + 1
    add_fact(effect, FactKind.EXECUTION, by, now, execution=execution)
    effect.due = DueAction.OBSERVATION if effect.proposal.observable else None
    return execution


def apply_reports(effect: Effect) -> None:
    """Mark an unknown effect as done or absent, if its reports and confirmations now show that."""
    if effect.state is not EffectState.UNKNOWN or effect.due is DueAction.EXECUTION:
        return
    reports = _list_reports(effect)
    if all(report == ExecutionReport.REFUSED for report in reports):
        effect.state = EffectState.ABSENT
    elif (
        not effect.proposal.observable and ExecutionReport.DONE in reports and _is_confirmed(effect)
    ):
        effect.state = EffectState.DONE


def observe(effect: Effect, samples: Sequence[Sample], by: str, now: datetime) -> None:
    outcomes = {UNCLEAR if sample.error else _classify_sample(effect, sample) for sample in samples}
    outcome = outcomes.pop() if len(outcomes) == 1 else UNCLEAR
    errors = [sample.error for sample in samples if sample.error]
    add_fact(
        effect,
        FactKind.OBSERVATION,
        by,
        now,
        said=outcome,
        detail=[samples[-1].detail, *errors][-1],
    )
    if effect.due is DueAction.OBSERVATION:
        effect.due = None

    if outcome == PRESENT and effect.get_facts(FactKind.EXECUTION):
        effect.state, effect.due = EffectState.DONE, None
    elif outcome == ABSENT and effect.state is not EffectState.DONE and not needs_approval(effect):
        is_final = is_ref_diverged(effect, samples) or (
            effect.due is None and _has_no_pending_execution(effect)
        )
        effect.state = EffectState.ABSENT if is_final else effect.state


def is_ref_diverged(effect: Effect, samples: Sequence[Sample]) -> bool:
    """Whether the branch has moved to a third commit, so that this swap can never succeed."""
    swap = effect.proposal
    return (
        isinstance(swap, MoveRef)
        and swap.old is not None
        and all(
            not sample.error and _classify_sample(effect, sample) == ABSENT for sample in samples
        )
        and all(sample.found[:1] != (swap.old,) for sample in samples)
    )


def close_unstarted(effect: Effect, reason: str, now: datetime) -> None:
    """Close an effect that no executor has begun, so that none ever does."""
    if not effect.get_facts(FactKind.EXECUTION) and effect.state is not EffectState.ABSENT:
        add_fact(effect, FactKind.SETTLEMENT, BOARD, now, said=ABSENT, detail=reason)
        effect.state, effect.due = EffectState.ABSENT, None


def _classify_sample(effect: Effect, sample: Sample) -> str:
    match effect.proposal:
        case MoveRef(new=mark) | Push(commit=mark) | PullRequest(target=mark):
            return PRESENT if mark in sample.found else ABSENT
        case CreateArtifact() | PullText() | CommitStatus() | IssueComment() as text:
            return PRESENT if text.digest in sample.found else ABSENT
        case _:
            return PRESENT if effect.key in sample.found else ABSENT


def _list_reports(effect: Effect) -> list[str | None]:
    """Return what each executor reported, or None, since a person last settled the effect."""
    by_execution = {ack.execution: ack.said for ack in effect.get_facts(FactKind.ACKNOWLEDGEMENT)}
    reports: list[str | None] = []
    for fact in effect.facts:
        if fact.kind is FactKind.SETTLEMENT:
            reports.clear()
        elif fact.kind is FactKind.EXECUTION:
            reports.append(by_execution.get(fact.execution))
    return reports


def _is_confirmed(effect: Effect) -> bool:
    return effect.facts[0].by == BOARD or bool(effect.get_facts(FactKind.CONFIRMATION))


def _has_no_pending_execution(effect: Effect) -> bool:
    final_reports = {ExecutionReport.REFUSED.value, ExecutionReport.FAILED.value}
    # A tool's success may take a while to show at its destination, so it can still appear.
    if not isinstance(effect.proposal, ToolCall):
        final_reports.add(ExecutionReport.DONE.value)
    return all(report in final_reports for report in _list_reports(effect))
