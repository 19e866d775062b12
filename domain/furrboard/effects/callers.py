"""What a caller or a person can do with an effect: propose, dispatch, confirm or settle it."""

from purrallel import commands
from purrallel.domain.furrboard.effects import ledger
from purrallel.domain.furrboard.record import Context, Effect, GoalRecord
from purrallel.domain.furrboard.state_machines import build_state_error
from purrallel.domain.policy import cedar
from purrallel.domain.policy.calls import build_policy_request, build_proposal
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import Digest, EffectId
from purrallel.models.policy_decisions import Answer, PolicyDecision
from purrallel.models.results.effects import DueAction, EffectState, FactKind
from purrallel.models.states import GoalState, Risk, Role

MAX_CALLS, MAX_FACTS = 200, 100


def propose(record: GoalRecord, command: commands.ProposeEffect, context: Context) -> EffectId:
    """Record a tool call. The same call in the same goal is one effect, whichever attempt asks."""
    goal = record.goal
    if goal.state.ended:
        raise build_state_error(goal, "so its tools can no longer be called.")
    proposal = build_proposal(goal.terms, command.tool, command.arguments)
    decision = _evaluate_policy(record, command.tool, context)
    for earlier in record.effects if decision.risk is not Risk.R0 else ():
        if earlier.proposal.hash == proposal.hash:
            return earlier.id
    if len(record.effects) >= MAX_CALLS:
        raise Refused(Code.TOO_MANY, f"A goal's limit of {MAX_CALLS} effects has been reached.")

    effect = ledger.propose(record, proposal, context.principal.account, context.now)
    effect.ruling = decision
    return effect.id


def dispatch(record: GoalRecord, command: commands.DispatchEffect, context: Context) -> None:
    effect = _require_tool_call(record, command.effect, command.hash)
    if record.goal.state in (GoalState.FAILED, GoalState.CANCELLED):
        raise Refused(Code.WRONG_STATE, f"{effect.goal} is {record.goal.state}.")
    if effect.due or not ledger.can_execute(effect) or ledger.is_leased(record, effect):
        return

    effect.ruling = _evaluate_policy(
        record, getattr(effect.proposal, "tool", "create_artifact"), context
    )
    if effect.ruling.answer is Answer.ASK and not effect.get_facts(FactKind.APPROVAL):
        raise Refused(Code.NOT_APPROVED, f"A person must approve this first: {effect.ruling.why}.")
    ledger.dispatch(effect, context.principal.account, context.now)


def approve(record: GoalRecord, command: commands.ApproveEffect, context: Context) -> None:
    effect = _require_tool_call(record, command.effect, command.hash)
    if not ledger.needs_approval(effect):
        raise Refused(Code.WRONG_STATE, f"{effect.id} is {effect.state}, and awaits no approval.")
    ledger.add_fact(
        effect, FactKind.APPROVAL, context.principal.account, context.now, detail=command.note
    )
    dispatch(record, commands.DispatchEffect(effect=effect.id, hash=command.hash), context)


def confirm(record: GoalRecord, command: commands.ConfirmEffect, context: Context) -> None:
    effect = _require_tool_call(record, command.effect, command.hash)
    if not effect.get_facts(FactKind.ACKNOWLEDGEMENT):
        raise Refused(Code.NOT_YET, f"No executor has acknowledged {effect.id}.")
    if len(effect.get_facts(FactKind.CONFIRMATION)) < len(
        effect.get_facts(FactKind.ACKNOWLEDGEMENT)
    ):
        ledger.add_fact(effect, FactKind.CONFIRMATION, context.principal.account, context.now)
        ledger.apply_reports(effect)


def request_observation(
    record: GoalRecord, command: commands.ObserveEffect, _context: Context
) -> None:
    effect = _check_fact_limit(record.get_effect(command.effect))
    if not effect.proposal.observable:
        raise Refused(
            Code.UNOBSERVABLE,
            f"The destination of {effect.id} cannot be read. Check it, and use `purrallel settle`.",
        )
    effect.due = effect.due or DueAction.OBSERVATION


def resolve(record: GoalRecord, command: commands.SettleEffect, context: Context) -> None:
    effect = record.get_effect(command.effect)
    refusal = ledger.needs_approval(effect) and command.state is EffectState.ABSENT
    if effect.state is not EffectState.UNKNOWN and not refusal:
        raise Refused(
            Code.WRONG_STATE, f"{effect.id} is {effect.state}, so nothing is left to settle."
        )
    if ledger.is_leased(record, effect):
        raise Refused(Code.NOT_YET, f"An executor is at work on {effect.id}. Wait for it.")
    by = context.principal.account
    ledger.add_fact(
        effect, FactKind.SETTLEMENT, by, context.now, said=command.state, detail=command.note
    )
    effect.state, effect.due = command.state, None


def _evaluate_policy(record: GoalRecord, tool: str, context: Context) -> PolicyDecision:
    goal = record.goal
    acts_for = goal.submitted_by if context.principal.role is Role.AGENT else None
    request = build_policy_request(goal.terms, tool, acts_for or context.principal.account)
    decision = cedar.evaluate(context.policy, request)
    if decision.answer is Answer.DENY:
        raise Refused(Code.DENIED, f"The project's policy forbids {tool}: {decision.why}.")
    return decision


def _require_tool_call(record: GoalRecord, name: EffectId, digest: Digest) -> Effect:
    effect = record.get_effect(name)
    if effect.ruling is None:
        raise Refused(Code.FORBIDDEN, f"{name} is Furrboard's own effect, and not a tool's.")
    if effect.proposal.hash != digest:
        raise Refused(Code.WRONG_HASH, f"{digest[:12]} is not the hash of the proposal in {name}.")
    return _check_fact_limit(effect)


def _check_fact_limit(effect: Effect) -> Effect:
    if len(effect.facts) >= MAX_FACTS:
        raise Refused(Code.TOO_MANY, f"{effect.id} has reached the limit of {MAX_FACTS} facts.")
    return effect
