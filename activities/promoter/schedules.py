"""The promoter's part in a recurring goal: reading the branch that the goal starts from."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from temporalio import activity

from purrallel.activities.promoter.effects.targets import get_target
from purrallel.client.worker import WorkerClient
from purrallel.commands import RunSchedule
from purrallel.forges.git_access import Remotes
from purrallel.git.git import Git
from purrallel.git.packs.packing import upload_base
from purrallel.models.errors import BadInput, Code, Refused, Unavailable
from purrallel.models.goals.schedules import DueSchedule
from purrallel.models.ids import Commit, derive_project_id

_MAX_TRIES = 4  # The network may be slow to come back after the machine has slept.


@dataclass(frozen=True)
class Scheduler:
    core: WorkerClient
    home: Path

    @activity.defn
    async def run_schedule(self, schedule: str) -> str:
        """Return the goal that was opened, or why none was."""
        try:
            due = await self.core.get_due_schedule(schedule)
            receipt = await self.core.execute(await self._build_command(schedule, due))
        except Refused as refusal:
            if refusal.code not in (Code.NOT_DUE, Code.NOT_FOUND):
                raise
            return str(refusal)
        return receipt.goal or "It was skipped. `purrallel schedule` says why."

    async def _build_command(self, schedule: str, due: DueSchedule) -> RunSchedule:
        artifacts = self.core.artifacts(derive_project_id(due.terms.checkout))
        try:
            git, tip = await asyncio.to_thread(self._fetch_tip, due)
            base = await upload_base(artifacts, git, tip, due.terms)
        except (BadInput, Unavailable) as error:
            if activity.info().attempt < _MAX_TRIES:
                raise
            return RunSchedule(schedule=schedule, obstacle=str(error))
        return RunSchedule(schedule=schedule, base=base)

    def _fetch_tip(self, due: DueSchedule) -> tuple[Git, Commit]:
        target = get_target(due.terms, self.home, due.secrets)
        if due.terms.pr:
            return target.git, Remotes.from_spec(target.git, due.terms, due.secrets).fetch_target(
                due.branch
            )
        if (tip := target.fetch_tip(due.branch)) is None:
            raise Unavailable(
                f"Branch '{due.branch}' does not exist in {due.terms.repo}. "
                "Recreate it, or submit the schedule with another `base`."
            )
        return target.git, tip
