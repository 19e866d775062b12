"""One try at a task by one agent: its proposal, and then the validation of its candidate."""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import ActivityError, is_cancelled_exception

from purrallel.activities.interface import BOARD_QUEUE, CANCEL
from purrallel.activities.proposer.steps import Proposer
from purrallel.activities.validator.steps import Validator
from purrallel.domain.furrboard.jobs import Job
from purrallel.models.states import AttemptState, Step
from purrallel.models.views import JobStatus
from purrallel.workflows import attributes
from purrallel.workflows.job import RETRIES, JobWorkflow, Lease


@workflow.defn
class AttemptWorkflow(JobWorkflow):
    @workflow.run
    async def run(self, job: Job) -> JobStatus:
        try:
            while step := await self.fetch_next_step():
                if step is Step.PROPOSE:
                    summary = "Acquire the lease, and reserve a slot"
                    await self.run_with_lease(
                        Proposer.acquire_lease_and_reserve, summary, self._propose
                    )
                else:
                    summary = "Acquire the lease for the validation"
                    await self.run_with_lease(
                        Validator.acquire_validation_lease, summary, _validate
                    )
            return self.get_result()
        except (asyncio.CancelledError, ActivityError) as error:
            if is_cancelled_exception(error):
                await _cancel_attempt(job)
            raise

    async def _propose(self, lease: Lease) -> None:
        if self.status.rebases:
            result = await lease.run(Proposer.rebase, "Apply finished work to another base")
        else:
            result = await lease.run(Proposer.run_agent, "Run the agent")
        action = f"Submit {result.commit[:7]} to review" if result.commit else "Report no candidate"
        await lease.run(Proposer.submit, f"{action}, and release the slot")


async def _validate(lease: Lease) -> None:
    result = await lease.run(Validator.validate_candidate, "Run the checks on the candidate")
    if result.needs_review:
        result = await lease.run(Validator.review_candidate, "Have a second agent review it")
    await lease.run_short(Validator.record_evidence, f"Record the evidence: {result.verdict}")


async def _cancel_attempt(job: Job) -> None:
    """That ends the lease, and the worker that then fails to renew it stops the agent."""
    await workflow.execute_activity(
        CANCEL,
        job,
        task_queue=BOARD_QUEUE,
        summary="Cancel the attempt on the board",
        start_to_close_timeout=timedelta(seconds=30),
        retry_policy=RETRIES,
    )
    attributes.update(AttemptState.CANCELLED)
