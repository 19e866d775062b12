"""Core: the typed client of Furrboard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import urljoin

from purrallel import commands
from purrallel.client.admin import AdminClient
from purrallel.client.connection import quote_segment
from purrallel.client.effects import EffectsClient
from purrallel.client.follow_ups import FollowUpClient
from purrallel.client.mind import Mind
from purrallel.client.stack import lifecycle
from purrallel.client.stack.listeners import ServiceUrl
from purrallel.client.unattended import UnattendedClient
from purrallel.host.home import Home
from purrallel.models.goals.teamwork import AppliedMessage
from purrallel.models.ids import GoalId
from purrallel.models.results.stats import Stats
from purrallel.models.states import Role
from purrallel.models.views import GoalView, LogChunk
from purrallel.support.text import Notify, ignore_notice

if TYPE_CHECKING:
    from purrallel.client.link.link import Link
    from purrallel.client.stack.console_requests import ForwardedShell


class Core(AdminClient, EffectsClient, FollowUpClient, UnattendedClient):
    """A connection to Furrboard as one principal. Use it with `async with`.

    `url` may list the board's replicas, with commas between.

    A request that gets no answer is repeated for up to `patience` seconds, under the same
    operation id, before it raises `Unavailable`. With a `home`, the checkpoint of each goal that
    is read is saved there.
    """

    @classmethod
    def embedded(cls, home: Path | None = None, *, notify: Notify = ignore_notice) -> Self:
        """Connect as the owner of the embedded stack. This blocks while a stopped stack starts."""
        stack_home = Home.resolve(home)
        return cls(
            lifecycle.ensure_board(stack_home, notify),
            stack_home.read_token(Role.OWNER),
            home=stack_home.root,
        )

    @asynccontextmanager
    async def link(self, *, patience: float | None = None) -> AsyncIterator[Link]:
        """Connect to the board's Purrlink, as the same principal."""
        from purrallel.client.link.link import Link  # Imported here, so that commands start faster.

        patience = self._retry_timeout if patience is None else patience
        nodes = await self._board.get(list[str], "/v1/link")
        if isinstance(self._board.url, ServiceUrl):
            nodes = [ServiceUrl.from_home(self._board.url.home, "link")]
        async with Link(nodes, self._token, patience=patience) as link:
            yield link

    @property
    def knowledge(self) -> Mind:
        return Mind(self, self._board)

    async def cancel(self, goal: str) -> GoalView:
        return await self._execute_for_goal(commands.CancelGoal(goal=GoalId(goal)))

    async def approve(self, goal: str, commit: str) -> GoalView:
        return await self._execute_for_goal(commands.Approve(goal=GoalId(goal), commit=commit))

    async def reject(self, goal: str, commit: str, reason: str = "") -> GoalView:
        return await self._execute_for_goal(
            commands.Reject(goal=GoalId(goal), commit=commit, reason=reason)
        )

    async def logs(self, goal: str, *, after: int = 0) -> list[LogChunk]:
        """Return the next page of a goal's output. It is empty if there is no more yet."""
        return await self._board.get(
            list[LogChunk], f"/v1/goals/{quote_segment(goal)}/logs", after=after
        )

    async def applied_messages(self, attempt: str) -> list[AppliedMessage]:
        """Return the messages that an attempt has received and saved."""
        return await self._board.get(
            list[AppliedMessage], f"/v1/attempts/{quote_segment(attempt)}/messages"
        )

    async def get_stats(self, days: int | None = None) -> Stats:
        """Return figures for all goals, or those of the last `days` days (UTC, including today)."""
        return await self._board.get(Stats, "/v1/stats", days=days)

    async def create_console_link(
        self, page: str = "", *, shell: ForwardedShell | None = None
    ) -> str:
        """Return an address that signs a browser in to the console as this principal, once.

        Goals that are opened there take their keys from `shell`, or else from the last one given.
        """
        forwarded = shell.model_dump() if shell else None
        response = await self._board.send(
            "POST", "/v1/console/links", params={"page": page}, json=forwarded
        )
        return urljoin(str(response.url), self._board.parse(str, response))
