"""An attempt's context pack, messages and questions. None of them changes what it may do."""

from purrallel.commands import ApplyMessage, AskForHelp, KeepPack
from purrallel.domain.furrboard.attempts import leases
from purrallel.domain.furrboard.record import Context, GoalRecord
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.teamwork import Question, Team, Teammate
from purrallel.models.ids import AttemptId
from purrallel.models.states import AttemptState, Step

MAX_QUESTIONS = 5


def save_pack(record: GoalRecord, command: KeepPack, context: Context) -> None:
    attempt = record.get_attempt(
        leases.require_held(record, context, command.grant, Step.PROPOSE).attempt
    )
    if attempt.pack not in (None, command.pack):
        raise Refused(Code.CONFLICT, f"{attempt.id} has another context pack already")
    attempt.pack = command.pack


def request_help(record: GoalRecord, command: AskForHelp, context: Context) -> None:
    attempt = record.get_attempt(AttemptId(context.principal.account))
    if len(attempt.questions) >= MAX_QUESTIONS:
        raise Refused(
            Code.TOO_MANY, f"An attempt may ask {MAX_QUESTIONS} times. Go on, or give up."
        )
    attempt.questions += (Question(text=command.question, at=context.now),)


def apply_message(record: GoalRecord, command: ApplyMessage, context: Context) -> None:
    attempt = record.get_attempt(AttemptId(context.principal.account))
    attempt.applied_cursor = max(attempt.applied_cursor, command.message.position)


def get_team(record: GoalRecord, attempt: AttemptId) -> Team:
    others = (
        Teammate(attempt=other.id, task=record.task(other.task).name, state=other.state)
        for other in record.attempts
        if other.state in (AttemptState.QUEUED, AttemptState.RUNNING)
        and other.id != attempt
        and not other.carries
    )
    return Team(submitter=record.goal.submitted_by, others=tuple(others))
