"""The client for workers and running attempts: Core, and the routes that need their tokens."""

import uuid
from types import NoneType
from typing import Self

from purrallel.client.connection import quote_segment
from purrallel.client.core import Core
from purrallel.models.goals.schedules import DueSchedule
from purrallel.models.goals.teamwork import Team
from purrallel.models.keys import Keyring
from purrallel.models.result_cache import CachedRun, Claim, ClaimResponse
from purrallel.models.views import JobStatus, TaskView


class WorkerClient(Core):
    def with_token(self, token: str) -> Self:
        """Return a new connection to the same board, with another token."""
        return type(self)(self._board.url, token)

    async def get_due_schedule(self, schedule: str) -> DueSchedule:
        """Return what it takes to run a schedule now. Only a promoter's token is allowed to."""
        return await self._board.get(DueSchedule, f"/v1/schedules/{quote_segment(schedule)}/due")

    async def keys(self, goal: str) -> Keyring:
        """Return the goal's secrets that this role needs. Only a worker's token is allowed to."""
        return await self._board.get(Keyring, f"/v1/goals/{quote_segment(goal)}/keys")

    async def append_log(self, goal: str, source: str, text: str) -> None:
        """Add text to a goal's output. Only a worker's token is allowed to."""
        chunk = {"key": uuid.uuid4().hex, "source": source, "text": text}
        await self._board.call(
            NoneType, "POST", f"/v1/goals/{quote_segment(goal)}/logs", json=chunk
        )

    async def get_job_status(self, goal: str, workflow: str) -> JobStatus:
        """Return the step that is due for `workflow`. Requires a worker's token."""
        return await self._board.get(
            JobStatus, f"/v1/goals/{quote_segment(goal)}/job", workflow=workflow
        )

    async def claim_run(self, goal: str, key: str, claim: Claim) -> ClaimResponse:
        """Look up `key` in the result cache, or claim it. Requires a validator's token."""
        route = f"/v1/goals/{quote_segment(goal)}/runs/{quote_segment(key)}"
        return await self._board.call(ClaimResponse, "POST", route, json=claim.model_dump())

    async def store_run(self, goal: str, key: str, run: CachedRun) -> None:
        """Store a run of a check for reuse. Only a validator's token is allowed to."""
        route = f"/v1/goals/{quote_segment(goal)}/runs/{quote_segment(key)}"
        await self._board.call(NoneType, "PUT", route, json=run.model_dump())

    async def task(self) -> TaskView:
        """Return the task of the attempt that this token was issued to."""
        return await self._board.get(TaskView, "/v1/task")

    async def get_team(self) -> Team:
        """Return the people and attempts that this token's attempt can send messages to."""
        return await self._board.get(Team, "/v1/task/team")
