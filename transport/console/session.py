"""The signed-in user of the console. Every route but signing in and out takes a `SignedIn`."""

import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse

from purrallel.commands import COMMANDS, SUBMITTERS, Command
from purrallel.domain.store.accounts import sessions
from purrallel.domain.store.artifacts.artifacts import ArtifactStore
from purrallel.domain.store.queries.overview import Overview
from purrallel.domain.store.queries.reader import Reader
from purrallel.domain.store.queries.redaction import redact_command
from purrallel.models.errors import Refused
from purrallel.models.ids import Digest, GoalId, ProjectId
from purrallel.models.states import DeliveryMode, Role
from purrallel.models.views import GoalView, Receipt
from purrallel.transport.console.peer_user import find_peer_uid
from purrallel.transport.console.rendering import render
from purrallel.transport.console.shells import CallerShell

USER_ROLES = SUBMITTERS | {Role.VIEWER}
_MAX_GOALS_WITH_NOTICES = 100


def can_start_goals(reader: Reader) -> bool:
    """Whether the console can read a checkout for this person. A cluster's board has none."""
    return not (reader.board.cluster or SUBMITTERS.isdisjoint(reader.identity.roles.values()))


def get_cookie_name(request: Request) -> str:
    """Put the port in the name, or two stacks on one host would overwrite each other's cookie."""
    return f"purrallel-{request.url.port or 'console'}"


def get_session_suffix(request: Request) -> str:
    """Return the part of a session's secret that binds it to the local user of the connection.

    A browser sends a cookie to every port of its host, so another user's server can receive it.
    """
    if request.app.state.board.cluster:  # Only one of the replicas may see the client's socket.
        return ""
    client, server = request.client, request.scope.get("server")
    # With this header, uvicorn reports the address that the client claims.
    if "x-forwarded-for" in request.headers or not (client and server):
        return ":None"
    return f":{find_peer_uid(client, server)}"


def read_session_secret(request: Request) -> str:
    return request.cookies.get(get_cookie_name(request), "") + get_session_suffix(request)


@dataclass(frozen=True)
class ConsoleSession:
    request: Request
    token: str
    read: Overview
    revision: int
    """The board's revision, read before the page's data so that an open page misses no change."""

    @property
    def refreshing(self) -> bool:
        """Whether an open page is refreshing its live regions, and so needs nothing else."""
        return "purrallel-refresh" in self.request.headers

    @property
    def starts_goals(self) -> bool:
        return can_start_goals(self.read)

    @property
    def shell(self) -> CallerShell:
        return CallerShell(self.read.identity, self.request.app.state.shells.get(self.token))

    def has_keys_of(self, goal: GoalView) -> bool:
        """Whether a revision keeps the keys that this person gave the goal, and needs no shell.

        One that may go to an open pull request must first catch up with that, in the checkout.
        """
        if (
            self.starts_goals
            and goal.way is DeliveryMode.PULL_REQUEST
            and (goal.revises or goal.branch)
        ):
            return False
        return not goal.state.ended and goal.submitted_by == self.read.identity.account

    def notices(self, goal: GoalId) -> tuple[str, ...]:
        """Return what the command line would have printed when this person opened the goal."""
        return self._notices.get((self.read.identity.account, goal), ())

    def save_notices(self, goal: GoalId, notices: tuple[str, ...]) -> None:
        self._notices[self.read.identity.account, goal] = notices
        if len(self._notices) > _MAX_GOALS_WITH_NOTICES:
            del self._notices[next(iter(self._notices))]

    @property
    def _notices(self) -> dict[tuple[str, GoalId], tuple[str, ...]]:
        stored: dict[tuple[str, GoalId], tuple[str, ...]] = self.request.app.state.notices
        return stored

    def may(self, command: str, project: ProjectId | None = None) -> bool:
        """Whether to offer a command. The board decides again when it is given."""
        try:
            self.read.identity.authorise(project, COMMANDS[command].roles, command)
        except Refused:
            return False
        return True

    async def execute(self, command: Command, operation: str) -> Receipt:
        board, keyrings = self.read.board, self.request.app.state.keyrings
        command = await redact_command(board, keyrings, self.token, command)
        return await board.execute(self.token, f"console/{operation}", command)

    async def find_artifact(self, project: ProjectId, digest: Digest) -> Path:
        store: ArtifactStore = self.request.app.state.artifacts
        return await store.find(self.read.identity.engagement, project, digest)

    async def render_page(self, template: str, **values: object) -> HTMLResponse:
        return render(
            template,
            200,
            session=self,
            waiting=len(await self.read.list_needing_review()),
            temporal_ui=self.read.identity.owns_everything and self.request.app.state.temporal_ui,
            operation=uuid.uuid4().hex,
            **values,
        )


async def _load_session(request: Request) -> ConsoleSession:
    board = request.app.state.board
    async with board.engine.connect() as db:
        token = await sessions.get_token(db, read_session_secret(request))
    identity = (await Overview.from_token(board, token)).identity
    identity.require_any_role(USER_ROLES, "Opening the console")
    user_roles = {scope: role for scope, role in identity.roles.items() if role in USER_ROLES}
    read = Overview(board, replace(identity, roles=user_roles))
    return ConsoleSession(request, token, read, await read.get_revision())


SignedIn = Annotated[ConsoleSession, Depends(_load_session)]
