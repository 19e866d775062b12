"""The executor's commands for an effect: begin, acknowledge, and record an observation."""

from datetime import datetime

from purrallel import commands
from purrallel.domain.furrboard.attempts import leases
from purrallel.domain.furrboard.delivery import acceptance, batches
from purrallel.domain.furrboard.effects import ledger
from purrallel.domain.furrboard.record import Context, Effect, GoalRecord
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import EffectId
from purrallel.models.results.effects import (
    DueAction,
    EffectState,
    ExecutionReport,
    FactKind,
    Webhook,
)
from purrallel.models.states import Step
from purrallel.models.views import Grant

MAX_EXECUTIONS = 3
"""The limit on automatic executions of one effect."""


def begin(record: GoalRecord, command: commands.BeginEffect, context: Context) -> int:
    effect = _require_leased(record, command.grant, command.effect, context)
    if effect.proposal.hash != command.hash:
        raise Refused(Code.WRONG_HASH, f"{command.hash[:12]} is not the proposal in {effect.id}.")
    if command.grant.step is Step.PROMOTE:
        next_effect = next(
            (e for e in record.delivery_effects if e.state is not EffectState.DONE), None
        )
        if effect is next_effect and ledger.can_execute(effect):
            ledger.dispatch(effect, ledger.BOARD, context.now)
    if effect.due is not DueAction.EXECUTION:
        raise Refused(
            Code.NOT_DUE, f"{effect.id} is {effect.state}, and is not to be carried out now."
        )

    execution = ledger.begin(effect, context.principal.account, context.now)
    if effect.delivers:  # The promotion has it observed, so it needs no workflow of its own.
        effect.due = None
    return execution


def acknowledge(record: GoalRecord, command: commands.AcknowledgeEffect, context: Context) -> None:
    effect, by = record.get_effect(command.effect), context.principal.account
    begun = {(fact.execution, fact.by) for fact in effect.get_facts(FactKind.EXECUTION)}
    answered = {fact.execution for fact in effect.get_facts(FactKind.ACKNOWLEDGEMENT)}
    if (command.execution, by) not in begun or command.execution in answered:
        raise Refused(Code.NOT_DUE, f"{by} has no unanswered execution {command.execution}.")
    if effect.proposal.hash != command.hash:
        raise Refused(Code.WRONG_HASH, f"{command.hash[:12]} is not the proposal in {effect.id}.")

    fields = {"said": command.report, "detail": command.output}
    ledger.add_fact(
        effect, FactKind.ACKNOWLEDGEMENT, by, context.now, execution=command.execution, **fields
    )
    ledger.apply_reports(effect)
    if isinstance(effect.proposal, Webhook) and command.report is ExecutionReport.REFUSED:
        _retry(effect, context.now)


def observe(record: GoalRecord, command: commands.RecordObservation, context: Context) -> None:
    effect = _require_leased(record, command.grant, command.effect, context)
    ledger.observe(effect, command.samples, context.principal.account, context.now)
    if effect.proposal.optional:
        _retry_if_absent(record, effect, context.now)
        return
    pending = effect in record.delivery_effects and effect.state is EffectState.ABSENT
    if not (pending and command.grant.step is Step.PROMOTE):
        return
    if ledger.is_ref_diverged(effect, command.samples):
        acceptance.revoke_acceptance(record, context.now, "the target moved first")
    elif batches.get_leader(record) == record.goal.id:  # Or one goal would block all the others.
        acceptance.revoke_acceptance(record, context.now, "its batch could not be merged")


def _retry_if_absent(record: GoalRecord, effect: Effect, now: datetime) -> None:
    """Retry an optional effect that was not observed, without blocking the delivery."""
    if effect.state is EffectState.DONE or effect.due:
        return
    if effect.delivers and not effect.get_facts(
        FactKind.ACKNOWLEDGEMENT
    ):  # Its promoter will try it now.
        return
    effect.delivers = None
    later = record.effects[effect.number :]
    if not (record.goal.revised_as or any(e.proposal.kind == effect.proposal.kind for e in later)):
        _retry(effect, now)


def finish(record: GoalRecord, command: commands.FinishEffect, context: Context) -> None:
    leases.require_held(record, context, command.grant, Step.EFFECT).ended = True


def handle_interruption(effect: Effect, reason: str, now: datetime, *, give_up: bool) -> None:
    """Handle the loss of an effect's executor. Only an observer or a person can tell if it ran."""
    if give_up:
        ledger.close_unstarted(effect, reason, now)
        effect.due = None
    elif effect.due is None and not effect.proposal.observable:
        _retry(effect, now)


def _retry(effect: Effect, now: datetime) -> None:
    if ledger.can_execute(effect) and len(effect.get_facts(FactKind.EXECUTION)) < MAX_EXECUTIONS:
        ledger.dispatch(effect, ledger.BOARD, now)


def _require_leased(record: GoalRecord, grant: Grant, name: EffectId, context: Context) -> Effect:
    lease, effect = leases.require_held(record, context, grant), record.get_effect(name)
    if lease.effect != name and not (
        lease.step is Step.PROMOTE and effect in record.delivery_effects
    ):
        raise Refused(Code.FORBIDDEN, f"The lease on {lease.subject} does not cover {name}.")
    return effect
