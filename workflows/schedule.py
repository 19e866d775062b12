"""One run of a recurring goal's schedule. Furrboard decides whether a goal opens."""

from datetime import timedelta

from temporalio import workflow

from purrallel.activities.promoter.schedules import Scheduler
from purrallel.domain.furrboard.jobs import format_queue_name
from purrallel.models.states import Role
from purrallel.workflows.job import RETRIES


@workflow.defn
class ScheduleWorkflow:
    @workflow.run
    async def run(self, schedule: str) -> str:
        return await workflow.execute_activity_method(
            Scheduler.run_schedule,
            schedule,
            task_queue=format_queue_name(Role.PROMOTER, None),
            summary="Store the branch as it is now, and ask Furrboard for a goal",
            start_to_close_timeout=timedelta(minutes=20),
            retry_policy=RETRIES,
        )
