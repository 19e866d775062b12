"""Executes one effect that is not part of a delivery, such as a tool call or a webhook."""

from temporalio import workflow

from purrallel.activities.promoter.steps import Promoter
from purrallel.domain.furrboard.jobs import Job
from purrallel.models.results.effects import DueAction
from purrallel.models.views import JobStatus
from purrallel.workflows.job import JobWorkflow, Lease


@workflow.defn
class EffectWorkflow(JobWorkflow):
    @workflow.run
    async def run(self, job: Job) -> JobStatus:
        while await self.fetch_next_step():
            summary = "Acquire the lease for the effect"
            await self.run_with_lease(Promoter.acquire_promotion_lease, summary, _execute_effect)
        return self.get_result()


async def _execute_effect(lease: Lease) -> None:
    effect = await lease.run_short(Promoter.read_effect, "Read the effect")
    while effect.due:
        if effect.due is DueAction.EXECUTION:
            effect = await lease.run(Promoter.apply_effect, "Carry it out", effect.id)
        else:
            effect = await lease.run(Promoter.observe_effect, "Observe its destination", effect.id)
    await lease.run_short(Promoter.finish_effect, f"Release the lease: it is {effect.state}")
