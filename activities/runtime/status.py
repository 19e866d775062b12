"""The activity with which a workflow asks Furrboard where its job stands."""

from dataclasses import dataclass

from temporalio import activity

from purrallel.activities.runtime.step_runner import StepRunner
from purrallel.client.worker import WorkerClient
from purrallel.domain.furrboard.jobs import Job
from purrallel.models.errors import Code, Refused
from purrallel.models.views import JobStatus


@dataclass(frozen=True)
class StatusReader:
    core: WorkerClient
    runner: StepRunner

    @activity.defn
    async def ask_furrboard(self, job: Job) -> JobStatus:
        try:
            status = await self.core.get_job_status(job.goal, job.workflow_id)
        except Refused as refusal:
            if refusal.code != Code.NOT_FOUND:
                raise
            return JobStatus()
        capacity = status.due and self.runner.find_capacity(job, status.due.role)
        return status.model_copy(update={"asked_by": self.runner.name, "has_room": bool(capacity)})
