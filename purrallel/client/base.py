"""The part of Core that every role uses: the connection, commands and their receipts."""

import uuid
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from purrallel.client.connection import Connection
from purrallel.commands import SUBMITTERS, Command
from purrallel.credentials.providers import list_shell_secrets
from purrallel.models.views import Holder, Receipt
from purrallel.support.redaction import redact_fields


class BaseClient:
    def __init__(
        self, url: str, token: str, *, patience: float = 60, home: Path | None = None
    ) -> None:
        self._board = Connection(url, token, patience)
        self._token, self._retry_timeout, self._home = token, patience, home

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self._board.close()

    async def execute(self, command: Command, operation: str | None = None) -> Receipt:
        """Execute `command`. The same `operation` id always returns the same receipt."""
        route, params = f"/v1/commands/{command.name}", {"operation": operation or uuid.uuid4().hex}
        arguments = serialize_command(command)
        return await self._board.call(Receipt, "POST", route, params=params, json=arguments)

    async def get_operation(self, operation: str) -> Receipt | None:
        """Return the receipt of an operation, or None if no such operation has committed."""
        return await self._board.find(Receipt, f"/v1/operations/{quote(operation, safe='')}")

    async def holder(self) -> Holder:
        """Return the account that this token belongs to, with its roles."""
        return await self._board.get(Holder, "/v1/holder")


def serialize_command(command: Command) -> dict[str, Any]:
    """Return `command` as JSON. A submitter's command has the shell's secrets redacted."""
    if command.roles & SUBMITTERS:
        command = redact_fields(command, list_shell_secrets())
    return command.model_dump(mode="json")
