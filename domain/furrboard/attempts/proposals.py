"""The proposer's steps: assigning an attempt, and recording its result."""

from purrallel.commands import (
    ANSWER_TIMEOUT,
    AnswerQuestion,
    Assign,
    AttestStopped,
    EndPlanning,
    FailAttempt,
    GiveUp,
    Release,
    SubmitCandidate,
)
from purrallel.domain.furrboard.attempts import handoff, leases, spending
from purrallel.domain.furrboard.attempts.spending import describe_shortage
from purrallel.domain.furrboard.delivery import batches
from purrallel.domain.furrboard.goals import termination
from purrallel.domain.furrboard.record import Attempt, Candidate, Context, GoalRecord, Reservation
from purrallel.domain.furrboard.state_machines import format_state, move_attempt, move_goal
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import AttemptId
from purrallel.models.money import Traffic
from purrallel.models.states import (
    AttemptState,
    BlockingErrorKind,
    GoalState,
    Step,
    TaskKind,
    TaskState,
)
from purrallel.models.views import Grant
from purrallel.support.text import format_list


def assign(record: GoalRecord, command: Assign, context: Context) -> Grant:
    attempt = record.get_attempt(command.attempt)
    if attempt.state is not AttemptState.QUEUED:
        raise Refused(Code.NOT_DUE, f"{attempt.id} is {format_state(attempt.state)}")
    if record.goal.baseline is None:
        raise Refused(Code.NOT_YET, "the checks have yet to run on the base")
    if attempt.carries:  # No agent runs, so it needs neither a slot nor money.
        move_attempt(attempt, AttemptState.RUNNING, context.now)
        attempt.started_at = context.now
        batches.create_batch(record, attempt, context)
        return leases.acquire(record, context, Step.PROPOSE, command.worker, attempt.id)

    if record.goal.awaits_answer and context.now < record.attempts[0].queued_at + ANSWER_TIMEOUT:
        raise Refused(Code.NOT_YET, "waiting for an answer about the tests that fail on the base")
    if record.goal.terms.asks_first:
        record.goal.terms = record.goal.terms.model_copy(update={"asks_first": False})

    handoff.set_start_snapshot(record, attempt, context.now)
    providers = record.get_agent(attempt).providers
    if waiting := describe_shortage(context.limits, providers):
        raise Refused(Code.NO_SLOT, waiting)

    move_attempt(attempt, AttemptState.RUNNING, context.now)
    attempt.started_at = context.now
    record.reservations.append(
        Reservation(
            attempt=attempt.id,
            goal=attempt.goal,
            engagement=record.goal.engagement,
            project=record.goal.project,
            nonce=command.nonce,
            host=command.host,
            providers=providers,
        )
    )
    spending.open_charge(record, attempt, context)
    return leases.acquire(record, context, Step.PROPOSE, command.worker, attempt.id)


def submit(record: GoalRecord, command: SubmitCandidate, context: Context) -> None:
    attempt = _finish(record, command.grant, command.traffic, context)
    if attempt.final:
        raise Refused(Code.GAVE_UP, f"{attempt.id} has given up, so its work cannot be submitted")
    task = record.task(attempt.task)
    if task.kind is TaskKind.PLAN:
        raise Refused(Code.FORBIDDEN, "The Chief only plans.")
    if record.goal.terms.is_question:
        raise Refused(Code.FORBIDDEN, "A question is only answered, and changes nothing.")
    if command.work.base != (task.base or record.goal.terms.base).commit:
        raise Refused(Code.WRONG_COMMIT, f"{command.work.commit[:12]} is not on the goal's base")
    batches.record_commits(attempt, command.work, command.batch)
    move_attempt(attempt, AttemptState.IN_REVIEW, context.now)
    record.candidates.append(
        Candidate(
            attempt=attempt.id,
            goal=attempt.goal,
            commit=command.work.commit,
            work=command.work,
            proposer=context.principal.account,
            maker=command.maker,
        )
    )


