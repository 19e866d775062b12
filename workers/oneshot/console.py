"""The process that opens a goal for the console, with the same calls as the command line.

The board starts it with the variables that the goal is to take, and it acts with the token of the
person who asked. It reads a `ConsoleRequest`, and prints a `ConsoleReply`.
"""

import asyncio
import re
import sys
from pathlib import Path

from purrallel.client.core import Core
from purrallel.client.follow_ups import Changes
from purrallel.client.stack.console_requests import ConsoleReply, ConsoleRequest
from purrallel.client.submission.preparation import Submission
from purrallel.commands import Command
from purrallel.models.errors import Code, PurrallelError, Refused
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.keys import Keyring
from purrallel.models.views import GoalView, Receipt
from purrallel.support.text import Notify, format_list

_SHELL_HINT_PATTERN = re.compile(r"(?<!\S)--[a-z]|this shell|Set [A-Z]|\bPATH\b")
_CONSOLE_HINT = (
    "\n\nThe console has no flags. A new goal takes its settings from the committed "
    "purrallel.toml, and variables come from the shell in which you last ran `purrallel ui`."
)


def main() -> None:
    request = ConsoleRequest.model_validate_json(sys.stdin.buffer.read())
    notices: list[str] = []
    try:
        goal = asyncio.run(_open(request, notices.append))
        # Notices name files of the owner's checkout, such as those that are not committed.
        reply = ConsoleReply(goal=goal.goal, notices=tuple(notices) if request.is_owner else ())
    except PurrallelError as error:
        problem = str(error) + (_CONSOLE_HINT if _SHELL_HINT_PATTERN.search(str(error)) else "")
        reply = ConsoleReply(code=getattr(error, "code", Code.BAD_INPUT), problem=problem)
    sys.stdout.buffer.write(reply.model_dump_json().encode())


async def _open(request: ConsoleRequest, notify: Notify) -> GoalView:
    subject, text = request.subject, request.text
    async with (_Core if request.is_owner else _MemberCore)(request) as core:
        match request.action:
            case "start":
                unsigned = {} if request.is_owner else {"no_sign": True}
                fields = {"objective": text, "repo": Path(subject), **unsigned}
                return await core.submit(GoalSpec.parse(fields), notify=notify)
            case "revise":
                return await core.revise(subject, text, notify=notify)
            case "retry":
                return await core.retry(subject, notify=notify)
            case "merge":
                return await core.merge(subject, text or None, notify=notify)
            case "rollback":
                return await core.rollback(subject, text or None)


class _Core(Core):
    """Executes its one command under the request's operation id, for idempotency."""

    def __init__(self, request: ConsoleRequest) -> None:
        super().__init__(request.url, request.token, patience=0)
        self._operation = request.operation

    async def execute(self, command: Command, operation: str | None = None) -> Receipt:
        return await super().execute(command, operation or self._operation)


class _MemberCore(_Core):
    """Acts for someone who does not own this machine, and so may not have its files or keys."""

    async def terms(self, goal: str, task: str | None = None) -> ResolvedSpec:
        return _require_no_private_files(await super().terms(goal, task))

    async def _upload(self, submission: Submission) -> ResolvedSpec:
        _require_no_private_files(submission.terms)
        return await super()._upload(submission)

    async def _resolve_again(
        self,
        resolved_spec: ResolvedSpec,
        changes: Changes,
        notify: Notify,
        *,
        runs_agents: bool = True,
    ) -> tuple[ResolvedSpec, Keyring]:
        """Keep the terms. Preparing them anew would copy any file that their commands name."""
        if runs_agents and not resolved_spec.runs_agents:
            raise _build_cli_only_error("has no agent yet")
        keys, fields = await self._store_keys(resolved_spec)
        return resolved_spec.model_copy(update=fields), keys


def _require_no_private_files(spec: ResolvedSpec) -> ResolvedSpec:
    if spec.copies:
        raise _build_cli_only_error(f"copies {format_list(spec.copies)} from the owner's checkout")
    if spec.env:
        raise _build_cli_only_error(f"takes {format_list(spec.env)} from a shell")
    if spec.bring:
        raise _build_cli_only_error("brings an agent's set-up from a home directory")
    if spec.commits.is_signed:
        raise _build_cli_only_error("is signed with the owner's key")
    return spec


def _build_cli_only_error(reason: str) -> Refused:
    return Refused(
        Code.FORBIDDEN,
        f"This goal {reason}, so in the console only the stack's owner can do that. "
        "Use the command line, in a checkout of your own.",
    )
