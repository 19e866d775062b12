"""The commands that open a goal: a submission, a revision, and a later merge or rollback."""

from purrallel.commands import FollowUp, ReviseGoal, SubmitGoal
from purrallel.domain.furrboard.goals import lifecycle
from purrallel.domain.furrboard.record import GoalRecord
from purrallel.domain.store.board import projects, triggers
from purrallel.domain.store.board.transaction import Transaction
from purrallel.models.errors import Code, Refused


async def submit(tx: Transaction, command: SubmitGoal) -> None:
    spec = await projects.admit(tx, command.terms)
    name = await tx.allocate_goal_id(spec.objective)
    opened = lifecycle.open_goal(name, spec, tx.context, work=command.work)
    await triggers.admit(tx, opened.goal, command.trigger, command.pace)
    tx.changes.append((None, opened))


async def revise(tx: Transaction, command: ReviseGoal) -> None:
    if command.terms:
        command = command.model_copy(update={"terms": await projects.admit(tx, command.terms)})
    name = await tx.allocate_goal_id(tx.record.goal.terms.objective)
    opened = tx.apply(lambda old, _, ctx: lifecycle.revise(old, command, name, ctx), command)
    if command.trigger and not command.pull:  # It would open a second pull request.
        raise Refused(Code.CONFLICT, f"The pull request of {command.goal} is no longer open.")
    await triggers.admit(tx, opened.goal, command.trigger, command.pace)
    _add_to_work_item(tx, opened)


async def open_follow_up(tx: Transaction, command: FollowUp) -> None:
    spec = tx.record.goal.terms
    if spec.investigation:
        raise Refused(Code.WRONG_STATE, "A finding stays on its branch. Use git to take it.")
    name = await tx.allocate_goal_id(f"{'rollback' if command.undo else 'merge'} {spec.objective}")
    opened = tx.apply(
        lambda old, _, ctx: lifecycle.open_follow_up(old, command, name, ctx), command
    )
    _add_to_work_item(tx, opened)


def _add_to_work_item(tx: Transaction, opened: GoalRecord) -> None:
    opened.goal.story = tx.record.goal.story or tx.record.goal.id
    tx.changes.append((None, opened))
