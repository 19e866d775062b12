"""The validator's activities."""

from dataclasses import dataclass

from temporalio import activity

from purrallel.activities.interface import Acquired, CheckResult, StepCall
from purrallel.activities.runtime.step_runner import StepRunner
from purrallel.activities.validator.validation import BaselineRun, Validation
from purrallel.client.worker import WorkerClient
from purrallel.domain.furrboard.jobs import Job
from purrallel.gateway.rate_limits import RateLimits
from purrallel.host.signing import Signer
from purrallel.models.states import Role, Step


@dataclass(frozen=True)
class Validator:
    runner: StepRunner
    core: WorkerClient
    rate_limits: RateLimits
    signer: Signer

    @activity.defn
    async def acquire_validation_lease(self, job: Job) -> Acquired:
        async def begin() -> Validation | BaselineRun:
            step = Step.VALIDATE if job.attempt else Step.BASELINE
            lease = await self.runner.take_lease(
                self.core, self.runner.build_lease_request(job, step)
            )
            if step is Step.BASELINE:
                return BaselineRun(lease)
            return Validation(lease, self.rate_limits, self.signer)

        return await self.runner.acquire(job, Role.VALIDATOR, begin)

    @activity.defn
    async def run_baseline(self, call: StepCall) -> None:
        await self.runner.run(call, BaselineRun, BaselineRun.run_checks)

    @activity.defn
    async def record_baseline(self, call: StepCall) -> None:
        await self.runner.run(call, BaselineRun, BaselineRun.record)

    @activity.defn
    async def validate_candidate(self, call: StepCall) -> CheckResult:
        return await self.runner.run(call, Validation, Validation.run_checks)

    @activity.defn
    async def review_candidate(self, call: StepCall) -> CheckResult:
        return await self.runner.run(call, Validation, Validation.review)

    @activity.defn
    async def record_evidence(self, call: StepCall) -> None:
        await self.runner.run(call, Validation, Validation.record)
