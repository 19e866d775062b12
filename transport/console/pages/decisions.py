"""The forms by which a person decides. Each runs one command, as the signed-in account.

A form carries its operation id, so sending it twice does no more than sending it once.
"""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import RedirectResponse

from purrallel import commands
from purrallel.client.effects import confirm_result
from purrallel.commands import Command
from purrallel.models.errors import BadInput, Code, Refused
from purrallel.models.ids import EffectId, GoalId
from purrallel.models.validation_errors import validate_input
from purrallel.support.background import supervise
from purrallel.support.model import MAX_DISPLAY_LENGTH
from purrallel.support.text import escape_unprintable
from purrallel.transport.console.comments import merge_comments
from purrallel.transport.console.rendering import ROOT
from purrallel.transport.console.session import ConsoleSession, SignedIn

router = APIRouter()

_FORM_COMMANDS: dict[str, type[Command]] = {
    kind.name: kind
    for kind in (
        commands.Approve,
        commands.Reject,
        commands.DecidePlan,
        commands.CancelGoal,
        commands.CancelAttempt,
        commands.RetryPromotion,
        commands.AttestStopped,
        commands.ApproveEffect,
        commands.ObserveEffect,
        commands.SettleEffect,
    )
}

OperationField = Annotated[str, Form(pattern=r"^[0-9a-f]{32}$")]


async def _read_comment(
    reason: Annotated[str, Form()] = "",
    note: Annotated[str, Form()] = "",
    line: Annotated[list[str] | None, Form()] = None,
) -> str:
    return merge_comments(reason or note, line or ())


CommentText = Annotated[str, Depends(_read_comment)]
"""All that a person wrote with a decision, including their comments on lines."""


async def _validate_operation(operation: OperationField, comment_text: CommentText) -> str:
    if (
        length := len(escape_unprintable(comment_text))
    ) > MAX_DISPLAY_LENGTH:  # The record would cut it short.
        raise BadInput(
            f"What you wrote has {length:,} characters, and the limit is {MAX_DISPLAY_LENGTH:,}. "
            "Nothing was done. Shorten it, and send it again."
        )
    return operation


Operation = Annotated[str, Depends(_validate_operation)]
"""The id of a form whose typed text, if it has any, fits in the record."""


@router.post("/goals/{goal}/{name}")
async def decide(
    session: SignedIn,
    request: Request,
    goal: GoalId,
    name: str,
    operation: Operation,
    typed: CommentText,
) -> Response:
    if (kind := _FORM_COMMANDS.get(name)) is None:
        raise Refused(Code.NOT_FOUND, "The console has no such form.")
    # Several buttons share one form, and each takes what it needs.
    form = {**await request.form(), "goal": goal, "reason": typed, "note": typed}
    fields = {key: value for key, value in form.items() if key in kind.model_fields}
    command = validate_input(kind, fields)
    subject = fields.get("attempt") or fields.get("effect") or goal
    receipt = await session.execute(command, f"{operation}/{kind.name}/{subject}")
    if isinstance(command, commands.ApproveEffect):
        _schedule_confirmation(session, command.effect, operation)
    return RedirectResponse(f"{ROOT}/goals/{receipt.goal}", 303)


def _schedule_confirmation(session: ConsoleSession, effect: EffectId, operation: str) -> None:
    """A tool may run for minutes, so the board waits for its result in place of the browser."""
    execute = partial(session.execute, operation=f"{operation}/confirm-effect/{effect}")
    confirmation = confirm_result(partial(session.read.get_effect, effect), execute)
    # If this fails, the effect stays unknown, and so is listed as needing a person.
    task = supervise(confirmation, on_failure=lambda _error: None)
    running = session.request.app.state.confirmations
    running.add(task)
    task.add_done_callback(running.discard)
