"""The checks on the base, once for a goal or a task, before any of its agents starts."""

from temporalio import workflow

from purrallel.activities.validator.steps import Validator
from purrallel.domain.furrboard.jobs import Job
from purrallel.models.views import JobStatus
from purrallel.workflows.job import JobWorkflow, Lease


@workflow.defn
class BaselineWorkflow(JobWorkflow):
    @workflow.run
    async def run(self, job: Job) -> JobStatus:
        while await self.fetch_next_step():
            summary = "Acquire the lease for the baseline"
            await self.run_with_lease(Validator.acquire_validation_lease, summary, _run_baseline)
        return self.get_result()


async def _run_baseline(lease: Lease) -> None:
    await lease.run(Validator.run_baseline, "Run the checks on the base")
    await lease.run_short(Validator.record_baseline, "Record the baseline")
