"""Redacting a goal's secrets from the commands about it, whichever transport delivers them."""

import contextlib

from purrallel.commands import SUBMITTERS, WORKERS, Command, EffectCommand, GoalCommand
from purrallel.domain.store.accounts.keyrings import Keyrings
from purrallel.domain.store.board.board import Board
from purrallel.domain.store.queries.reader import Reader
from purrallel.models.errors import Refused
from purrallel.support.redaction import redact_fields


async def redact_command(board: Board, keyrings: Keyrings, token: str, command: Command) -> Command:
    """Redact a person's or an agent's command. A goal's own secrets are removed from a person's."""
    secrets: list[str] = []
    if isinstance(command, GoalCommand | EffectCommand) and command.roles <= SUBMITTERS:
        # Either the keys are gone, or the board will refuse the command itself.
        with contextlib.suppress(Refused):
            goal = await (await Reader.from_token(board, token)).load_goal(command.goal)
            secrets = (await keyrings.get_for_goal(goal)).secrets
    return command if command.roles <= WORKERS else redact_fields(command, secrets)
