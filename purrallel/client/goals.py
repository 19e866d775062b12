"""The part of Core that submits goals and reads them."""

import asyncio
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any

from purrallel import commands
from purrallel.client.artifacts import Artifacts
from purrallel.client.base import BaseClient
from purrallel.client.connection import quote_segment
from purrallel.client.stack.checkpoint_copies import save_copies
from purrallel.git.user_git import read_git_env
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.ids import ProjectId, derive_project_id
from purrallel.models.keys import Keyring
from purrallel.models.states import GoalState
from purrallel.models.views import GoalView
from purrallel.support.text import Notify, ignore_notice

if TYPE_CHECKING:
    from purrallel.client.submission.preparation import Submission


class GoalClient(BaseClient):
    def artifacts(self, project: ProjectId) -> Artifacts:
        return Artifacts(self._board, project)

    async def submit(self, spec: GoalSpec, *, notify: Notify = ignore_notice) -> GoalView:
        """Submit a goal from this process's cwd and `PATH`. Assumptions go to `notify`."""
        from purrallel.client.submission.preparation import draft_submission

        with tempfile.TemporaryDirectory(prefix="purrallel-") as directory:
            submission = await asyncio.to_thread(draft_submission, spec, Path(directory), notify)
            return await self.submit_prepared(submission)

    async def submit_prepared(
        self, submission: Submission, operation: str | None = None, **extra_fields: Any
    ) -> GoalView:
        """Upload and submit `submission`. `extra_fields` are fields of `SubmitGoal`."""
        spec = await self._upload(submission)
        return await self._execute_for_goal(
            commands.SubmitGoal(terms=spec, **extra_fields), operation
        )

    async def _upload(self, submission: Submission) -> ResolvedSpec:
        """Store the files and keyring of `submission`, and return its spec, which names them."""
        spec = submission.terms
        artifacts, base = self.artifacts(derive_project_id(spec.checkout)), spec.base
        if submission.packer:
            base = await submission.packer.upload(artifacts, base)
        for digest, path in submission.files.items():
            await artifacts.put_file(path, digest)
        keys = submission.keyring.model_copy(update={"git": read_git_env(spec)})
        return spec.model_copy(update={"base": base, "keyring": await self._store_keyring(keys)})

    async def _store_keyring(self, keyring: Keyring) -> str | None:
        if keyring == Keyring():
            return None
        name = uuid.uuid4().hex
        keys = keyring.model_dump(mode="json")
        await self._board.call(NoneType, "PUT", f"/v1/keyrings/{name}", json=keys)
        return name

    async def _execute_for_goal(
        self, command: commands.Command, operation: str | None = None
    ) -> GoalView:
        receipt = await self.execute(command, operation)
        if receipt.goal is None:
            raise self._board.build_protocol_error("a receipt that names no goal")
        return await self.goal(receipt.goal)

    async def goal(self, goal: str, *, after: int | None = None) -> GoalView:
        """Return the goal with this id, or the only one whose id begins with it.

        With `after`, wait up to two seconds for a later revision than that.
        """
        return await self._fetch_goal(goal, after=after)

    async def terms(self, goal: str, task: str | None = None) -> ResolvedSpec:
        """Return the resolved spec of `goal`, or of its `task`."""
        return await self._board.get(
            ResolvedSpec, f"/v1/goals/{quote_segment(goal)}/terms", task=task or None
        )

    async def _fetch_goal(self, goal: str, **params: float | None) -> GoalView:
        view = await self._board.get(GoalView, f"/v1/goals/{quote_segment(goal)}", **params)
        return await self._with_checkpoint(view)

    async def wait(
        self, goal: str, on_change: Callable[[GoalView], None] | None = None
    ) -> GoalView:
        """Wait until the goal ends, is blocked or needs review, and return it."""
        view = await self.goal(goal)
        while True:
            if on_change:
                on_change(view)
            if view.state is not GoalState.RUNNING:
                return view
            # Answering for each change would keep the board from the goal's next command.
            view = await self._fetch_goal(
                view.goal, after=view.revision, linger=0.2 if on_change else 2
            )

    async def goals(self, limit: int = 50, *, project: str | None = None) -> list[GoalView]:
        """Return up to `limit` goals: the open ones, and then those that ended most recently."""
        views = await self._board.get(list[GoalView], "/v1/goals", limit=limit, project=project)
        return [await self._with_checkpoint(view) for view in views]

    async def _with_checkpoint(self, view: GoalView) -> GoalView:
        if self._home is None:
            return view
        path = await save_copies(view, self.artifacts(view.project), self._home)
        return view.model_copy(update={"checkpoint": path and str(path)})
