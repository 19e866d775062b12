"""Applying a rule to a goal's record, and then whatever follows from the new record.

A rule is a plain function that changes a draft of the record, or raises `Refused`. The table in
`domain/store/board/dispatch.py` says which rule answers which command.
"""

import html
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from purrallel import commands
from purrallel.commands import Command
from purrallel.domain.ferpa.principals import require_role
from purrallel.domain.furrboard.attempts import spending
from purrallel.domain.furrboard.delivery import merge_queue, permission
from purrallel.domain.furrboard.effects import issue_comment, ledger
from purrallel.domain.furrboard.goals import race
from purrallel.domain.furrboard.record import Attempt, Context, GoalRecord
from purrallel.domain.furrboard.teams import task_graph
from purrallel.models.errors import Code, Refused
from purrallel.models.ids import EffectId
from purrallel.models.money import Allowance
from purrallel.models.results.effects import Webhook
from purrallel.models.results.summary import HEADLINES
from purrallel.models.states import GoalState, Role, TaskState
from purrallel.models.views import Grant
from purrallel.support.text import to_one_line

type Rule[T] = Callable[[GoalRecord, Any, Context], T]
Result = Grant | Allowance | EffectId | int | None
"""What a rule can put in the receipt. The `int` is the number of an effect's execution."""
_SUBMITTER_COMMANDS = (
    commands.AnswerAboutFailures,
    commands.GrantMandate,
    commands.HandOff,
    commands.ProposeEffect,
    commands.DispatchEffect,
    commands.ConfirmEffect,
)
"""These widen a goal's limits or use its submitter's keys, so other members may not give them."""


@dataclass(frozen=True)
class Decision[T]:
    record: GoalRecord
    result: T


def decide[T](rule: Rule[T], before: GoalRecord, command: Command, context: Context) -> Decision[T]:
    """Return the record as `command` leaves it, or raise `Refused`. `before` is never changed."""
    require_role(context.principal, command.roles, command.name)
    _require_submitter(before, command, context)
    record = before.copy_mutable()
    result = rule(record, command, context)

    goal = record.goal
    if goal.state is GoalState.RUNNING and goal.baseline and goal.chosen is None:
        _advance_work(record, context)
    if goal.chosen and goal.state not in (GoalState.CANCELLED, GoalState.FAILED):
        record.whole.state = TaskState.DONE if record.delivery else TaskState.IN_REVIEW
    permission.record_presented_work(record)
    spending.close_lost_review_charges(record)
    merge_queue.update_queue_position(record, context.now)
    _notify_webhook(record, before.goal.state, context.now)
    issue_comment.sync_comment(record, context.now)
    return Decision(record, result)


def _require_submitter(record: GoalRecord, command: Command, context: Context) -> None:
    goal, principal = record.goal, context.principal
    is_other_member = principal.role is Role.MEMBER and principal.account != goal.submitted_by
    if is_other_member and isinstance(command, _SUBMITTER_COMMANDS):
        raise Refused(
            Code.FORBIDDEN,
            f"{command.name} on {goal.id} takes its submitter ({goal.submitted_by}) or the role "
            f"owner, which {principal.account} lacks.",
        )


def _advance_work(record: GoalRecord, context: Context) -> None:
    """Open the tasks that are ready, queue the next attempts, and choose any winner."""
    if record.whole.state is TaskState.WAITING:
        task_graph.advance(record, context.now)
    if not record.whole.is_open or record.goal.state is not GoalState.RUNNING:
        return

    match race.run(record, record.whole, context.now):
        case Attempt() as winner:
            record.goal.chosen = winner.id
            permission.apply(record, context)
        case race.Failure() as failure:
            task_graph.handle_failure(record, failure, context.now)


def _notify_webhook(record: GoalRecord, before: GoalState, now: datetime) -> None:
    """Tell the goal's webhook that it has ended or needs review, in the form that Slack takes."""
    goal = record.goal
    if goal.terms.webhook is None or goal.state in (before, GoalState.RUNNING):
        return
    lines = [
        f"{HEADLINES[goal.state]}: {goal.id}",
        to_one_line(goal.terms.objective, 300),
        # The reason for an obstacle may quote a hidden check, so it is left out.
        "" if goal.obstacle and goal.terms.hidden_checks else to_one_line(goal.reason or "", 500),
        f"purrallel show {goal.id}",
    ]
    # Slack takes <…> for a mention or a link, unless it is escaped.
    text = html.escape("\n".join(filter(None, lines)), quote=False)
    proposal = Webhook(
        host=goal.terms.webhook,
        body={"text": text, "mrkdwn": False, "goal": goal.id, "state": goal.state.value},
    )
    ledger.dispatch(ledger.propose(record, proposal, ledger.BOARD, now), ledger.BOARD, now)