def fail(record: GoalRecord, command: FailAttempt, context: Context) -> None:
    attempt = _finish(record, command.grant, command.traffic, context)
    if (
        command.obstacle is BlockingErrorKind.ENVIRONMENT
    ):  # Its provider refuses it, so try a fallback.
        attempt.heir = handoff.find_next_fallback(record, attempt)
    state = AttemptState.FAILED if attempt.heir is None else AttemptState.HANDED_OFF
    move_attempt(attempt, state, context.now, command.reason)
    attempt.salvage, attempt.output = command.salvage, command.output
    attempt.final, attempt.obstacle = attempt.final or command.final, command.obstacle


def end_planning(record: GoalRecord, command: EndPlanning, context: Context) -> None:
    attempt = _finish(record, command.grant, command.traffic, context)
    attempt.output = command.output
    if planned := [
        task.name for task in record.list_tasks(TaskKind.PART) if task.plan == attempt.task
    ]:
        move_attempt(
            attempt, AttemptState.PLANNED, context.now, f"it planned {format_list(planned, 10)}"
        )
    else:
        reason = "the Chief stopped before any plan was admitted through the tool propose_plan"
        move_attempt(attempt, AttemptState.FAILED, context.now, reason)


def record_answer(record: GoalRecord, command: AnswerQuestion, context: Context) -> None:
    attempt = _finish(record, command.grant, command.traffic, context)
    if not record.goal.terms.is_question:
        raise Refused(Code.FORBIDDEN, f"{record.goal.id} is not a question. It needs a candidate.")
    attempt.output, record.whole.state = command.answer, TaskState.DONE
    move_attempt(attempt, AttemptState.ANSWERED, context.now)
    move_goal(record.goal, GoalState.ANSWERED, context.now)


def record_give_up(record: GoalRecord, command: GiveUp, context: Context) -> None:
    attempt = record.get_attempt(AttemptId(context.principal.account))
    attempt.final, attempt.reason = True, f"giving up: {command.reason}"


def release(record: GoalRecord, command: Release, context: Context) -> None:
    attempt = record.get_attempt(command.attempt)
    reservation = record.find_reservation(attempt.id)
    if reservation is None or reservation.nonce != command.nonce:
        raise Refused(Code.NOT_DUE, f"this run holds no slot for {attempt.id}")

    _release_reservation(record, attempt, command.traffic, context)
    if record.find_candidate(attempt.id) is None:
        attempt.salvage = attempt.salvage or command.salvage
    if attempt.state is AttemptState.RUNNING:
        termination.stop_attempt(
            record, attempt, AttemptState.LOST, context.now, "its worker stopped"
        )


def record_attestation(record: GoalRecord, command: AttestStopped, context: Context) -> None:
    attempt = record.get_attempt(command.attempt)
    reservation = record.find_reservation(attempt.id)
    if attempt.state is AttemptState.RUNNING:
        raise Refused(Code.WRONG_STATE, f"{attempt.id} is still running. Cancel it instead.")
    if reservation is None or reservation.released_at:
        raise Refused(Code.NOT_DUE, f"{attempt.id} holds no slot, so there is nothing to attest.")
    _release_reservation(record, attempt, None, context)


def _finish(record: GoalRecord, grant: Grant, traffic: Traffic, context: Context) -> Attempt:
    lease = leases.require_held(record, context, grant, Step.PROPOSE)
    lease.ended = True
    attempt = record.get_attempt(lease.attempt)
    if not attempt.carries:
        _release_reservation(record, attempt, traffic, context)
    return attempt


def _release_reservation(
    record: GoalRecord, attempt: Attempt, traffic: Traffic | None, context: Context
) -> None:
    reservation = record.find_reservation(attempt.id)
    assert reservation is not None
    reservation.released_at = reservation.released_at or context.now
    reservation.released_by = context.principal.account
    spending.close_charges(record, attempt, traffic)
