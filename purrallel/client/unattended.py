"""The part of Core for unattended goals: schedules, and the state of `watch`."""

import asyncio
import tempfile
from pathlib import Path

from purrallel.client.connection import quote_segment
from purrallel.client.goals import GoalClient
from purrallel.client.submission.destinations import resolve_target_branch
from purrallel.commands import SaveSchedule
from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.goals.schedules import Schedule
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.ids import derive_project_id
from purrallel.models.views import WatchState
from purrallel.support.text import Notify, ignore_notice, to_one_line


class UnattendedClient(GoalClient):
    async def schedule(
        self, spec: GoalSpec, file: str, *, notify: Notify = ignore_notice
    ) -> Schedule:
        """Save a goal that has a `schedule`, with this shell's keys.

        It replaces the project's schedule that was saved under the same `file` name.
        """
        from purrallel.client.submission.preparation import draft_submission

        if spec.schedule is None:
            raise BadInput('The goal has no schedule. Add one, like: schedule = "weekly"')
        with tempfile.TemporaryDirectory(prefix="purrallel-") as directory:
            single_run = spec.model_copy(update={"schedule": None})
            submission = await asyncio.to_thread(
                draft_submission, single_run, Path(directory), notify
            )
            branch = _resolve_branch(spec, submission.terms)
            resolved = await self._upload(submission)
        await self.execute(
            SaveSchedule(file=file, when=spec.schedule, branch=branch, terms=resolved)
        )
        key = (derive_project_id(resolved.checkout), file)
        return next(item for item in await self.schedules() if (item.project, item.file) == key)

    async def schedules(self) -> list[Schedule]:
        return await self._board.get(list[Schedule], "/v1/schedules")

    async def get_watch_state(self, project: str, source: str) -> WatchState:
        """Return the goals for a forge's repository, and the project's open pull requests."""
        route = f"/v1/projects/{quote_segment(project)}/watched"
        return await self._board.get(WatchState, route, source=source)


def _resolve_branch(spec: GoalSpec, resolved: ResolvedSpec) -> str:
    """Return the branch that a recurring goal follows: its target, or else its base."""
    if resolved.into and (resolved.merge or resolved.pr):
        return resolved.into
    checkout = Checkout.discover(spec.repo)
    branch = spec.base.removeprefix(f"{resolved.remote}/") if resolved.cluster else spec.base
    prefixes = ["heads", *[f"remotes/{resolved.remote}"] * resolved.cluster]
    if branch == "HEAD" and checkout.git.try_run("symbolic-ref", "--quiet", "HEAD"):
        return resolve_target_branch(checkout, None)
    if not any(
        checkout.git.try_run("show-ref", "--verify", f"refs/{prefix}/{branch}")
        for prefix in prefixes
    ):
        raise BadInput(
            f"Each goal of a schedule starts from a branch, "
            f"and {to_one_line(spec.base, 100)} is no "
            'local branch. Name one, like: base = "main"'
        )
    return branch
